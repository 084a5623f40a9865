package source_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/fileformat/textfile"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/source"
)

// dice makes the choices of one seeded case.
type dice struct{ *rand.Rand }

func (d dice) pick(options ...string) string { return options[d.IntN(len(options))] }

// rarely returns one of some odd values now and then, and otherwise the usual one.
func (d dice) rarely(usual string, odd ...string) string {
	if d.IntN(40) == 0 {
		return d.pick(odd...)
	}
	return usual
}

// csv has text in quotes that looks like rows, so that a split may well start inside it. With
// a flaw, it also has values that are wrong, or that disagree with others.
func (d dice) csv(flaw string, escapes bool) string {
	odd := func(kind, usual string, values ...string) string {
		if flaw != kind && flaw != "all" {
			return usual
		}
		return d.rarely(usual, values...)
	}
	delimiter, end := d.pick(",", ";", "\t"), d.pick("\n", "\n", "\r\n", "\r")
	row := func(cells ...string) string { return strings.Join(cells, delimiter) + end }
	lookalike := row("7", "x", "", "", "")
	names := []string{"plain", `""`, "", `"Zoë, ""Z"""`, `"` + end + `"`, `"a` + end + lookalike + lookalike + `b"`, `"` + strings.Repeat(lookalike, 9) + `"`}
	if escapes {
		names = append(names, `"say \"hi\""`, "a\\\n7")
	}
	if d.IntN(4) == 0 {
		names = append(names, `5" disk`, "=1+1")
	}
	amounts := []string{"2.5", "", "17"}
	if delimiter != "," && d.IntN(2) == 0 {
		amounts = []string{"2,5", "1.250", "1.250", "1.250", ""}
	}
	extra := d.pick("text", "12", "2025-01-02", "")
	text := d.pick("", "", "\ufeff", "Report"+end+end) + row("id", "name", "amount", "day", d.pick("extra", "extra", "extra", ""))
	for id := range d.IntN(60) {
		text += d.rarely("", end, row("", "", "", "", ""))
		text += row(
			odd("value", fmt.Sprint(id), "x", "1"+delimiter+"2", "\xff"),
			odd("quote", odd("formula", d.pick(names...), "'=1", "@a"), `"C:\"`, `a"b`, `"a"b`, `"open`),
			odd("mark", d.pick(amounts...), "3.75", `"3,75"`),
			odd("date", d.rarely("2025-03-04", "", "25/03/2025"), "03/25/2025", "26/03/2025"),
			d.rarely(extra, "1.5", "-3", "18446744073709551615", "2025-01-02 03:04:05.123456789"))
	}
	return strings.TrimSuffix(text, d.pick("", end))
}

// jsonLines has keys that few rows have or lack.
func (d dice) jsonLines(flawed bool) string {
	odd := func(usual string, values ...string) string {
		if !flawed {
			return usual
		}
		return d.rarely(usual, values...)
	}
	end, extra := d.pick("\n", "\r\n"), d.pick("", "", `,"op":"update"`, `,"n":1`, `,"s":{"a":[1]}`, `,"s":{"c":1,"b":true}`)
	text := d.pick("", "\ufeff", end)
	for id := range d.IntN(60) {
		text += d.rarely("", end, "null"+end)
		text += fmt.Sprintf(`{"id":%s%s%s%s}`, odd(fmt.Sprint(id), `"x"`, "1,", `1,"id":2`),
			d.rarely(`,"name":"a\nb, \"c\" é"`, "", `,"name":null`),
			odd(d.rarely(`,"day":"2025-03-04"`, `,"day":"25/03/2025"`), `,"day":"03/25/2025"`),
			d.rarely(extra, `,"amount":1.5`, `,"n":2.5`, `,"s":{"b":true,"a":[null,0.5]}`, `,"s":null`, `,"s":{"c":null,"b":null}`, `,"n":null`)) + end
	}
	return strings.TrimSuffix(text, d.pick("", end))
}

// outcome is all that can be seen of a source.
type outcome struct {
	// text has the schema, the gaps, and each row with its masks and its place.
	text    string
	err     string
	splits  int
	revised bool
}

// observe reads the splits of a source in a random order, as workers might.
func (d dice) observe(ctx context.Context, paths []string, options textfile.Options, hint feed.Hint) (o outcome) {
	settings := files.Options{Text: options}
	opened, err := files.Open(ctx, paths, settings, hint)
	if err != nil {
		return outcome{err: err.Error()}
	}
	defer opened.Close()
	uses := 0
	err = feed.Use(ctx, opened, func(f feed.Feed) error {
		uses++
		texts, errs := make([]string, f.Splits()), make([]error, f.Splits())
		for _, split := range d.Perm(f.Splits()) {
			reader := f
			if options.Apart {
				descriptors := map[int]files.SplitDescriptor{split: files.DescribeSplit(f, split)}
				reader = must(files.OpenSplits(ctx, f.Schema(), f.Gaps(), descriptors, settings))
			}
			texts[split], errs[split] = describeSplit(ctx, reader, split)
		}
		for _, err := range errs {
			if err != nil {
				return err
			}
		}
		o = outcome{text: fmt.Sprintln(f.Schema(), f.Gaps()) + strings.Join(texts, ""), splits: f.Splits(), revised: uses > 1}
		return nil
	})
	if err != nil && !errors.Is(err, fault.ErrInput) {
		panic(err)
	} else if err != nil {
		o.err = err.Error()
	}
	return o
}

