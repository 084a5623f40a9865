package main

import (
	"errors"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/source"
)

const sourceHelp = `A SOURCE is a Parquet, Arrow IPC, CSV, TSV or JSON file, a folder or glob of
them, a Lance or Paimon table, or - for standard input.`

// sourceFlags say how to read sources.
type sourceFlags struct{ options source.Options }

func (s *sourceFlags) register(f *pflag.FlagSet) {
	o := &s.options
	f.StringVar(&o.Format, "source-format", "", "`parquet|arrow|csv|tsv|jsonl`, if the extension does not tell")
	f.StringVar(&o.Delimiter, "delimiter", "", "the `CHARACTER` between the fields of a CSV file, or tab")
	f.StringVar(&o.DateOrder, "date-order", "", "`dmy|mdy`, for dates such as 03/04/2025")
	f.StringVar(&o.Decimal, "decimal", "", "`point|comma`, for numbers such as 1,234")
	f.StringVar(&o.Encoding, "encoding", "", "the `NAME` of a text file's character set, if it is not UTF-8")
	f.Var(atLeast{&o.HeaderLine, 1}, "header-line", "the line `N` of a CSV file that holds the column names")
	f.StringSliceVar(&o.Names, "names", nil, "the `COLUMNS` of a CSV file that has no header")
	f.StringVar(&o.Escape, "escape", "", "the `CHARACTER` that a CSV file puts before a quote in a value, such as a backslash")
	f.BoolVar(&o.RawText, "raw-text", false, "keep the apostrophe that a CSV file has before a formula")
	f.StringArrayVar(&o.Null, "null", nil, "unquoted `TEXT` that means NULL, beside the empty field (repeatable)")
}

func (s *sourceFlags) open(paths []string) source.Source {
	return source.FromFilesWith(s.options, paths...)
}

func registerTempDir(f *pflag.FlagSet, dir *string) {
	f.StringVar(dir, "temp-dir", "", "the `DIR` for temporary files, which never outlive the run")
}

// memoryFlags bound the memory of the whole process.
type memoryFlags struct {
	bytes   int64
	tempDir string
}

func (m *memoryFlags) register(f *pflag.FlagSet) {
	f.Func("memory", "use at most `SIZE`, such as 512MiB, and spill the rest (default: half of the machine's)", func(text string) (err error) {
		m.bytes, err = size.Parse(text)
		if err == nil && m.bytes < size.LeastMemory {
			err = errors.New("it must be at least " + size.Format(size.LeastMemory))
		}
		return err
	})
	registerTempDir(f, &m.tempDir)
}

// apply has the garbage collector keep to the bound too, and returns it.
func (m *memoryFlags) apply() int64 {
	if m.bytes == 0 {
		m.bytes = size.DefaultMemory()
	}
	tuneHeap(m.bytes)
	return m.bytes
}

func registerMaxRows(f *pflag.FlagSet, rows *int) {
	*rows = table.DefaultFragmentRows
	f.Var(atLeast{rows, 1}, "max-rows-per-file", "at most `N` rows in a new fragment")
}

// checkVersion refuses --version 0, which the library would take for the newest.
func checkVersion(f *pflag.FlagSet, version uint64) error {
	if f.Changed("version") && version == 0 {
		return fault.Input("versions count from 1; graft history lists them")
	}
	return nil
}

// retriesFlag counts from zero, where the library's zero means the default.
type retriesFlag int

func (r *retriesFlag) register(f *pflag.FlagSet) {
	*r = commit.DefaultRetries
	f.Var(atLeast{(*int)(r), 0}, "retries", "try again up to `N` times when another writer commits first")
}

func (r retriesFlag) option() int {
	if r == 0 {
		return -1
	}
	return int(r)
}

// atLeast is an integer flag with a lower bound.
type atLeast struct {
	value *int
	least int
}

func (a atLeast) Type() string   { return "int" }
func (a atLeast) String() string { return strconv.Itoa(*a.value) }

func (a atLeast) Set(text string) error {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || int(n) < a.least {
		return errors.New("it must be a whole number from " + strconv.Itoa(a.least) + " to 2147483647")
	}
	*a.value = int(n)
	return nil
}
