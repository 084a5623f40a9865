package source_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/klauspost/compress/zstd"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/output"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/source"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func hint(name string, _ ...string) arrow.DataType {
	return map[string]arrow.DataType{
		"id": arrow.PrimitiveTypes.Int32, "name": arrow.BinaryTypes.String, "day": arrow.FixedWidthTypes.Date32,
	}[strings.ToLower(name)]
}

// spell reads a source and writes it in a format.
func spell(ctx context.Context, src source.Source, hint feed.Hint, format string) (string, error) {
	f, err := feed.OpenerOf(src, storetest.Hookable)(ctx, hint)
	if err != nil {
		return "", err
	}
	defer f.Close()
	return spellFeed(ctx, f, format, func(f feed.Feed, _ int) feed.Feed { return f })
}

// spellFeed reads each split from the feed that readerOf gives for it.
func spellFeed(ctx context.Context, f feed.Feed, format string, readerOf func(f feed.Feed, split int) feed.Feed) (string, error) {
	var out strings.Builder
	err := feed.Use(ctx, f, func(f feed.Feed) error {
		columns := make([]int, f.Schema().NumFields())
		for i := range columns {
			columns[i] = i
		}
		out.Reset()
		w := must(output.New(format, &out, f.Schema()))
		for split := range f.Splits() {
			for batch, err := range readerOf(f, split).Read(ctx, split, columns, feed.ReadLimit{}) {
				if err != nil {
					return err
				}
				must(0, w.Write(batch))
			}
		}
		return w.Close()
	})
	if err != nil {
		return "", err
	}
	return out.String(), nil
}

func tree(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, content := range files {
		must(0, errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, []byte(content), 0o666)))
	}
}

func convert(t *testing.T, csv, format string) string {
	return must(spell(t.Context(), source.FromStream(strings.NewReader(csv), source.Options{}), nil, format))
}

func gzipped(s string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(io.WriteString(w, s))
	must(0, w.Close())
	return out.String()
}

const clean = "id,name,day\n1,Zoë,2025-04-03\n2,\"a,\"\"b\"\"\",\n3,\"\",2025-12-25\n"

