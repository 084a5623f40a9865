package layout

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakegraft/graft/internal/store/resolve"
)

// The endings of a Lance table's folder in a catalog, and of a Paimon database's.
const (
	lanceSuffix    = ".lance"
	databaseSuffix = ".db"
)

// Hint returns the end of a message about a path at which no table was found. It
// starts with a semicolon and names the table that may have been meant. Without
// such a table, or if the store fails, it is empty.
func Hint(ctx context.Context, stores resolve.Resolver, path string) string {
	path = strings.TrimRight(path, "/")
	for _, candidate := range spellings(path) {
		if format := formatAt(ctx, stores, candidate); format != "" {
			return fmt.Sprintf("; did you mean the %s table %s?", format, candidate)
		}
	}
	folders := []string{path}
	if !isBucket(path) {
		folders = append(folders, path+databaseSuffix)
	}
	for _, folder := range folders {
		if table := firstTableIn(ctx, stores, folder); table != "" {
			return fmt.Sprintf("; name one of the tables in %s, such as %s", folder, table)
		}
	}
	return ""
}

// spellings returns the folders for which a path may stand. The first is the path
// itself, which can hold a table of the other format.
func spellings(path string) []string {
	start := strings.LastIndexByte(path, '/') + 1
	parent := path[:start]
	name := path[start:]
	candidates := []string{path, path + lanceSuffix}
	if isBucket(path) {
		return candidates[:1]
	}
	above := strings.TrimSuffix(parent, "/")
	if above != "" && !isBucket(above) {
		candidates = append(candidates, above+databaseSuffix+"/"+name)
	}
	database, table, dotted := strings.Cut(name, ".")
	if dotted {
		candidates = append(candidates, parent+database+databaseSuffix+"/"+strings.TrimPrefix(table, "db."))
	}
	return candidates
}

// isBucket says whether a path is the top of a bucket. Its name is never respelled,
// since that would be a request to somebody else's bucket.
func isBucket(path string) bool {
	_, rest, isURI := strings.Cut(path, "://")
	return isURI && !strings.Contains(rest, "/")
}

// formatAt names the format of the table at a path, or returns "".
func formatAt(ctx context.Context, stores resolve.Resolver, path string) string {
	root, err := stores.At(ctx, path)
	if err != nil {
		return ""
	}
	for _, l := range All {
		if !l.Readable {
			continue
		}
		if found, _ := l.IsAt(ctx, root); found {
			return l.Format
		}
	}
	return ""
}

// firstTableIn returns a table of a LanceDB folder, or of a Paimon warehouse or
// database, or "".
func firstTableIn(ctx context.Context, stores resolve.Resolver, folder string) string {
	root, err := stores.At(ctx, folder)
	if err != nil {
		return ""
	}
	entries, _, err := root.ListFirst(ctx, "", FewEntries)
	if err != nil {
		return ""
	}
	inDatabase := strings.HasSuffix(folder, databaseSuffix)
	for _, e := range entries[:min(len(entries), FewEntries)] {
		path := folder + "/" + e.Name
		switch {
		case !e.Dir:
		case inDatabase || strings.HasSuffix(e.Name, lanceSuffix):
			if formatAt(ctx, stores, path) != "" {
				return path
			}
		case strings.HasSuffix(e.Name, databaseSuffix):
			if table := firstTableIn(ctx, stores, path); table != "" {
				return table
			}
		}
	}
	return ""
}
