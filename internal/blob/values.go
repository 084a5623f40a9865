package blob

import (
	"context"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/size"
)

// Kind says where the payload of a Value is.
type Kind uint8

// The kinds of value.
const (
	Null     Kind = iota
	InMemory      // in Data
	Stored        // in Range
	External      // outside the table
	// Zeroed is an empty payload whose descriptor is all zeros. Early releases of Lance wrote
	// NULL so, and still read it so. It therefore stays as it is while its row is in the table.
	Zeroed
)

// Value is one blob, as a table format reads and writes it.
type Value struct {
	Kind Kind
	Data []byte
	// Range has no Object if the blob is External, and no Size if it is a whole object.
	Range
	// URI is absolute if Base is 0, and else relative to the table's base of that id.
	URI  string
	Base uint32
}

// smallBytes is the size up to which a payload takes about as much room as its reference.
const smallBytes = 256

// Reading is one read of a blob column.
type Reading struct {
	*Access
	ByReference bool
	// BatchBytes, if above zero, makes a read of more payload fail with column.ErrTooLarge.
	BatchBytes int64
	// BasePath returns the folder of a base.
	BasePath func(id uint32) (string, bool)
}

// Array returns values in the type of a blob field. It reads the payloads that it needs.
func (r Reading) Array(ctx context.Context, field arrow.Field, values []Value) (arrow.Array, error) {
	var loaded int64
	for i := range values {
		v := &values[i]
		if !r.loads(v) {
			continue
		}
		if v.Size > r.ValueBytes {
			return nil, r.ErrTooLarge(v.Size)
		}
		loaded += v.Size
	}
	if r.BatchBytes > 0 && loaded > r.BatchBytes {
		return nil, column.ErrTooLarge
	}
	b := newBuilder(len(values))
	var ranges []Range
	var places []int64 // of ranges in the builder's data
	for i := range values {
		v := &values[i]
		switch {
		case r.loads(v):
			ranges = append(ranges, v.Range)
			places = append(places, b.reserve(v.Size, loaded))
			loaded -= v.Size
		case v.Kind == Stored:
			b.addReference(&r.Marker, reference{position: v.Position, size: v.Size, store: v.Object.Folder.key, name: []byte(v.Object.Name)})
		case v.Kind == Zeroed && r.ByReference && !r.OfSource:
			b.addReference(&r.Marker, reference{kind: zeroedKind})
		case v.Kind == InMemory, v.Kind == Zeroed:
			b.addData(v.Data)
		case v.Kind == External:
			if err := r.addExternal(b, field, v); err != nil {
				return nil, err
			}
		default:
			b.addNull()
		}
	}
	err := Stream(ctx, ranges, func(c Chunk) error {
		copy(b.data[places[c.Index]+c.Offset:], c.Data)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return b.finish(field.Type)
}

func (r Reading) loads(v *Value) bool {
	return v.Kind == Stored && (!r.ByReference || v.Size <= smallBytes)
}

func (r Reading) addExternal(b *builder, field arrow.Field, v *Value) error {
	if r.ByReference && !r.OfSource {
		b.addReference(&r.Marker, reference{kind: externalKind, position: v.Position, size: v.Size, base: v.Base, name: []byte(v.URI)})
		return nil
	}
	absolute, err := v.AbsoluteURI(r.BasePath)
	if err != nil {
		return err
	}
	if v.Size == 0 && v.Position > 0 || v.Size > 0 && !hasRanges(field.Type) {
		return fault.Unsupported("an external blob has a range that the column's type cannot show; leave the column out")
	}
	b.addURI(absolute, v.Position, v.Size)
	return nil
}

// AbsoluteURI returns the URI of an External value.
func (v *Value) AbsoluteURI(basePath func(id uint32) (string, bool)) (string, error) {
	if v.Base == 0 {
		return v.URI, nil
	}
	base, ok := basePath(v.Base)
	if !ok {
		return "", fault.Damaged("an external blob is under base %d, which the table does not define; restore the table from a backup", v.Base)
	}
	absolute, ok := JoinURI(base, v.URI)
	if !ok {
		return "", fault.Damaged("an external blob has the path %.200q, which is not under its base; replace the row's blob", v.URI)
	}
	return absolute, nil
}

// ErrTooLarge is the error of a payload of so many bytes that would have to be held in memory.
func (s *Settings) ErrTooLarge(bytes int64) error {
	if bytes > MostValueBytes {
		return fault.Unsupported("a blob of %s would have to be held in memory, and the limit for that is 2 GiB; leave the column out, or only copy it to a blob column", size.Format(bytes))
	}
	return fault.Input("a blob of %s would have to be held in memory, and the limit for that is %s; raise --memory to eight times its size, leave the column out, or only copy it to a blob column",
		size.Format(bytes), size.Format(s.ValueBytes))
}

func hasRanges(t arrow.DataType) bool { return len(column.Children(t)) > positionChild }

// builder makes an array of blobs of either version.
type builder struct {
	rows int
	// The validity of the blob, of its data, of its URI, and of its range.
	valid, hasData, hasURI, hasRange []byte
	data, uris                       []byte
	dataEnds                         []int64
	uriEnds                          []int32
	positions, sizes                 []uint64
}

func newBuilder(rows int) *builder {
	return &builder{
		valid: column.Bitmap(rows, false), hasData: column.Bitmap(rows, false), hasURI: column.Bitmap(rows, false), hasRange: column.Bitmap(rows, false),
		data: []byte{}, uris: []byte{}, dataEnds: make([]int64, rows+1), uriEnds: make([]int32, rows+1),
		positions: make([]uint64, rows), sizes: make([]uint64, rows),
	}
}

func (b *builder) addNull() {
	b.rows++
	b.dataEnds[b.rows] = int64(len(b.data))
	b.uriEnds[b.rows] = int32(len(b.uris))
}

// end completes a row that is not NULL, and has the child of one of the builder's bitmaps.
func (b *builder) end(child []byte) {
	bitutil.SetBit(b.valid, b.rows)
	bitutil.SetBit(child, b.rows)
	b.addNull()
}

func (b *builder) addData(data []byte) {
	b.data = append(b.data, data...)
	b.end(b.hasData)
}

func (b *builder) addReference(m *Marker, r reference) {
	b.data = m.append(b.data, r)
	b.end(b.hasData)
}

// reserve adds a payload that is yet to be filled in, and returns its place in b.data. With
// it, so many bytes are still to come.
func (b *builder) reserve(size, coming int64) int64 {
	place := int64(len(b.data))
	if int64(cap(b.data))-place < size {
		b.data = append(column.Allocate(int(2*place + coming))[:0], b.data...)
	}
	b.data = b.data[:place+size]
	b.end(b.hasData)
	return place
}

// addURI takes a size of 0 for no range.
func (b *builder) addURI(text string, position, size int64) {
	b.uris = append(b.uris, text...)
	if size > 0 {
		bitutil.SetBit(b.hasRange, b.rows)
		b.positions[b.rows] = uint64(position)
		b.sizes[b.rows] = uint64(size)
	}
	b.end(b.hasURI)
}

// finish drops the children that t does not have.
func (b *builder) finish(t arrow.DataType) (arrow.Array, error) {
	if len(b.uris) > math.MaxInt32 {
		return nil, column.ErrTooLarge
	}
	data := column.New(children[dataChild].Type, b.rows, b.hasData, arrow.GetBytes(b.dataEnds), b.data)
	if t.ID() != arrow.STRUCT {
		return data, nil
	}
	all := []arrow.ArrayData{
		dataChild:     data.Data(),
		uriChild:      column.New(children[uriChild].Type, b.rows, b.hasURI, arrow.GetBytes(b.uriEnds), b.uris).Data(),
		positionChild: column.New(children[positionChild].Type, b.rows, b.hasRange, arrow.GetBytes(b.positions)).Data(),
		sizeChild:     column.New(children[sizeChild].Type, b.rows, b.hasRange, arrow.GetBytes(b.sizes)).Data(),
	}
	return column.NewNested(t, b.rows, b.valid, all[:len(column.Children(t))]), nil
}

// view reads an array of blobs of either version.
type view struct {
	arrow.Array
	data             *array.LargeBinary
	uris             *array.String // nil in version 1
	positions, sizes *array.Uint64 // nil in a type without ranges
}

func viewOf(a arrow.Array) view {
	parts, isStruct := a.(*array.Struct)
	if !isStruct {
		return view{Array: a, data: a.(*array.LargeBinary)}
	}
	v := view{Array: a, data: parts.Field(dataChild).(*array.LargeBinary), uris: parts.Field(uriChild).(*array.String)}
	if hasRanges(a.DataType()) {
		v.positions = parts.Field(positionChild).(*array.Uint64)
		v.sizes = parts.Field(sizeChild).(*array.Uint64)
	}
	return v
}

func (v view) hasURI(row int) bool { return v.uris != nil && v.uris.IsValid(row) }

// rangeAt returns a size of 0 for a row without a range.
func (v view) rangeAt(row int) (position, size int64) {
	if v.sizes == nil || v.sizes.IsNull(row) {
		return 0, 0
	}
	return int64(v.positions.Value(row)), int64(v.sizes.Value(row))
}
