package dataset

import (
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store/layout"
	"github.com/lakegraft/graft/internal/table"
)

// The folders of tags and branches, in that of the main branch.
const (
	tagsDir     = "_refs/tags"
	branchesDir = "_refs/branches"
	TreeDir     = "tree"
)

// refFile returns the name of a reference's file. A slash is escaped too.
func refFile(dir, name string) string { return dir + "/" + url.PathEscape(name) + ".json" }

// maxRefName leaves room for the extension in a file name of 255 bytes.
const maxRefName = 250

// isPlainPart says whether a tag, or a part of a branch between slashes, has a form that
// Lance accepts. Lance's letters include some marks.
func isPlainPart(part string) bool {
	isOdd := func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Other_Alphabetic) && !strings.ContainsRune(".-_", r)
	}
	return part != "" && part != "." && !strings.Contains(part, "..") && !strings.ContainsFunc(part, isOdd)
}

func checkRefName(kind, name string, parts []string, rule string) error {
	switch {
	case name == "":
		return fault.Input("the name of the %s is empty", kind)
	case len(url.PathEscape(name)) > maxRefName:
		return fault.Input("the name of the %s is too long for a file; choose a shorter one", kind)
	case slices.ContainsFunc(parts, func(part string) bool { return !isPlainPart(part) }):
		return fault.Input("%q cannot name a %s; use letters, digits, _, - and single dots%s", name, kind, rule)
	case strings.HasSuffix(name, ".lock"):
		return fault.Input("%q cannot name a %s, because it ends in .lock; choose another name", name, kind)
	}
	return nil
}

func checkTagName(name string) error {
	if err := checkRefName("tag", name, []string{name}, ""); err != nil {
		return err
	}
	if strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".") {
		return fault.Input("%q cannot name a tag, because it starts or ends with a dot; choose another name", name)
	}
	return nil
}

// checkNewTagName is stricter than Lance, whose tags graft must still read and drop.
func checkNewTagName(name string) error {
	switch err := checkTagName(name); {
	case err != nil:
		return err
	case table.IsVersionNumber(name):
		return fault.Input("the tag %q would be taken for a version's number; choose a name such as v%[1]s", name)
	case url.PathEscape(name) != name:
		return fault.Input("the tag %q has a character outside ASCII, after which Lance could not list the table's tags; choose another name", name)
	}
	return nil
}

func checkBranchName(name string) error {
	return checkRefName("branch", name, strings.Split(name, "/"), ", with / between the parts of a nested name")
}

// reservedFolders are those that Lance or graft may keep in the folder of a branch.
var reservedFolders = []string{DataDir, VersionsDir, TransactionsDir, DeletionsDir, IndicesDir, "_blobs", "_fri", layout.ExchangeDir}

func isReservedFolder(name string) bool {
	name = strings.ToLower(name)
	return slices.Contains(reservedFolders, name) || strings.HasPrefix(name, "_") && strings.HasSuffix(name, "_mem_wal")
}

func checkNewBranchName(name string) error {
	if err := checkBranchName(name); err != nil {
		return err
	}
	if name == table.MainBranch {
		return fault.Input("every table has the branch %q already; choose another name", name)
	}
	parts := strings.Split(name, "/")[1:]
	if i := slices.IndexFunc(parts, isReservedFolder); i >= 0 {
		return fault.Input("%q cannot name a branch, because a branch keeps its own files in a folder %q; choose another name", name, parts[i])
	}
	return nil
}
