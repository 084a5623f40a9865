package scalar

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/rowid"
)

func bitmapsSchema(t keyType) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{{Name: "keys", Type: t.DataType, Nullable: true}, {Name: "bitmaps", Type: arrow.BinaryTypes.Binary, Nullable: true}}, nil)
}

// bitmaps is an open segment of a bitmap index.
type bitmaps struct {
	typ  keyType
	data *decode.File
}

func openBitmaps(t keyType, open func(string) (*file.Reader, error)) (Segment, error) {
	data, err := openFile(open, bitmapsFile, bitmapsSchema(t))
	return &bitmaps{t, data}, err
}

func (b *bitmaps) Lookup(ctx context.Context, q table.Query, visit func([]uint64) error) error {
	rows, err := b.search(ctx, q)
	if err != nil {
		return err
	}
	next, err := b.readBitmaps(rows)
	if err != nil {
		return err
	}
	var ids []uint64
	var total int64
	for range rows {
		set, err := next(ctx)
		if err != nil {
			return err
		}
		for _, p := range set {
			left := int(p.low.GetCardinality())
			total += int64(left)
			if q.Limit > 0 && total > q.Limit {
				return table.ErrUnselective
			}
			for each := p.low.ManyIterator(); left > 0; {
				if len(ids) == lookupBatchIDs {
					if err := visit(ids); err != nil {
						return err
					}
					ids = ids[:0]
				}
				n := min(left, lookupBatchIDs-len(ids))
				each.NextMany64(p.high, grow(&ids, n))
				left -= n
			}
		}
	}
	return visit(ids)
}

func (b *bitmaps) AnyIDs(ctx context.Context, test func([]uint64) bool) (bool, error) {
	next, err := b.readBitmaps(rowid.Offsets(0, int(b.data.Rows)))
	ids := make([]uint64, batchRows)
	for row := int64(0); err == nil && row < b.data.Rows; row++ {
		var set []subBitmap
		set, err = next(ctx)
		for _, p := range set {
			for each, n := p.low.ManyIterator(), len(ids); n == len(ids); {
				n = each.NextMany64(p.high, ids)
				if test(ids[:n]) {
					return true, nil
				}
			}
		}
	}
	return false, err
}

// search returns the rows whose keys a query asks for.
func (b *bitmaps) search(ctx context.Context, q table.Query) (rows []uint32, err error) {
	r, err := b.typ.ranges(q)
	if err != nil {
		return nil, err
	}
	var k keys
	err = b.eachKeyBatch(func(start int64, a arrow.Array) error {
		k.reset(b.typ.wide)
		b.typ.add(&k, a)
		for i, hasNulls := 0, a.NullN() > 0; i < k.len(); i++ {
			if null := hasNulls && a.IsNull(i); null && r.nulls || !null && r.contains(&k, i) {
				rows = append(rows, uint32(start)+uint32(i))
			}
		}
		return ctx.Err()
	})
	return rows, err
}

// eachKeyBatch passes use all keys, in batches that last for the call. start is the
// row of a batch's first key.
func (b *bitmaps) eachKeyBatch(use func(start int64, keys arrow.Array) error) error {
	column, err := b.data.Column("keys")
	if err != nil {
		return err
	}
	step := int64(rowsPerBatch(b.data, column))
	for start := int64(0); start < b.data.Rows && err == nil; start += step {
		var a arrow.Array
		a, err = column.Borrow(start, int(min(step, b.data.Rows-start)))
		if err == nil {
			err = use(start, a)
		}
	}
	return err
}

// readBitmaps returns a function that gives the ids of each of the rows in turn.
func (b *bitmaps) readBitmaps(rows []uint32) (func(context.Context) ([]subBitmap, error), error) {
	column, err := b.data.Column("bitmaps")
	if err != nil {
		return nil, err
	}
	step := rowsPerBatch(b.data, column)
	var loaded *array.Binary
	var at int
	return func(ctx context.Context) ([]subBitmap, error) {
		at++
		if loaded == nil || at == loaded.Len() {
			n := 1
			for n < min(step, len(rows)) && rows[n] > rows[n-1] {
				n++
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			a, err := column.Take(rows[:n])
			if err != nil {
				return nil, err
			}
			loaded, at, rows = a.(*array.Binary), 0, rows[n:]
		}
		set, err := parseBitmap(loaded.Value(at))
		if err != nil {
			return nil, b.data.Damaged("a bitmap cannot be read: " + err.Error())
		}
		return set, nil
	}, nil
}

// subBitmap is those ids of a bitmap that have the same upper 32 bits.
type subBitmap struct {
	high uint64 // the upper half, shifted into position
	low  *roaring.Bitmap
}

var errShort = errors.New("it is cut short")

// parseBitmap decodes a stored bitmap. The result shares the memory of data.
func parseBitmap(data []byte) (set []subBitmap, err error) {
	defer func() {
		if recover() != nil { // the library trusts its input
			set, err = nil, errors.New("its structure is broken")
		}
	}()
	le := binary.LittleEndian
	if len(data) < 4 {
		return nil, errShort
	}
	for count, rest := le.Uint32(data), data[4:]; count > 0; count-- {
		if len(rest) < 8 || uint64(le.Uint32(rest[4:])) > uint64(len(rest)-8) {
			return nil, errShort
		}
		p, size := subBitmap{uint64(le.Uint32(rest)) << 32, roaring.New()}, int(le.Uint32(rest[4:]))
		if size == 0 {
			return nil, errors.New("it names a whole fragment")
		}
		if _, err := p.low.FromUnsafeBytes(rest[8 : 8+size]); err != nil {
			return nil, err
		}
		if err := p.low.Validate(); err != nil {
			return nil, err
		}
		set, rest = append(set, p), rest[8+size:]
	}
	return set, nil
}