func describeSplit(ctx context.Context, f feed.Feed, split int) (string, error) {
	columns := make([]int, f.Schema().NumFields()+len(f.Gaps()))
	for i := range columns {
		columns[i] = i
	}
	var text strings.Builder
	var row int64
	for batch, err := range f.Read(ctx, split, columns, feed.ReadLimit{}) {
		if err != nil {
			return "", err
		}
		for i := range int(batch.NumRows()) {
			for _, values := range batch.Columns() {
				fmt.Fprintf(&text, "%q ", values.ValueStr(i))
			}
			fmt.Fprintln(&text, f.Locate(split, row))
			row++
		}
	}
	return text.String(), nil
}

func TestSplitsAndGuessesChangeNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	extraAsText := func(name string, _ ...string) arrow.DataType {
		if name == "extra" {
			return arrow.BinaryTypes.String
		}
		return typed(name)
	}
	var cut, revised, refused int
	seeds := tabletest.Seeds(300)
	for _, seed := range seeds {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		flaw, isJSON := d.pick("", "", "", "", "", "value", "quote", "formula", "mark", "date", "all"), d.IntN(3) == 0
		whole := textfile.Options{Escape: d.pick("", "", "", `\`), Exact: true, SplitBytes: 1 << 30}
		var paths []string
		for i := range 1 + d.IntN(2) {
			path, content := fmt.Sprint(i, ".csv"), d.csv(flaw, whole.Escape != "")
			if isJSON {
				path, content = fmt.Sprint(i, ".jsonl"), d.jsonLines(flaw != "")
			}
			if d.IntN(10) == 0 {
				content = gzipped(content)
			}
			must(0, os.WriteFile(path, []byte(content), 0o666))
			paths = append(paths, path)
		}
		hint := []feed.Hint{extraAsText, extraAsText, typed, nil}[d.IntN(4)]
		want := d.observe(t.Context(), paths, whole, hint)

		options := whole
		options.Exact, options.Apart = d.IntN(4) == 0, d.IntN(4) == 0
		options.Apart = options.Apart && flaw != "all" // a coordinator finds a disagreement before a task finds a bad value
		options.SplitBytes, options.SampleBytes = 20+d.Int64N(400), 1+d.Int64N(600)
		got := d.observe(t.Context(), paths, options, hint)
		// Of several mistakes, a survey may meet another first than a read does. Which of the
		// two sees a row depends on the sample, but never on the splits.
		if got.err != want.err && want.err != "" && got.err != "" && !options.Exact {
			whole.Exact, whole.SampleBytes = false, options.SampleBytes
			if unsplit := d.observe(t.Context(), paths, whole, hint); got.err == unsplit.err {
				want = unsplit
			}
		}
		if got.text != want.text || got.err != want.err {
			t.Fatalf("seed %d with %+v gave\n%s%s\nand not\n%s%s", seed, options, got.text, got.err, want.text, want.err)
		}
		if got.splits > len(paths) {
			cut++
		}
		if got.revised {
			revised++
		}
		if got.err != "" {
			refused++
		}
	}
	if n := len(seeds); n >= 100 && min(cut, revised, refused) < n/20 {
		t.Errorf("of %d cases, only %d were cut, %d revised and %d refused", n, cut, revised, refused)
	}
}

func TestRegularTextIsReadOnce(t *testing.T) {
	const rows = 40_000
	tree(t, map[string]string{
		"a.csv":   "id,lsn,amount,at,empty\n" + strings.Repeat("1,77,2.5,2025-01-02 03:04:05,\n", rows),
		"a.jsonl": strings.Repeat(`{"id":1,"lsn":77,"after":{"tags":[1.5]},"empty":null}`+"\n", rows),
	})
	for _, path := range []string{"a.csv", "a.jsonl"} {
		for _, hint := range []feed.Hint{typed, nil} {
			var meter store.Meter
			f := must(files.Open(t.Context(), []string{path}, files.Options{Wrap: meter.Wrap}, hint))
			must(spellFeed(t.Context(), f, "arrow", func(f feed.Feed, _ int) feed.Feed { return f }))
			if size := must(os.Stat(path)).Size(); meter.Read.Load() > size*3/2 {
				t.Errorf("of the %d bytes of %s, %d were read", size, path, meter.Read.Load())
			}
			must(0, f.Close())
		}
	}
}

// Each file is sampled alone, but a struct's children come in the order in which all rows show them.
func TestLateChildKeepsItsPlace(t *testing.T) {
	tree(t, map[string]string{"0.jsonl": `{"s":{"a":1}}` + "\n" + `{"s":{"b":1}}`, "1.jsonl": `{"s":{"c":1,"b":1}}`})
	d := dice{rand.New(rand.NewPCG(0, 0))}
	paths := []string{"0.jsonl", "1.jsonl"}
	got, want := d.observe(t.Context(), paths, textfile.Options{SampleBytes: 1}, nil), d.observe(t.Context(), paths, textfile.Options{Exact: true}, nil)
	if got.text != want.text || !got.revised {
		t.Errorf("got\n%s\nand not\n%s", got.text, want.text)
	}
}

// Rows are parsed column by column, but the error is the first in the file.
func TestFirstBadCellIsNamed(t *testing.T) {
	for rows, want := range map[string]string{
		"1,a,2025-01-02\n2,b,never\nx,c,2025-01-02\n": `line 3, column "day"`,
		"1,a,2025-01-02\nx,b,never\n":                 `line 3, column "id"`,
		"1,\"a\nb\",\n+2,'=1,\n3,=2,\nx,c,\n":         `line 4: the apostrophe`,
		"1,a,never\n2,b\n":                            `line 2, column "day"`,
	} {
		_, err := spell(t.Context(), source.FromStream(strings.NewReader("id,name,day\n"+rows), source.Options{}), hint, "csv")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", rows, err)
		}
	}
}
