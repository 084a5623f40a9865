package scalar

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"

	ranks "github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/indexfile/indexfiletest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(b *Builder, format file.Version) indexfiletest.Files {
	defer b.Close()
	f := indexfiletest.Files{}
	must(0, b.Write(context.Background(), f.Folder(format), func(int64) {}))
	return f
}

// idOf spreads rows over fragments.
func idOf(row int) uint64 { return uint64(row/3000)<<32 | uint64(row%3000) }

func addRows(b *Builder, values arrow.Array, from, to int) *Builder {
	s := b.NewSorter()
	for ; from < to; from += 700 {
		var ids []uint64
		for row := from; row < min(from+700, to); row++ {
			ids = append(ids, idOf(row))
		}
		must(0, s.Add(context.Background(), array.NewSlice(values, int64(from), int64(from+len(ids))), ids))
	}
	must(0, s.Flush(context.Background()))
	return b
}

var keyTypes = []arrow.DataType{
	arrow.FixedWidthTypes.Boolean, arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Uint8, arrow.PrimitiveTypes.Int16, arrow.PrimitiveTypes.Uint16,
	arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Uint32, arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Uint64,
	arrow.FixedWidthTypes.Float16, arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64,
	arrow.BinaryTypes.String, arrow.BinaryTypes.LargeString, arrow.BinaryTypes.Binary, arrow.BinaryTypes.LargeBinary,
	&arrow.FixedSizeBinaryType{ByteWidth: 3}, &arrow.FixedSizeBinaryType{ByteWidth: 16},
	arrow.FixedWidthTypes.Date32, arrow.FixedWidthTypes.Date64, arrow.FixedWidthTypes.Time32s, arrow.FixedWidthTypes.Time64ns,
	arrow.FixedWidthTypes.Timestamp_us, arrow.FixedWidthTypes.Duration_ms,
	&arrow.Decimal128Type{Precision: 38, Scale: 2}, &arrow.Decimal256Type{Precision: 70, Scale: -2},
}

// randomValues has a share of NULLs, a value that fills more than a page, small
// numbers that repeat, and numbers of any size.
func randomValues(r *rand.Rand, t arrow.DataType, n int, nulls float64) arrow.Array {
	b := array.NewBuilder(memory.DefaultAllocator, t)
	for range n {
		x := [...]int64{7, 7, r.Int64N(40) - 20, int64(r.Uint64()), int64(r.Uint64()) >> r.IntN(64)}[r.IntN(5)]
		f := float64(x) / 4
		if x >= -20 && x < -14 {
			f = [...]float64{math.NaN(), math.Copysign(math.NaN(), -1), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1)}[x+20]
		}
		text := [...]string{"", "a shared prefix ", strings.Repeat("x", 70)}[uint64(x)%3] + fmt.Sprint(x / 16)[:uint64(x)/3%2*uint64(len(fmt.Sprint(x/16)))] + strings.Repeat("\x00", int(uint64(x)/6%3))
		if r.Float64() < nulls {
			b.AppendNull()
			continue
		}
		switch b := b.(type) {
		case *array.BooleanBuilder:
			b.Append(x%2 == 0)
		case *array.Float16Builder:
			b.Append(float16.New(float32(f)))
		case *array.Float32Builder:
			b.Append(float32(f))
		case *array.Float64Builder:
			b.Append(f)
		case *array.BinaryBuilder:
			b.AppendString(text)
		case interface{ Append(string) }:
			b.Append(text)
		case *array.FixedSizeBinaryBuilder:
			b.Append(arrow.GetBytes([]int64{x >> 3, x})[:t.(*arrow.FixedSizeBinaryType).ByteWidth])
		case *array.Decimal128Builder:
			b.Append(decimal128.New(x>>40, uint64(x)))
		case *array.Decimal256Builder:
			b.Append(decimal256.FromDecimal128(decimal128.New(x>>40, uint64(x))))
		default:
			_ = appendAs[int8](b, x) || appendAs[uint8](b, x) || appendAs[int16](b, x) || appendAs[uint16](b, x) || appendAs[int32](b, x) ||
				appendAs[uint32](b, x) || appendAs[int64](b, x) || appendAs[uint64](b, x) || appendAs[arrow.Date32](b, x) || appendAs[arrow.Date64](b, x) ||
				appendAs[arrow.Time32](b, x) || appendAs[arrow.Time64](b, x) || appendAs[arrow.Timestamp](b, x) || appendAs[arrow.Duration](b, x)
		}
	}
	return b.NewArray()
}

