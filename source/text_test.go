package source_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/fileformat/output"
	"github.com/lakegraft/graft/source"
)

// typed is the hint of a table with a column of each common type.
func typed(name string, _ ...string) arrow.DataType {
	return map[string]arrow.DataType{
		"id":     arrow.PrimitiveTypes.Int64,
		"amount": arrow.PrimitiveTypes.Float64,
		"rate":   arrow.PrimitiveTypes.Float64,
		"price":  &arrow.Decimal128Type{Precision: 12, Scale: 3},
		"name":   arrow.BinaryTypes.String,
		"day":    arrow.FixedWidthTypes.Date32,
		"at":     &arrow.TimestampType{Unit: arrow.Microsecond},
	}[strings.ToLower(name)]
}

// spellOnCluster is spell with each split read as a task on a cluster reads it.
func spellOnCluster(ctx context.Context, src source.Source, hint feed.Hint) (string, error) {
	recipe := feed.RecipeOf(src)
	options := recipe.Settings.(files.Options)
	whole, err := files.Open(ctx, recipe.Paths, options, hint)
	if err != nil {
		return "", err
	}
	defer whole.Close()
	return spellFeed(ctx, whole, output.RawCSV, func(whole feed.Feed, split int) feed.Feed {
		splits := map[int]files.SplitDescriptor{split: files.DescribeSplit(whole, split)}
		return must(files.OpenSplits(ctx, whole.Schema(), whole.Gaps(), splits, options))
	})
}

// textCase is a source that gives some rows as CSV, or a refusal with some words.
type textCase struct {
	name    string
	files   []string
	options source.Options
	rows    string
	refusal []string
}

// check reads the files into a table's types and with inferred ones, here and as
// on a cluster.
func (c textCase) check(t *testing.T, extension string) {
	t.Run(c.name, func(t *testing.T) {
		contents := map[string]string{}
		for i, content := range c.files {
			contents[fmt.Sprintf("in/%c.%s", 'a'+i, extension)] = content
		}
		tree(t, contents)
		src := source.FromFilesWith(c.options, "in")
		for _, hint := range []feed.Hint{typed, nil} {
			here, errHere := spell(t.Context(), src, hint, output.RawCSV)
			there, errThere := spellOnCluster(t.Context(), src, hint)
			if c.refusal != nil {
				wantRefusal(t, errHere, c.refusal...)
				wantRefusal(t, errThere, c.refusal...)
			} else if here != c.rows || there != c.rows {
				t.Errorf("hinted %t: got %q, %v and on a cluster %q, %v; want %q", hint != nil, here, errHere, there, errThere, c.rows)
			}
		}
	})
}

func one(content string) []string { return []string{content} }

// upsideDown reverses the lines below the first.
func upsideDown(content string) string {
	lines := slices.Collect(strings.Lines(content))
	if len(lines) > 1 {
		slices.Reverse(lines[1:])
	}
	return strings.Join(lines, "")
}

func TestDecimalMarks(t *testing.T) {
	needsFlag := []string{"Decimal"}
	twoMarks := []string{"line 2", "line 4", `"1.5"`, `"2,5"`}
	for _, c := range []textCase{
		{name: "open", files: one("id;amount\n1;1.250\n2;2.500\n"), refusal: needsFlag},
		{name: "open with tabs", files: one("id\tprice\n1\t1.250\n2\t3\n"), refusal: needsFlag},
		{name: "open with commas", files: one("id;amount\n1;1,250\n"), refusal: needsFlag},
		{name: "told point", files: one("id;amount\n1;1.250\n"), options: source.Options{Decimal: "point"}, rows: "id,amount\n1,1.25\n"},
		{name: "told comma", files: one("id;amount\n1;1.250\n2;0,5\n"), options: source.Options{Decimal: "comma"}, rows: "id,amount\n1,1250.0\n2,0.5\n"},
		{name: "separated by commas", files: one("id,amount\n1,1.250\n"), rows: "id,amount\n1,1.25\n"},
		{name: "shown point", files: one("id;amount\n1;1.250\n2;0.125\n"), rows: "id,amount\n1,1.25\n2,0.125\n"},
		{name: "shown comma", files: one("id;amount\n1;1.250\n2;1250,50\n3;1.250,50\n4;1,250\n"), rows: "id,amount\n1,1250.0\n2,1250.5\n3,1250.5\n4,1.25\n"},
		{name: "grouped by commas", files: one("id,amount\n1,\"1,250\"\n2,\"1,250.50\"\n"), rows: "id,amount\n1,1250.0\n2,1250.5\n"},
		{name: "grouped integers", files: one("id;name\n1.250;a\n1.250.000;b\n"), rows: "id,name\n1250,a\n1250000,b\n"},
		{name: "shown by another column", files: one("amount;rate\n1,250;7\n2,500;0,5\n"), rows: "amount,rate\n1.25,7.0\n2.5,0.5\n"},
		{name: "not shown by text", files: one("amount;name\n1.250;x\n2.500;0.5\n"), refusal: needsFlag},
		{name: "not shown by another file", files: []string{"id;amount\n1;1.5\n", "id;amount\n2;1.250\n"}, refusal: []string{"b.csv", "Decimal"}},
		{name: "other columns disagree", files: one("amount;rate;price\n1.250;0,5;1\n2.500;1;0.5\n"), refusal: needsFlag},
		{name: "both in a column", files: one("id;amount\n1;1.5\n2;1.250\n3;2,5\n"), refusal: twoMarks},
		{name: "a mark for each file", files: []string{"id;amount\n1;1.5\n", "id;amount\n2;2,5\n"}, rows: "id,amount\n1,1.5\n2,2.5\n"},
		{name: "comma between commas", files: one("id,amount,rate\n1,1.250,\"2,5\"\n"), refusal: []string{`Decimal: "comma"`}},
	} {
		c.check(t, "csv")
		if len(c.files) == 1 {
			c.name += ", upside down"
			c.files = one(upsideDown(c.files[0]))
			c.rows = upsideDown(c.rows)
			c.check(t, "csv")
		}
	}
}

