package parquet

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

const keptRows = 600

// rowsWith has other values in some rows. The labels make a dictionary.
func rowsWith(changed []int64, numbers arrow.DataType) arrow.RecordBatch {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "label", Type: arrow.BinaryTypes.String, Nullable: true}, {Name: "list", Type: arrow.ListOf(numbers), Nullable: true},
	}, nil)
	var text strings.Builder
	for row := range int64(keptRows) {
		if slices.Contains(changed, row) {
			text.WriteString(`{"label": "new"}`)
		} else {
			fmt.Fprintf(&text, `{"label": "label %d", "list": [%d, null]}`, row%3, row)
		}
	}
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(text.String()), array.WithMultipleDocs())
	return must(batch, err)
}

func writeInGroups(batch arrow.RecordBatch, rows int64, options WriterOptions) []byte {
	var out bytes.Buffer
	w := must(NewWriter(&out, batch.Schema(), options))
	for start := int64(0); start < keptRows; start += rows {
		must(0, w.Write(batch.NewSlice(start, start+rows).Columns()))
		must(0, w.EndGroup())
	}
	must(0, w.Close())
	return out.Bytes()
}

func TestUnchangedGroupsAreCopied(t *testing.T) {
	old := rowsWith(nil, arrow.PrimitiveTypes.Int64)
	hundreds := writeInGroups(old, 100, WriterOptions{})
	gzip, _ := CodecNamed("gzip", 0)
	random := rand.New(rand.NewPCG(7, 8))
	for name, c := range map[string]struct {
		second  []byte // the file of the second column
		changed []int64
		copied  []int64 // the first rows of groups
	}{
		"at the edges":     {hundreds, []int64{0, 199, 400}, []int64{200, 300, 500}},
		"in the last":      {hundreds, []int64{599}, []int64{0, 100, 200, 300, 400}},
		"other groups":     {writeInGroups(old, 200, WriterOptions{}), []int64{0}, nil},
		"another codec":    {writeInGroups(old, 100, WriterOptions{Codec: gzip}), []int64{0}, nil},
		"another type":     {writeInGroups(rowsWith(nil, arrow.PrimitiveTypes.Int32), 100, WriterOptions{}), []int64{0}, nil},
		"odd statistics":   {editFooter(hundreds, func(f *footer) { f.groups[1].chunks[1].statistics.known = true }), []int64{0}, []int64{200, 300, 400, 500}},
		"another's writer": {editFooter(hundreds, func(f *footer) { f.createdBy = "other" }), []int64{0}, nil},
	} {
		var out bytes.Buffer
		want := rowsWith(c.changed, arrow.PrimitiveTypes.Int64)
		var originals []Original
		for i, data := range [][]byte{hundreds, c.second} {
			r := bytes.NewReader(data)
			originals = append(originals, Original{File: must(Open(r, r.Size())), Reader: r, Column: i})
		}
		w := must(NewWriter(&out, want.Schema(), WriterOptions{}))
		w.Keep(originals, func(start, end int64) bool {
			return slices.ContainsFunc(c.changed, func(row int64) bool { return start <= row && row < end })
		})
		if !slices.EqualFunc(w.kept, c.copied, func(g keptGroup, start int64) bool { return g.start == start }) {
			t.Errorf("%s: kept %v", name, w.kept)
		}
		for start := int64(0); start < keptRows; {
			end := min(start+random.Int64N(250), keptRows)
			must(0, w.Write(want.NewSlice(start, end).Columns()))
			start = end
		}
		must(0, w.Close())
		expectRows(t, must(readAll(out.Bytes(), 0)), want)
		for _, g := range must(Open(bytes.NewReader(out.Bytes()), int64(out.Len()))).groups {
			var h pageHeader
			h.read(&thriftReader{data: out.Bytes()[g.chunks[0].offset+g.chunks[0].dictionary:], wire: wireStruct})
			if h.kind != pageData {
				t.Errorf("%s: the footer has a data page where there is %+v", name, h)
			}
		}
	}
}

func TestCopyFromAShortenedFile(t *testing.T) {
	rows := rowsWith(nil, arrow.PrimitiveTypes.Int64)
	data := writeInGroups(rows, 100, WriterOptions{})
	f, short := must(Open(bytes.NewReader(data), int64(len(data)))), bytes.NewReader(data[:100])
	w := must(NewWriter(io.Discard, rows.Schema(), WriterOptions{}))
	w.Keep([]Original{{f, short, 0, "old"}, {f, short, 1, "old"}}, func(_, _ int64) bool { return false })
	if err := w.Write(rows.Columns()); !strings.Contains(fmt.Sprint(err), "read old") {
		t.Errorf("got %v", err)
	}
}