func appendAs[T ~int8 | ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64 | ~uint64](b array.Builder, x int64) bool {
	typed, ok := b.(interface{ Append(T) })
	if ok {
		typed.Append(T(x))
	}
	return ok
}

// ranked returns strings that compare as the values do in SQL, and "" for NULL.
func ranked(a arrow.Array) (list []string) {
	if a == nil {
		return nil
	}
	r := must(ranks.Ranks(a)).(*array.Binary)
	for i := range r.Len() {
		if a.IsNull(i) {
			list = append(list, "")
		} else {
			list = append(list, r.ValueString(i))
		}
	}
	return list
}

func naive(values []string, q table.Query, live func(row int) bool) (ids []uint64) {
	low, high, set := ranked(q.Low), ranked(q.High), map[string]bool{}
	for _, value := range ranked(q.Values) {
		set[value] = true
	}
	for row, v := range values {
		inRange := q.Values == nil && v != "" && (low == nil || v >= low[0]) && (high == nil || v <= high[0])
		if (set[v] || inRange) && live(row) {
			ids = append(ids, idOf(row))
		}
	}
	return ids
}

func checkLookups(t *testing.T, r *rand.Rand, segment Segment, values arrow.Array, live func(int) bool) {
	t.Helper()
	some := func(n int) arrow.Array {
		from := r.IntN(values.Len() - n + 1)
		return array.NewSlice(values, int64(from), int64(from+n))
	}
	one := func() arrow.Array { return randomValues(r, values.DataType(), 1, 0) }
	queries := []table.Query{{Values: some(0)}, {Values: some(min(values.Len(), 900))}, {Values: randomValues(r, values.DataType(), 300, 0.01)}, {Low: one()}, {High: one()}}
	for range 6 {
		queries = append(queries, table.Query{Values: some(min(values.Len(), 1+r.IntN(5)))}, table.Query{Low: one(), High: one()})
	}
	all := ranked(values)
	for _, q := range queries {
		got := must(lookUp(segment, q))
		slices.Sort(got)
		if want := naive(all, q, live); !slices.Equal(got, want) {
			t.Fatalf("%.200s found %d rows, not %d", fmt.Sprint(q), len(got), len(want))
		}
	}
}

// A segment is built from two older ones, which lose rows, and from spilled runs.
func TestLookupsAgreeWithAFilter(t *testing.T) {
	for i, typ := range keyTypes {
		for _, kind := range []Kind{BTree, Bitmap} {
			t.Run(fmt.Sprint(typ, kind.Files()[0]), func(t *testing.T) {
				t.Parallel()
				r := rand.New(rand.NewPCG(uint64(i), uint64(kind)))
				n, format := map[Kind]int{BTree: 21_000, Bitmap: 4000}[kind], file.V2_0+file.Version(i%3)
				values := randomValues(r, typ, n, [...]float64{0, 0.01, 0.3, 0.02}[i%4])
				b := addRows(NewBuilder(kind, typ, 1<<19, t.TempDir()), values, 2*n/3, n)
				for _, from := range []int{0, n / 3} {
					old := write(addRows(NewBuilder(kind, typ, 1<<30, ""), values, from, from+n/3), format)
					must(0, b.AddSegment(t.Context(), must(Open(t.Context(), kind, typ, old.Open)), func(ids []uint64) {
						for k, id := range ids {
							if uint32(id)%10 == 0 {
								ids[k] = indexfile.Dropped
							}
						}
					}))
				}
				segment := must(Open(t.Context(), kind, typ, write(b, format).Open))
				checkLookups(t, r, segment, values, func(row int) bool { return row >= 2*n/3 || row%10 != 0 })
			})
		}
	}
}