func TestTellingNumberInTheLastBatch(t *testing.T) {
	content := "id;amount\n" + strings.Repeat("1;1.250\n", 70_000) + "2;0,5\n"
	textCase{files: one(content), rows: "id,amount\n" + strings.Repeat("1,1250.0\n", 70_000) + "2,0.5\n"}.check(t, "csv")
}

func TestAddressesStayText(t *testing.T) {
	textCase{files: one("id;host\n1;192.168.100.200\n"), rows: "id,host\n1,192.168.100.200\n"}.check(t, "csv")
}

func TestDateOrders(t *testing.T) {
	for _, c := range []textCase{
		{name: "dates", files: one("id,day\n1,14/03/2025\n2,2025-03-04\n3,03/14/2025\n"), refusal: []string{"line 2", "line 4", "14/03/2025", "03/14/2025"}},
		{name: "timestamps", files: one("at\n03/14/2025 10:00\n14.03.2025 11:00\n"), refusal: []string{"line 2", "line 3", "14.03.2025 11:00"}},
		{name: "files", files: []string{"day\n2025-01-01\n14/03/2025\n", "DAY\n03/14/2025\n"}, refusal: []string{"a.csv line 3", "b.csv line 2"}},
		{name: "an order for each column", files: one("day,start\n14/03/2025,03/14/2025\n"), rows: "day,start\n2025-03-14,2025-03-14\n"},
		{name: "one order", files: []string{"day\n14/03/2025\n04/04/2025\n", "day\n15/03/2025\n"}, rows: "day\n2025-03-14\n2025-04-04\n2025-03-15\n"},
	} {
		c.check(t, "csv")
	}
	textCase{
		name:    "children",
		files:   one(`{"s": {"on": ["14/03/2025"]}}` + "\n" + `{"s": {"on": ["03/14/2025"]}}`),
		refusal: []string{"line 1", "line 2", "s.on"},
	}.check(t, "jsonl")
}

func TestFormulas(t *testing.T) {
	for value, written := range map[string]string{
		"=1+1": `"'=1+1"`, "@SUM(A1)": `"'@SUM(A1)"`, "-2+A1": `"'-2+A1"`, "+cmd": `"'+cmd"`, "\t=1": "\"'\t=1\"", "＝1": `"'＝1"`,
		"'=1": `"''=1"`, "''@a": `"'''@a"`, "'tis": "'tis", "'": "'", "'-5": "'-5", "a=b": "a=b",
		"-5": `"-5"`, "-1.5e-3": `"-1.5e-3"`, "+49 (30) 123-45": `"+49 (30) 123-45"`, "-": `"-"`,
	} {
		raw := source.FromStream(strings.NewReader(fmt.Sprintf(`{%q: "x", "name": %[1]q}`, value)), source.Options{})
		export := must(spell(t.Context(), raw, typed, "csv"))
		if want := written + ",name\nx," + written + "\n"; export != want {
			t.Errorf("%q is written as %q, want %q", value, export, want)
		}
		back := must(spell(t.Context(), source.FromStream(strings.NewReader(export), source.Options{}), typed, "jsonl"))
		if want := fmt.Sprintf(`{%q:"x","name":%[1]q}`+"\n", value); back != want {
			t.Errorf("%q comes back as %s", value, back)
		}
	}
	mixed := []string{"line 2", "line 3", "RawText"}
	for _, c := range []textCase{
		{name: "none guarded", files: one("name\n=1\n"), rows: "name\n\"=1\"\n"},
		{name: "guarded first", files: one("name\n'=1\n@a\n"), refusal: mixed},
		{name: "guarded last", files: one("name,other\nx,@a\n'=1,y\n"), refusal: mixed},
		{name: "bare header", files: one("id,@name\n1,'=1\n"), refusal: []string{"line 1", "line 2", "RawText"}},
		{name: "raw", files: one("name\n'=1\n@a\n"), options: source.Options{RawText: true}, rows: "name\n'=1\n\"@a\"\n"},
		{name: "negative values", files: one("name\n'=1\n-Infinity\n-5ms\n"), rows: "name\n\"=1\"\n\"-Infinity\"\n\"-5ms\"\n"},
	} {
		c.check(t, "csv")
	}
}

