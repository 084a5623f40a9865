package arrowipc

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func sample(rows string) arrow.RecordBatch {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
		{Name: "d", Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}, Nullable: true},
		{Name: "l", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true},
		{Name: "z", Type: arrow.Null, Nullable: true},
	}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(rows))
	return must(batch, err)
}

const twoRows = `[{"n": 1, "d": "a", "l": ["x", null]}, {"n": 2}]`

func encodings() [][]byte { return encode(sample(twoRows)) }

// texts has the given type in a column, a list and a dictionary.
func texts(text arrow.DataType) arrow.RecordBatch {
	values := func(of arrow.DataType, rows string) arrow.Array {
		a, _, err := array.FromJSON(memory.DefaultAllocator, of, strings.NewReader(rows))
		return must(a, err)
	}
	plain, lists := values(text, `["longer than twelve"]`), values(arrow.ListOf(text), `[["b"]]`)
	coded := array.NewDictionaryArray(&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: text}, values(arrow.PrimitiveTypes.Int8, `[0]`), plain)
	fields := []arrow.Field{{Name: "p", Type: text}, {Name: "l", Type: lists.DataType()}, {Name: "d", Type: coded.DataType()}}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), []arrow.Array{plain, lists, coded}, 1)
}

func encode(batch arrow.RecordBatch) [][]byte {
	var stream, file bytes.Buffer
	s, f := ipc.NewWriter(&stream, ipc.WithSchema(batch.Schema())), must(ipc.NewFileWriter(&file, ipc.WithSchema(batch.Schema()), ipc.WithLZ4()))
	must(0, errors.Join(s.Write(batch), s.Close(), f.Write(batch), f.Close()))
	return [][]byte{stream.Bytes(), file.Bytes()}
}

func read(t *testing.T, data []byte) (shown string, err error) {
	r, err := NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return "", err
	}
	columns := make([]int, r.Schema().NumFields())
	for i := range columns {
		columns[i] = i
	}
	for batch, err := range r.Read(t.Context(), columns) {
		if err != nil || len(shown) > 1000 {
			return "", err
		}
		for _, values := range batch.Columns() {
			shown += values.String()
		}
	}
	return shown, nil
}

func TestFileAndStream(t *testing.T) {
	for _, data := range encodings() {
		if got, want := must(read(t, data)), `[1 2]["a" (null)][["x" (null)] (null)][(null) (null)]`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		for size := range len(data) {
			if _, err := read(t, data[:size]); !errors.Is(err, fault.ErrInput) {
				t.Errorf("cut to %d bytes: %v", size, err)
			}
		}
	}
}

func TestEachViewNeedsItsNumberOfBuffers(t *testing.T) {
	viewed := encode(texts(arrow.BinaryTypes.StringView))
	for _, data := range viewed {
		if got, want := must(read(t, data)), `["longer than twelve"][["b"]]["longer than twelve"]`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	split := func(stream []byte) (parts [][]byte) { // into schema, dictionary and record batch
		r := bytes.NewReader(stream)
		m := gatedMessages{messages{r, r.Size(), &viewCounts{}}, &gate{}}
		for range 3 {
			rest := stream[len(stream)-r.Len():]
			must(m.Message())
			parts = append(parts, rest[:len(rest)-r.Len()])
		}
		return parts
	}
	with, without := split(viewed[0]), split(encode(texts(arrow.BinaryTypes.String))[0])
	for _, stream := range [][]byte{slices.Concat(with[0], without[1]), slices.Concat(with[0], with[1], without[2])} {
		if _, err := read(t, stream); err == nil || !strings.Contains(err.Error(), errMetadata.Error()) {
			t.Errorf("got %v", err)
		}
	}
}

func TestEndlessBatchIsRefused(t *testing.T) {
	for _, data := range encode(array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, mostRows+1)) {
		if _, err := read(t, data); !errors.Is(err, fault.ErrInput) || !strings.Contains(err.Error(), "2147483648 rows") {
			t.Errorf("got %v", err)
		}
	}
}

func checkHostile(t *testing.T, data []byte) {
	_, whole := read(t, data)
	_, _, inSplits := readSplits(t, data, Cutting{SplitBytes: 1}, 1000)
	for _, err := range []error{whole, inSplits} {
		if err != nil && !errors.Is(err, fault.ErrInput) && !errors.Is(err, fault.ErrUnsupported) {
			t.Fatal(err)
		}
	}
}

func TestDamageIsAnInputError(t *testing.T) {
	for _, data := range encodings() {
		for at := range data {
			changed := bytes.Clone(data)
			changed[at] ^= 0x70
			checkHostile(t, changed)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, data := range slices.Concat(encodings(), encode(texts(arrow.BinaryTypes.StringView)), [][]byte{numbered(40, 3, -1, false), numbered(40, 3, -1, true, ipc.WithLZ4())}) {
		f.Add(data)
	}
	f.Fuzz(checkHostile)
}

func scribble(d arrow.ArrayData) {
	for _, b := range d.Buffers() {
		if b != nil {
			clear(b.Bytes())
		}
	}
	for _, child := range d.Children() {
		scribble(child)
	}
}

func TestAdoptCopies(t *testing.T) {
	theirs := sample(twoRows)
	var ours []arrow.RecordBatch
	for batch, err := range Import(t.Context(), must(array.NewRecordReader(theirs.Schema(), []arrow.RecordBatch{theirs})), []int{2, 0}) {
		ours = append(ours, must(batch, err))
	}
	scribble(theirs.Column(0).Data())
	scribble(theirs.Column(2).Data())
	if got := ours[0].Column(0).String() + ours[0].Column(1).String(); got != `[["x" (null)] (null)][1 2]` {
		t.Fatal(got)
	}
}

func TestAdoptBoundsDictionariesOfLargeValues(t *testing.T) {
	theirs := sample(`[{"d": "` + strings.Repeat("x", 10_000) + `"}]`)
	d := theirs.Column(1).(*array.Dictionary)
	large := array.NewDictionaryArray(d.DataType(), must(column.Take(d.Indices(), make([]uint32, 3000))), d.Dictionary())
	batch := array.NewRecordBatch(arrow.NewSchema(theirs.Schema().Fields()[1:2], nil), []arrow.Array{large}, 3000)
	var rows int64
	for part, err := range Import(t.Context(), must(array.NewRecordReader(batch.Schema(), []arrow.RecordBatch{batch})), []int{0}) {
		rows += must(part, err).NumRows()
		if column.BatchSize(part) > batchBytes {
			t.Errorf("a batch has %d bytes", column.BatchSize(part))
		}
	}
	if rows != 3000 {
		t.Fatalf("%d rows", rows)
	}
}
