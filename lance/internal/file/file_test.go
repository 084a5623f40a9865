package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// sample has two pages of 3 rows in each column, and one extra global buffer.
func sample(version Version, columns int, encoding proto.Message) []byte {
	var out bytes.Buffer
	w := NewWriter(&out, version, columns)
	for row := int64(0); row < 6; row += 3 {
		for column := range columns {
			buffer := must(w.WriteBuffer([]byte("page"), []byte{byte(column), byte(row)}))
			if err := w.AddPage(column, 3, row, encoding, []Span{buffer}); err != nil {
				panic(err)
			}
		}
	}
	must(w.AddGlobal([]byte("extra")))
	s := must(schema.FromArrow(arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil)))
	must(w.Finish(s, 6))
	return out.Bytes()
}

func open(data []byte) (*Reader, error) {
	return Open(bytes.NewReader(data), int64(len(data)), "x.lance")
}

type countingReader struct {
	*bytes.Reader
	reads int
}

func (c *countingReader) ReadAt(p []byte, offset int64) (int, error) {
	c.reads++
	return c.Reader.ReadAt(p, offset)
}

func TestRoundTrip(t *testing.T) {
	for _, test := range []struct {
		version        Version
		columns, reads int
	}{{V2_0, 1, 1}, {V2_1, 3, 1}, {V2_2, 2000, 2}} {
		data := sample(test.version, test.columns, &pb.PageLayout{})
		source := &countingReader{Reader: bytes.NewReader(data)}
		r := must(Open(source, int64(len(data)), "x.lance"))
		last := must(r.Column(test.columns - 1))
		if r.Version() != test.version || r.NumColumns() != test.columns || source.reads != test.reads {
			t.Errorf("%+v: version %s, %d columns, %d reads", test, r.Version(), r.NumColumns(), source.reads)
		}
		page := last.Pages[1]
		if last.Rows != 6 || last.Bytes != 12 || page.FirstRow != 3 || page.Offset()%alignment != 0 ||
			!bytes.Equal(must(r.Bytes(page.Buffers[0])), append([]byte("page"), byte(test.columns-1), 3)) {
			t.Errorf("%+v: column %+v", test, last)
		}
		s, rows, err := r.Describe()
		if err != nil || rows != 6 || s.ByName("id") == nil || string(must(r.Global(1))) != "extra" {
			t.Errorf("%+v: %d rows, %v", test, rows, err)
		}
	}
}

func TestOtherVersionsAreRefusedByName(t *testing.T) {
	for want, numbers := range map[string][2]uint16{"legacy": {0, 2}, `"2.3"`: {2, 3}} {
		data := sample(V2_2, 1, &pb.PageLayout{})
		binary.LittleEndian.PutUint16(data[len(data)-8:], numbers[0])
		binary.LittleEndian.PutUint16(data[len(data)-6:], numbers[1])
		if _, err := open(data); !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: %v", numbers, err)
		}
	}
}

func TestUnknownEncodingFieldIsRefused(t *testing.T) {
	inner := &pb.MiniBlockLayout{}
	inner.ProtoReflect().SetUnknown([]byte{15 << 3, 1})
	r := must(open(sample(V2_2, 1, &pb.PageLayout{Layout: &pb.PageLayout_MiniBlockLayout{MiniBlockLayout: inner}})))
	err := r.PageEncoding(&must(r.Column(0)).Pages[0], &pb.PageLayout{})
	if !errors.Is(err, fault.ErrUnsupported) || !strings.Contains(err.Error(), "field 15 of MiniBlockLayout") {
		t.Fatal(err)
	}
}

func TestFileShorterThanStated(t *testing.T) {
	data := sample(V2_2, 1, &pb.PageLayout{})
	if _, err := Open(bytes.NewReader(data[:100]), int64(len(data)), "x.lance"); !errors.Is(err, fault.ErrDamaged) {
		t.Fatal(err)
	}
}

func FuzzOpen(f *testing.F) {
	data := sample(V2_2, 2, &pb.PageLayout{})
	for at := len(data) - footerSize - 4*entrySize; at < len(data); at++ {
		damaged := bytes.Clone(data)
		damaged[at] ^= 0x81
		f.Add(damaged)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		sound := func(err error) bool {
			if err != nil && !errors.Is(err, fault.ErrDamaged) && !errors.Is(err, fault.ErrUnsupported) {
				t.Fatalf("unclassified error: %v", err)
			}
			return err == nil
		}
		r, err := open(data)
		if !sound(err) {
			return
		}
		_, _, err = r.Describe()
		sound(err)
		for i := range r.NumColumns() {
			if column, err := r.Column(i); sound(err) {
				for _, page := range column.Pages {
					sound(r.PageEncoding(&page, &pb.PageLayout{}))
					for _, buffer := range page.Buffers {
						must(r.Bytes(buffer))
					}
				}
			}
		}
	})
}