func TestNames(t *testing.T) {
	names := source.Options{Names: []string{"id", "name"}}
	replaced := source.Options{Names: names.Names, HeaderLine: 1}
	for _, c := range []textCase{
		{name: "given", files: []string{"1,a\n2,b\n", "", "\n3;c,d,e\n"}, options: names, rows: "id,name\n1,a\n2,b\n3,\"c,d,e\"\n"},
		{name: "a value that is a name", files: one("1,a\n2,name\n"), options: names, rows: "id,name\n1,a\n2,name\n"},
		{name: "over a header", files: one("x,y\n1,a\n"), options: replaced, rows: "id,name\n1,a\n"},
		{name: "beside a header", files: one("ID,name\n1,a\n"), options: names, refusal: []string{"line 1", "HeaderLine"}},
		{name: "too few", files: one("1,a,b\n"), options: names, refusal: []string{"line 1: 3 fields where Names has 2"}},
		{name: "repeated", files: one("1,a\n"), options: source.Options{Names: []string{"a", "a"}}, refusal: []string{"Names"}},
		{name: "forgotten", files: one("1,a,2025-03-04\n2,b,2025-03-05\n"), refusal: []string{"line 1", "Names"}},
		{name: "years", files: one("land,2020,2025\na,1,2\n"), rows: "land,2020,2025\na,1,2\n"},
		{name: "places", files: one("0,1\n5,6\n"), rows: "0,1\n5,6\n"},
	} {
		c.check(t, "csv")
	}
}

func TestHeadersOfTwoRows(t *testing.T) {
	grouped := one("who,,what\nfirst,last,n\na,b,1\n")
	for _, c := range []textCase{
		{name: "ambiguous", files: grouped, refusal: []string{"line 1", "line 2 looks like a header", "HeaderLine"}},
		{name: "the second", files: grouped, options: source.Options{HeaderLine: 2}, rows: "first,last,n\na,b,1\n"},
		{name: "the first", files: grouped, options: source.Options{HeaderLine: 1}, rows: "who,column_2,what\nfirst,last,n\na,b,1\n"},
		{name: "an index of pandas", files: one(",x\n0,a\n1,b\n"), rows: "column_1,x\n0,a\n1,b\n"},
		{name: "only text", files: one(",x\nu,a\nv,b\n"), rows: "column_1,x\nu,a\nv,b\n"},
	} {
		c.check(t, "csv")
	}
}

func TestSpacesAfterDelimiters(t *testing.T) {
	for _, c := range []textCase{
		{name: "not before a quote", files: one("id, name, x\n1, a,\"b,c\"\n2, d, e\n"), rows: "id,name,x\n1,a,\"b,c\"\n2,d,e\n"},
		{name: "not before an empty field", files: one("id, name, x\n1, a,\n2,, e\n"), rows: "id,name,x\n1,a,\n2,,e\n"},
		{name: "not in the header", files: one("\"id\",\"name\"\n1, a\n"), rows: "id,name\n1,\" a\"\n"},
		{name: "not in every row", files: one("id, name\n1, a\n2,b\n"), rows: "id,name\n1,\" a\"\n2,b\n"},
	} {
		c.check(t, "csv")
	}
}