// The long keys of each part fill several batches.
func TestPartsJoinToTheSegmentOfAllRows(t *testing.T) {
	const rows = 6000
	texts := array.NewStringBuilder(memory.DefaultAllocator)
	r := rand.New(rand.NewPCG(1, 1))
	for row := range rows {
		if row%100 == 0 {
			texts.AppendNull()
			continue
		}
		text := make([]byte, 300)
		for i := range text {
			text[i] = byte('0' + r.IntN(64))
		}
		texts.Append(string(text))
	}
	values := texts.NewArray()
	builder := func() *Builder { return NewBuilder(Bitmap, values.DataType(), 1<<30, "") }
	joined := builder()
	for from := 0; from < rows; from += rows / 2 {
		must(joined.AddPart(t.Context(), write(addRows(builder(), values, from, from+rows/2), file.V2_2).Open))
	}
	got, want := write(joined, file.V2_2), write(addRows(builder(), values, 0, rows), file.V2_2)
	if !bytes.Equal(got[bitmapsFile].Bytes(), want[bitmapsFile].Bytes()) {
		t.Error("the joined parts differ from a segment that was built at once")
	}
}

// Another writer may store the keys of a bitmap index in any order.
func TestOldBitmapsOfManyKeysAreReadInBatches(t *testing.T) {
	const rows = 2*batchRows + 5
	for name, c := range map[string]struct {
		key     func(row int) int // negative for NULL
		spilled bool
	}{
		"ascending":           {func(row int) int { return row - 1 }, false},
		"NULL last":           {func(row int) int { return (row+1)%rows - 1 }, true},
		"each batch in order": {func(row int) int { return (row + rows - batchRows) % rows }, true},
		"scattered":           {func(row int) int { return (row+9)*7919%rows - 1 }, true},
	} {
		numbers := array.NewInt64Builder(memory.DefaultAllocator)
		sets := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
		var set indexfile.IDSet
		for row := range rows {
			numbers.AppendValues([]int64{int64(c.key(row))}, []bool{c.key(row) >= 0})
			set.Clear()
			set.Add(idOf(row))
			sets.Append(set.AppendTo(nil, indexfile.Sized))
		}
		values, old := numbers.NewArray(), indexfiletest.Files{}
		must(0, old.Folder(file.V2_2).Write(bitmapsFile, bitmapsSchema(Bitmap, typeOf(values.DataType())), 1<<30, func(out indexfile.Output) error {
			return out.Append(values, sets.NewArray())
		}))
		b := NewBuilder(Bitmap, values.DataType(), 1<<30, "")
		must(0, b.AddSegment(t.Context(), must(Open(t.Context(), Bitmap, values.DataType(), old.Open)), indexfile.KeepIDs))
		if spilled := len(b.runs) > 0; spilled != c.spilled {
			t.Errorf("%s: got %d runs", name, len(b.runs))
		}
		got, want := write(b, file.V2_2), write(addRows(NewBuilder(Bitmap, values.DataType(), 1<<30, ""), values, 0, rows), file.V2_2)
		if !bytes.Equal(got[bitmapsFile].Bytes(), want[bitmapsFile].Bytes()) {
			t.Errorf("%s: the copy differs from a segment that was built from the rows", name)
		}
	}
}