func TestFilesAsPeopleSaveThem(t *testing.T) {
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	semicolons := swap(",\"\"b", ",\"\"b", ",", ";")
	utf16 := "\xff\xfe"
	for _, r := range clean {
		utf16 += string([]byte{byte(r), 0})
	}
	for name, c := range map[string]struct {
		content string
		options source.Options
	}{
		"bom":          {content: "\ufeff" + swap("id", `"id"`)},
		"crlf":         {content: swap("\n", "\r\n")},
		"cr":           {content: swap("\n", "\r")},
		"no last line": {content: strings.TrimSpace(clean)},
		"semicolons":   {content: semicolons},
		"sep line":     {content: "sep=;\n" + semicolons},
		"tabs":         {content: strings.ReplaceAll(semicolons, ";", "\t")},
		"padded":       {content: strings.ReplaceAll(semicolons, ";", ", ")},
		"header space": {content: swap("id,name", " id , name ")},
		"empty rows":   {content: "\n" + swap("\n2", "\n\n,,\n2") + " \n"},
		"title":        {content: "Report,,\n,,\n" + clean},
		"comma title":  {content: "Sales, March\n\n" + semicolons},
		"extra commas": {content: swap("\n", ",,\n")},
		"gzip":         {content: gzipped(clean)},
		"zstd":         {content: string(must(zstd.NewWriter(nil)).EncodeAll([]byte(clean), nil))},
		"utf-16":       {content: utf16},
		"latin-1":      {swap("ë", "\xeb"), source.Options{Encoding: "latin1"}},
		"date order":   {swap("2025-04-03", "03/04/2025"), source.Options{DateOrder: "dmy"}},
		"null":         {swap(",\n", ",NA\n"), source.Options{Null: []string{"NA"}}},
		"header line":  {"a,\"b,c\nid\n" + clean, source.Options{HeaderLine: 3}},
		"delimiter":    {strings.ReplaceAll(semicolons, ";", ":"), source.Options{Delimiter: ":"}},
		"jsonl":        {content: "\ufeff" + strings.ReplaceAll(convert(t, clean, "jsonl"), `,"day":null`, "") + "\r\n"},
		"parquet":      {content: convert(t, clean, "parquet")},
		"arrow":        {content: convert(t, clean, "arrow")},
	} {
		for _, hint := range []feed.Hint{hint, nil} {
			if got, err := spell(t.Context(), source.FromStream(strings.NewReader(c.content), c.options), hint, "csv"); got != clean {
				t.Errorf("%s, hinted %t: got %q, %v", name, hint != nil, got, err)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	parquet := convert(t, clean, "parquet")
	files := map[string]string{
		"date.csv": "id,name,day\n1,\"x\ny\",\n\n2,z,03/04/2025\n", "mark.csv": "n;x\n1,234;a\n", "bytes.csv": "name\na\n\xeb\n",
		"short.csv": "id,name\n1,a\n2\n", "wide.csv": "a,b\nx,y,z\nx,y,z\n", "open.csv": "id,name\n1,\"a\n2,b\n", "twice.csv": "a,a\n", "na.csv": "id\nNA\n",
		"cut.csv.gz": gzipped(clean)[:40], "cut.parquet": parquet[:len(parquet)-9], "cut.jsonl": "{\"id\":1}\n{\"id\":",
		"twice.jsonl": `{"id":1,"id":2}`, "deep.jsonl": `{"a":` + strings.Repeat("[", 1000), "x.xlsx": "", "empty/_SUCCESS": "",
		"delta/_delta_log/0.json": "", "delta/a.parquet": parquet, "lance/_versions/1.manifest": "", "lance/a.csv": clean,
		"mixed/a.parquet": convert(t, "v\n1\n", "parquet"), "mixed/b.parquet": convert(t, "v\nx\n", "parquet"),
	}
	tree(t, files)
	for path, want := range map[string]string{
		"date.csv": `date.csv line 5, column "day": value "03/04/2025" may be day/month or month/day; say which with DateOrder`,
		"mark.csv": `Decimal: "comma"`, "bytes.csv": "line 3: byte 0xEB is not UTF-8 text; name the file's encoding, as in Encoding",
		"short.csv": "line 3: 1 fields", "wide.csv": "line 2: 3 fields", "open.csv": "line 2: a quoted field is never closed",
		"twice.csv": `column "a" twice`, "na.csv": `Null: "NA"`, "cut.csv.gz": "cut.csv.gz is cut short",
		"cut.parquet": "cut.parquet: not a complete Parquet file", "cut.jsonl": "line 2: not valid JSON", "twice.jsonl": "twice",
		"deep.jsonl": "levels deep", "x.xlsx": "Format", "empty": "no data files", "none.csv": "does not exist",
		"*.none": "matches no file", "delta": "is a table", "lance/*.csv": "is a table", "mixed": `mixed/b.parquet: column "v" is utf8 here but int64`,
	} {
		_, err := spell(t.Context(), source.FromFiles(path), hint, "csv")
		if !errors.Is(err, fault.ErrInput) && !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}

func TestFoldersAndGlobs(t *testing.T) {
	tree(t, map[string]string{
		"d/y=01/a.csv": "id,v\n1,10\n", "d/y=01/b.tsv": "V\tid\n0.5\t2\n", "d/y=01/empty.csv": "", "d/_tmp/x.csv": "junk", "d/.x": "",
		"d/y=a%2Fb/z/c.parquet": convert(t, "w,id,v\nx,3,7\n", "parquet"), "d/y=__HIVE_DEFAULT_PARTITION__/e.jsonl": `{"id":4}`,
		"[1].csv": "id\n5\n",
	})
	for paths, want := range map[string]string{
		"d":                    "id,v,y,w\n1,10.0,01,\n2,0.5,01,\n4,,,\n3,7.0,a/b,x\n",
		"d/*/a.csv":            "id,v,y\n1,10,01\n",
		"d/**/*.parquet":       "w,id,v,y\nx,3,7,a/b\n",
		"[1].csv d/y=01/a.csv": "id,v\n5,\n1,10\n",
		"d/y=01/empty.csv":     "\n",
	} {
		if got, err := spell(t.Context(), source.FromFiles(strings.Fields(paths)...), hint, "csv"); got != want {
			t.Errorf("%s: got %q, %v, want %q", paths, got, err, want)
		}
	}
}

func TestInferenceSeesTheLastRow(t *testing.T) {
	content := "a,b\n" + strings.Repeat("1,\"x\r\n"+strings.Repeat("y", 100)+"\"\r\n", 100_000) + "007,z\n"
	f := must(feed.OpenerOf(source.FromStream(strings.NewReader(content), source.Options{TempDir: t.TempDir()}), nil)(t.Context(), nil))
	defer f.Close()
	var rows, inSplit int64
	var last string
	must(0, feed.Use(t.Context(), f, func(used feed.Feed) error {
		f, rows = used, 0
		for split := range f.Splits() {
			inSplit = 0
			for batch, err := range f.Read(t.Context(), split, []int{0}, feed.ReadLimit{}) {
				if err != nil {
					return err
				}
				inSplit += batch.NumRows()
				last = batch.Column(0).ValueStr(int(batch.NumRows()) - 1)
			}
			rows += inSplit
		}
		return nil
	}))
	if place := f.Locate(f.Splits()-1, inSplit-1); f.Splits() < 2 || rows != 100_001 || last != "007" || !strings.HasSuffix(place, "line 200002") {
		t.Fatal(f.Splits(), rows, last, place)
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestLineLimit(t *testing.T) {
	r := io.MultiReader(strings.NewReader("a\n\""), io.LimitReader(endless('x'), 65<<20))
	if _, err := spell(t.Context(), source.FromStream(r, source.Options{TempDir: t.TempDir()}), nil, "csv"); !strings.Contains(fmt.Sprint(err), "line 2: longer than the limit") {
		t.Fatal(err)
	}
}

func TestBlockedStreamGivesWay(t *testing.T) {
	stream := convert(t, clean, "arrow")
	for _, start := range []string{"", clean, stream[:len(stream)-20]} {
		r, w := io.Pipe()
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			_, _ = io.WriteString(w, start)
			cancel()
		}()
		if _, err := spell(ctx, source.FromStream(r, source.Options{}), nil, "csv"); !errors.Is(err, context.Canceled) {
			t.Errorf("after %q: %v", start, err)
		}
		w.Close()
	}
}

func TestReaderServesOnce(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "s", Type: arrow.BinaryTypes.StringView}}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"s": "a"}]`))
	src := source.FromReader(must(array.NewRecordReader(schema, []arrow.RecordBatch{must(batch, err), batch})))
	if got := must(spell(t.Context(), src, nil, "csv")); got != "s\na\na\n" {
		t.Error(got)
	}
	if _, err := spell(t.Context(), src, nil, "csv"); !errors.Is(err, fault.ErrInput) {
		t.Error(err)
	}
}

func FuzzText(f *testing.F) {
	f.Add(clean, false)
	f.Add("sep=;\rT;;\r\ra;\"b\" ;\r1,5;[1];\r", false)
	f.Add(`{"id":1,"a":{"b":[1,null,"\u00e9"]}}`+"\n{}", true)
	f.Add("[\n {\"id\": 1, \"a\": \"]\\\"\"},\n null\n]", true)
	f.Add("a;b\n1.250;\"'=\\\"\"\n1,5;x\\;\n", false)
	f.Fuzz(func(t *testing.T, content string, json bool) {
		options := source.Options{Format: map[bool]string{false: "csv", true: "jsonl"}[json]}
		if len(content)%2 == 1 {
			options.Escape = `\`
		}
		_, err := spell(t.Context(), source.FromStream(strings.NewReader(content), options), hint, "table")
		if err != nil && (!errors.Is(err, fault.ErrInput) || strings.ContainsAny(err.Error(), "\n\x1b")) {
			t.Fatalf("%q", err)
		}
	})
}