func TestEscapes(t *testing.T) {
	backslash := source.Options{Escape: `\`}
	// Each row, and its text as graft writes it.
	for row, text := range map[string]string{
		`1,"say \"hi\", ok"`:   `"say ""hi"", ok"`,
		`1,"5\""`:              `"5"""`,
		`1,"\"a\" C:\\"`:       `"""a"" C:\"`,
		`1,a\"b\,c`:            `"a""b,c"`,
		`1,a\"b C:\temp`:       `"a""b C:\temp"`,
		"1,\"a\\\"\n2,b\"":     "\"a\"\"\n2,b\"",
		`1,"x\",\"y"`:          `"x"",""y"`,
		"1,\"a\\\"\"\n2,\"b\"": "\"a\"\"\"\n2,b",
	} {
		content := one("id,name\n" + row + "\n")
		textCase{name: row, files: content, options: backslash, rows: "id,name\n1," + text + "\n"}.check(t, "csv")
		textCase{name: row + " unannounced", files: content, refusal: []string{"Escape"}}.check(t, "csv")
	}
	const standard = "id,name\n1,\"a,C:\\\"\n2,\"{\"\"k\"\":\"\"\\\"\"\"\"}\"\n"
	for _, c := range []textCase{
		{name: "backslashes in standard CSV", files: one(standard), rows: standard},
		{name: "text", files: one("name\na\\\"b\n"), options: source.Options{Escape: `"`}, rows: "name\n\"a\\\"\"b\"\n"},
		{name: "NULL", files: one("id,name\n1,\\N\n2,\\\\N\n"), options: backslash, rows: "id,name\n1,\n2,\"\\N\"\n"},
		{name: "long", files: one("id\n1\n"), options: source.Options{Escape: "ab"}, refusal: []string{"Escape"}},
	} {
		c.check(t, "csv")
	}
}

func TestJSONArrays(t *testing.T) {
	const rows = "id,name\n1,\"a],\"\"{\"\n2,\n"
	const indented = "[\n  {\n    \"id\": 1,\n    \"name\": \"a],\\\"{\"\n  },\n  null,\n  {\n    \"id\": 2\n  }\n]\n"
	oneLine := strings.Join(strings.Fields(indented), "")
	for _, c := range []textCase{
		{name: "indented", files: one(indented), rows: rows},
		{name: "one line", files: []string{oneLine, " [ ] "}, rows: rows},
		{name: "Windows", files: one("\ufeff" + strings.ReplaceAll(indented, "\n", "\r\n")), rows: rows},
		{name: "no brackets", files: one("{\n \"id\": 1\n}\n{\n \"id\": 2\n}\n"), rows: "id\n1\n2\n"},
		{name: "cut after an item", files: one("[\n{\"id\":1}"), refusal: []string{"line 2", "never closed"}},
		{name: "cut after a comma", files: one("[{\"id\":1},\n"), refusal: []string{"line 2", "never closed"}},
		{name: "cut in an item", files: one(indented[:30]), refusal: []string{"line 4", "not valid JSON"}},
		{name: "no comma", files: one("[{\"id\":1}\n{\"id\":2}]"), refusal: []string{"line 2", "comma"}},
		{name: "two arrays", files: one(oneLine + "\n" + oneLine), refusal: []string{"line 2", "follows the end"}},
		{name: "no object", files: one("[{\"id\":1},\n5]"), refusal: []string{"line 2", "not a JSON object"}},
		{name: "key twice", files: one(`[{"id":1},{"id":2,"id":3}]`), refusal: []string{"line 1", "twice", "row 2"}},
	} {
		c.check(t, "json")
	}
	for _, content := range []string{indented, oneLine, gzipped(indented), "\n\n\n\n\n\n\n" + oneLine} {
		wantRows(t, source.FromStream(strings.NewReader(content), source.Options{}), rows)
	}
	wantRows(t, source.FromStream(strings.NewReader("[id],[x]\n1,2\n"), source.Options{}), "[id],[x]\n1,2\n")

	bad := strings.Replace(indented, `"id": 2`, `"id": "x"`, 1)
	_, err := spell(t.Context(), source.FromStream(strings.NewReader(bad), source.Options{}), typed, "csv")
	wantRefusal(t, err, `line 8, column "id"`)
}

func TestLongArrayIsStreamedAndLocated(t *testing.T) {
	const rows = 40_000
	item := "{\n\"name\": \"" + strings.Repeat("x", 100) + "\"\n}"
	tree(t, map[string]string{"a.json": "[" + strings.Repeat(item+",\n", rows-1) + item + "]"})
	f := must(feed.OpenerOf(source.FromFiles("a.json"), nil)(t.Context(), typed))
	defer f.Close()
	var read int64
	for batch, err := range f.Read(t.Context(), 0, []int{0}, feed.ReadLimit{}) {
		read += must(batch, err).NumRows()
	}
	if read != rows {
		t.Errorf("read %d rows, want %d", read, rows)
	}
	for _, row := range []int64{0, 5, 127, 128, rows - 1} {
		if got, want := f.Locate(0, row), fmt.Sprintf("a.json line %d (row %d of the array)", 3*row+1, row+1); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
