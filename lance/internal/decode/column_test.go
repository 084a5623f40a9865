package decode

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// spread reads a field with each of its parts taken from the file that pick
// names, or from none.
func spread(field *schema.Field, rows int64, pick func(part *schema.Field) (*File, *schema.Field)) (*Column, error) {
	return NewColumn(field, rows, func(id int32) (*file.Reader, int, bool) {
		for _, part := range field.Tree() {
			if f, stored := pick(part); part.ID == id && f != nil {
				index, ok := f.columns[stored.ID]
				return f.Reader, index, ok
			}
		}
		return nil, 0, false
	})
}

func withChild(parent arrow.Array, index int, child arrow.Array) arrow.Array {
	d := parent.Data()
	children := append([]arrow.ArrayData{}, d.Children()...)
	children[index] = child.Data()
	return array.MakeFromData(array.NewData(d.DataType(), d.Len(), d.Buffers(), children, d.NullN(), 0))
}

func TestChildrenInSeveralFiles(t *testing.T) {
	const name = "struct-small-none-default"
	want := expected("testdata/types")[name]
	for _, other := range []string{"types.2.0", "types.2.1", "types.2.2"} {
		first, second := must(openBytes(fixture("types.2.2"))), must(openBytes(fixture(other)))
		checkColumn(t, must(spread(first.Schema.ByName(name), first.Rows, func(part *schema.Field) (*File, *schema.Field) {
			if part.Name == "label" {
				return second, second.Schema.ByName(name).Children[1]
			}
			return first, part
		})), want)
	}
}

func TestStructIsNullOnlyIfAllFilesAgree(t *testing.T) {
	f, g := must(openBytes(fixture("types.2.2"))), must(openBytes(fixture("types.2.2")))
	some := must(f.ReadAll("struct-small-some-default")).(*array.Struct)
	none := expected("testdata/types")["struct-small-none-default"]
	if some.NullN() == 0 {
		t.Fatal("the fixture has no NULL struct")
	}
	c := must(spread(f.Schema.ByName("struct-small-some-default"), f.Rows, func(part *schema.Field) (*File, *schema.Field) {
		if part.Name == "label" {
			return g, g.Schema.ByName("struct-small-none-default").Children[1]
		}
		return f, part
	}))
	checkColumn(t, c, withChild(none, 0, some.Field(0)))
}

func TestAbsentFieldsAreNull(t *testing.T) {
	const name = "list_struct-small-none-default"
	lists := expected("testdata/types")[name].(*array.List)
	items := lists.ListValues()
	want := withChild(lists, 0, withChild(items, 0, column.Nulls(arrow.PrimitiveTypes.Int32, items.Len())))
	for _, version := range []string{"2.0", "2.2"} {
		f := must(openBytes(fixture("types." + version)))
		checkColumn(t, must(spread(f.Schema.ByName(name), f.Rows, func(part *schema.Field) (*File, *schema.Field) {
			if part.Name == "x" {
				return nil, nil
			}
			return f, part
		})), want)
		absent := must(NewColumn(f.Schema.ByName(name), 9, func(int32) (*file.Reader, int, bool) { return nil, 0, false }))
		if present := must(f.Column(name)); absent.StoredBytes() != 0 || present.StoredBytes() < int64(4*items.Len())/2 {
			t.Errorf("%d and %d bytes stored", absent.StoredBytes(), present.StoredBytes())
		}
		checkColumn(t, absent, column.Nulls(lists.DataType(), 9))
	}
}

func TestBlobOfAnUnknownTypeIsRefusedByName(t *testing.T) {
	s := must(schema.FromProto([]*pb.Field{
		{Name: "video", ParentId: -1, LogicalType: "struct", ExtensionName: "lance.blob.v2"},
		{Name: "data", Id: 1, LogicalType: "large_binary"},
	}, nil))
	_, err := NewColumn(s.Fields[0], 1, nil)
	if !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), `"video" is marked as a blob`) {
		t.Fatal(err)
	}
}

func TestRowsOutsideTheFragment(t *testing.T) {
	c := must(must(openBytes(fixture("oddities.2.2"))).Column("masked_text"))
	for _, offsets := range [][]uint32{{6}, {2, 1}} {
		if _, err := c.Take(offsets); err == nil {
			t.Errorf("Take(%v) succeeded", offsets)
		}
	}
	if _, err := c.Read(4, 3); err == nil {
		t.Error("a read past the end succeeded")
	}
}