func TestSizesAroundAPage(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{0, 1, pageRows, pageRows + 1, 2 * pageRows} {
		for _, nulls := range []float64{0, 0.5, 1} {
			for kind, typ := range map[Kind]arrow.DataType{BTree: arrow.BinaryTypes.String, Bitmap: arrow.PrimitiveTypes.Int8} {
				values := randomValues(r, typ, n, nulls)
				f := write(addRows(NewBuilder(kind, typ, 1<<30, ""), values, 0, n), file.V2_2)
				checkLookups(t, r, must(Open(t.Context(), kind, typ, f.Open)), values, func(int) bool { return true })
			}
		}
	}
}

func TestZerosAndNaNs(t *testing.T) {
	floats := func(values ...float64) arrow.Array {
		b := array.NewFloat64Builder(memory.DefaultAllocator)
		b.AppendValues(values, nil)
		return b.NewArray()
	}
	special := []float64{math.Copysign(math.NaN(), -1), math.Inf(-1), -1, math.Copysign(0, -1), 0, 1, math.Inf(1), math.NaN()}
	values, bounds := floats(special...), []arrow.Array{nil}
	queries := []table.Query{{Values: values}}
	for _, x := range special {
		bounds, queries = append(bounds, floats(x)), append(queries, table.Query{Values: floats(x)})
	}
	for _, low := range bounds {
		for _, high := range bounds {
			queries = append(queries, table.Query{Low: low, High: high})
		}
	}
	for _, kind := range []Kind{BTree, Bitmap} {
		f := write(addRows(NewBuilder(kind, values.DataType(), 1<<30, ""), values, 0, values.Len()), file.V2_2)
		for _, q := range queries {
			got := must(lookUp(must(Open(t.Context(), kind, values.DataType(), f.Open)), q))
			slices.Sort(got)
			if want := naive(ranked(values), q, func(int) bool { return true }); !slices.Equal(got, want) {
				t.Errorf("%v found %v, not %v", q, got, want)
			}
		}
	}
}

// countingFile counts the bytes that are read of a file.
type countingFile struct {
	*bytes.Reader
	read *int
}

func (f countingFile) ReadAt(p []byte, offset int64) (int, error) {
	*f.read += len(p)
	return f.Reader.ReadAt(p, offset)
}

// openCounting opens a BTREE, and counts the bytes that are read of it from then on.
func openCounting(t *testing.T, f indexfiletest.Files, values arrow.DataType) (_ Segment, read *int) {
	read = new(int)
	defer func() { *read = 0 }()
	return must(Open(t.Context(), BTree, values, func(name string) (*file.Reader, error) {
		return file.Open(countingFile{bytes.NewReader(f[name].Bytes()), read}, int64(f[name].Len()), name)
	})), read
}

// lookUp returns all the ids of a lookup.
func lookUp(segment Segment, q table.Query) (all []uint64, err error) {
	err = segment.Lookup(context.Background(), q, func(ids []uint64) error {
		if len(ids) > lookupBatchIDs {
			return fmt.Errorf("a batch has %d ids", len(ids))
		}
		all = append(all, ids...)
		return nil
	})
	return all, err
}

func TestTheRowsOfOneValueComeInBatches(t *testing.T) {
	words := make([]uint64, 3*lookupBatchIDs)
	for i := range words {
		words[i] = uint64(min(i%7, 2))
	}
	values := uint64Array(words)
	q := table.Query{Values: uint64Array([]uint64{0, 2})}
	want := naive(ranked(values), q, func(int) bool { return true })
	for _, kind := range []Kind{BTree, Bitmap} {
		f := write(addRows(NewBuilder(kind, values.DataType(), 1<<30, ""), values, 0, len(words)), file.V2_2)
		got := must(lookUp(must(Open(t.Context(), kind, values.DataType(), f.Open)), q))
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("kind %d found %d rows, not %d", kind, len(got), len(want))
		}
	}
}

