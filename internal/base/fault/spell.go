package fault

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/lakegraft/graft/internal/base/lazy"
)

// Messages are written with the command's flags, such as "pass --missing keep". A
// caller in Go or Python has other names for those options, so each format string is
// respelled before its arguments, which hold the user's own text, are put in.

// Caller is who reads the messages of this process.
type Caller int32

// The callers. A program that imports graft is GoCaller.
const (
	GoCaller Caller = iota
	CommandCaller
	PythonCaller
)

var caller atomic.Int32

// SetCaller is for graft's own binary.
func SetCaller(c Caller) { caller.Store(int32(c)) }

// CurrentCaller returns who reads the messages of this process.
func CurrentCaller() Caller { return Caller(caller.Load()) }

// keywordPattern has the bare words that are values of a flag, and not the rest of a sentence.
const keywordPattern = `(?:keep|null|first|last|max:COLUMN|point|comma|dmy|mdy|rows|columns|always|never|merge|parquet|arrow|csv|tsv|jsonl|ivf_\w+)\b`

var (
	keyword = lazy.Regexp(keywordPattern)
	// mention matches a whole command line of graft's, or else a flag and any values of it.
	mention = lazy.Regexp(`\bgraft(?: [a-z]+){1,2}(?: --[a-z-]+)+|\B--([a-z][a-z-]*)` +
		`(?: (%[dqs]|"[^"]*"|'[^']*'|` + keywordPattern + `(?:(?:, | or )` + keywordPattern + `)*))?`)
)

// switches take no value.
var switches = []string{"add-columns", "allow-empty-source", "allow-external-blobs", "ignore-extra", "keep-embeddings", "no-upkeep", "raw-text", "replace", "skip-unchanged", "uncover"}

// goNames has the fields whose names are not their flags' in camel case.
var goNames = map[string]string{"commit-id": "CommitID", "source-format": "Format", "source-version": "Version", "nprobes": "Probes", "ray-binary": "Binary"}

// Spell returns a format string with its flags as the caller knows them. The functions
// that classify an error call it; a warning or a plain error must do so itself.
func Spell(format string) string { return CurrentCaller().Spell(format) }

// Spell returns a format string with its flags as c knows them.
func (c Caller) Spell(format string) string {
	if c == CommandCaller || !strings.Contains(format, "--") {
		return format
	}
	return mention().ReplaceAllStringFunc(format, func(text string) string {
		parts := mention().FindStringSubmatch(text)
		flag, value := parts[1], literal(parts[2])
		switch {
		case flag == "":
			return text
		case c == GoCaller:
			return goOption(flag, value)
		}
		return pythonOption(flag, value)
	})
}

// literal writes a flag's value, as a shell takes it, for Go and Python.
func literal(value string) string {
	switch {
	case value == "%s":
		return `"%s"`
	case strings.HasPrefix(value, "'"):
		return strconv.Quote(strings.Trim(value, "'"))
	case strings.HasPrefix(value, `"`):
		return value
	}
	return keyword().ReplaceAllString(value, `"$0"`)
}

func goOption(flag, value string) string {
	name := goNames[flag]
	if name == "" {
		for word := range strings.SplitSeq(flag, "-") {
			name += strings.ToUpper(word[:1]) + word[1:]
		}
	}
	if value == "" {
		return name
	}
	return name + ": " + value
}

func pythonOption(flag, value string) string {
	name := strings.ReplaceAll(flag, "-", "_")
	switch {
	case slices.Contains(switches, flag):
		return name + "=True"
	case value == "":
		return "`" + name + "`"
	}
	return name + "=" + value
}