func TestOffsetOverflowCanBeRetried(t *testing.T) {
	const rows, size = 3000, 1 << 20
	s := must(schema.FromArrow(arrow.NewSchema([]arrow.Field{{Name: "s", Type: arrow.BinaryTypes.Binary}}, nil)))
	var out bytes.Buffer
	w := file.NewWriter(&out, file.V2_2, 1)
	value := must(w.WriteBuffer(arrow.GetBytes([]uint32{2, 8, size, 0, size}), make([]byte, size)))
	layout := &pb.ConstantLayout{Layers: []pb.RepDefLayer{pb.RepDefLayer_REPDEF_ALL_VALID_ITEM}}
	if err := w.AddPage(0, rows, 0, &pb.PageLayout{Layout: &pb.PageLayout_ConstantLayout{ConstantLayout: layout}}, []file.Span{value}); err != nil {
		t.Fatal(err)
	}
	must(w.Finish(s, rows))
	c := must(must(openBytes(out.Bytes())).Column("s"))
	if _, err := c.Read(0, rows); !errors.Is(err, column.ErrTooLarge) {
		t.Fatalf("got %v", err)
	}
	if got := must(c.Read(0, 2)).(*array.Binary); got.Len() != 2 || got.ValueLen(1) != size {
		t.Fatal("the smaller read is wrong")
	}
}

type countingReader struct {
	*bytes.Reader
	reads, bytes int
}

func (c *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	c.reads, c.bytes = c.reads+1, c.bytes+len(p)
	return c.Reader.ReadAt(p, offset)
}

func TestTakeReadsOnlyWhatItNeeds(t *testing.T) {
	for _, test := range []struct {
		fixture, column string
		offsets         []uint32
		reads, bytes    int
	}{
		{"encodings.2.2", "string-ascending-none-default", []uint32{1500}, 1, 5 << 10},
		{"encodings.2.2", "string-ascending-none-default", []uint32{1000, 1300, 1600}, 1, 16 << 10},
		{"fullzip.2.2", "vector_wide-small-none-default", []uint32{10, 140}, 2, 2 * 280},
		{"fullzip.2.2", "vector_wide-small-none-default", []uint32{10, 12, 14}, 1, 5 * 280},
		{"fullzip.2.2", "binary-long-none-default", []uint32{77}, 2, 2 << 10},
		{"encodings.2.0", "int32-ascending-none-default", []uint32{5}, 1, 4},
	} {
		data := fixture(test.fixture)
		source := &countingReader{Reader: bytes.NewReader(data)}
		f := must(NewFile(must(file.Open(source, int64(len(data)), "test.lance"))))
		c := must(f.Column(test.column))
		must(c.Take([]uint32{uint32(f.Rows - 1)})) // loads the page's tables
		source.reads, source.bytes = 0, 0
		must(c.Take(test.offsets))
		if source.reads != test.reads || source.bytes > test.bytes {
			t.Errorf("%+v: %d reads of %d bytes", test, source.reads, source.bytes)
		}
	}
}

func TestBorrowAllocatesOnlyTheArrayHeader(t *testing.T) {
	if poison.Enabled {
		t.Skip("the tag replaces each buffer that would be used again")
	}
	f := must(openBytes(fixture("encodings.2.2")))
	for _, name := range []string{"int32-ascending-none-default", "string-ascending-none-default", "string-few-some-default"} {
		c := must(f.Column(name))
		if n := testing.AllocsPerRun(5, func() { must(c.Borrow(1, 3000)) }); n > 7 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func TestUnreadableJSONIsToldFromDamage(t *testing.T) {
	const scalar = "\x20\x00\x00\x00"
	for document, want := range map[string]error{
		scalar + "\x60\x00\x00\x00": fault.ErrUnsupported, // an extension type
		scalar + "\x10\x00\x00\x09": fault.ErrDamaged,     // a string without its bytes
	} {
		v := variableVector()
		v.appendValue([]byte(document))
		if err := explain(v.jsonToText(), &file.Reader{}, 0, "j"); !errors.Is(err, want) {
			t.Errorf("%q gave %v, want %v", document, err, want)
		}
	}
}