func TestLargeValuesAreReadOneByOne(t *testing.T) {
	const count, size, probes = 200, 100_000, 8
	random := rand.NewChaCha8([32]byte{})
	builder := array.NewBinaryBuilder(memory.DefaultAllocator, arrow.BinaryTypes.Binary)
	value := make([]byte, size)
	for range count {
		must(random.Read(value))
		builder.Append(value)
	}
	values := builder.NewArray()
	f := write(addRows(NewBuilder(BTree, values.DataType(), 1<<30, ""), values, 0, count), file.V2_2)
	segment, read := openCounting(t, f, values.DataType())
	q := table.Query{Values: array.NewSlice(values, 0, probes)}
	got := must(lookUp(segment, q))
	slices.Sort(got)
	want := naive(ranked(values), q, func(int) bool { return true })
	if !slices.Equal(got, want) || *read > count*size*3/4 {
		t.Errorf("%d probes found %v by reading %d bytes", probes, got, *read)
	}
}

func TestALoneProbeReadsLessThanAPage(t *testing.T) {
	r, words := rand.New(rand.NewPCG(2, 2)), make([]uint64, 200_000)
	for i := range words {
		words[i] = r.Uint64()
	}
	values := uint64Array(words)
	f := write(addRows(NewBuilder(BTree, values.DataType(), 1<<30, ""), values, 0, len(words)), file.V2_2)
	segment, read := openCounting(t, f, values.DataType())
	ids := must(lookUp(segment, table.Query{Values: uint64Array(words[:10])}))
	if len(ids) != 10 || *read > 10*pageRows*8/2 {
		t.Errorf("10 probes found %d rows by reading %d bytes", len(ids), *read)
	}
	if _, err := lookUp(segment, table.Query{Low: uint64Array([]uint64{1 << 63}), Limit: 1000}); !errors.Is(err, table.ErrUnselective) {
		t.Errorf("half of the rows gave %v", err)
	}
}

func TestSortPairsIsStable(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for range 60 {
		pairs, mask := make([]pair, r.IntN(1<<r.IntN(15))), r.Uint64()&r.Uint64()>>r.IntN(64)
		for i := range pairs {
			pairs[i] = pair{r.Uint64() & mask, uint64(i)}
		}
		want := slices.SortedStableFunc(slices.Values(pairs), func(a, b pair) int { return cmp.Compare(a.word, b.word) })
		sortPairs(pairs, make([]pair, len(pairs)))
		if !slices.Equal(pairs, want) {
			t.Fatalf("%d words under the mask %x are out of order", len(pairs), mask)
		}
	}
}

// FuzzSegment changes one byte of a segment's files.
func FuzzSegment(f *testing.F) {
	typ, folders := arrow.BinaryTypes.String, map[Kind]indexfiletest.Files{}
	values := randomValues(rand.New(rand.NewPCG(4, 4)), typ, 4500, 0.1)
	for _, kind := range []Kind{BTree, Bitmap} {
		folders[kind] = write(addRows(NewBuilder(kind, typ, 1<<30, ""), values, 0, values.Len()), file.V2_2)
	}
	for i := range 90 {
		f.Add(uint8(i), uint32(i*i*7), uint8(1+i*37))
	}
	f.Fuzz(func(t *testing.T, which uint8, at uint32, flip uint8) {
		kind := [...]Kind{BTree, BTree, Bitmap}[which%3]
		segment, err := Open(t.Context(), kind, typ, folders[kind].Flipped(which, at, flip).Open)
		if err == nil {
			_, err = lookUp(segment, table.Query{Values: array.NewSlice(values, 0, 20)})
		}
		b := NewBuilder(kind, typ, 1<<30, "")
		defer b.Close()
		if err == nil {
			err = b.AddSegment(t.Context(), segment, func([]uint64) {})
		}
		if err == nil {
			err = b.Write(context.Background(), indexfiletest.Files{}.Folder(file.V2_2), func(int64) {})
		}
		if err != nil && !errors.Is(err, fault.ErrDamaged) && !errors.Is(err, fault.ErrUnsupported) {
			t.Error(err)
		}
	})
}
