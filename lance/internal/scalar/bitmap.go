package scalar

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/rowid"
)

// nullListsKey numbers the global buffer with the NULL rows of a label index.
const nullListsKey = "lance:label_list_nulls"

// bitmapsSchema returns the columns of a kind that has a set of ids for each key.
func bitmapsSchema(kind Kind, t keyType) *arrow.Schema {
	if kind == Trigrams {
		return arrow.NewSchema([]arrow.Field{{Name: "tokens", Type: t.DataType, Nullable: true}, {Name: "posting_list", Type: arrow.BinaryTypes.Binary, Metadata: indexfile.Uncompressed}}, nil)
	}
	return arrow.NewSchema([]arrow.Field{{Name: "keys", Type: t.DataType, Nullable: true}, {Name: "bitmaps", Type: arrow.BinaryTypes.Binary, Nullable: true}}, nil)
}

func (k Kind) setLayout() indexfile.Layout {
	if k == Trigrams {
		return indexfile.Portable
	}
	return indexfile.Sized
}

// bitmaps is an open segment of a bitmap, label or trigram index.
type bitmaps struct {
	kind                 Kind
	typ                  keyType
	data                 *decode.File
	keyColumn, setColumn string
	nulls                []indexfile.Group // see nullLists
	listsNulls           bool
}

func openBitmaps(kind Kind, t keyType, open indexfile.Opener) (_ Segment, err error) {
	columns := bitmapsSchema(kind, t)
	b := &bitmaps{kind: kind, typ: t, keyColumn: columns.Field(0).Name, setColumn: columns.Field(1).Name}
	b.data, err = indexfile.OpenWith(open, kind.Files()[0], columns)
	if err == nil && kind == Labels {
		b.nulls, b.listsNulls, err = indexfile.GlobalSet(b.data, nullListsKey)
	}
	return b, err
}

func (b *bitmaps) nullLists() ([]indexfile.Group, bool) { return b.nulls, b.listsNulls }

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
			left := int(p.Low.GetCardinality())
			total += int64(left)
			if q.Limit > 0 && total > q.Limit {
				return table.ErrUnselective
			}
			for each := p.Low.ManyIterator(); left > 0; {
				if len(ids) == lookupBatchIDs {
					if err := visit(ids); err != nil {
						return err
					}
					ids = ids[:0]
				}
				n := min(left, lookupBatchIDs-len(ids))
				each.NextMany64(p.High, grow(&ids, n))
				left -= n
			}
		}
	}
	return visit(ids)
}

func (b *bitmaps) AnyIDs(ctx context.Context, test func([]uint64) bool) (bool, error) {
	next, err := b.readBitmaps(rowid.Offsets(0, int(b.data.Rows)))
	set, buffer := b.nulls, make([]uint64, batchRows)
	for left := b.data.Rows; err == nil; left-- {
		for ids := range indexfile.Batches(set, buffer) {
			if test(ids) {
				return true, nil
			}
		}
		if left == 0 {
			break
		}
		set, err = next(ctx)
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
	column, err := b.data.Column(b.keyColumn)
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
func (b *bitmaps) readBitmaps(rows []uint32) (func(context.Context) ([]indexfile.Group, error), error) {
	column, err := b.data.Column(b.setColumn)
	if err != nil {
		return nil, err
	}
	return b.bitmapsIn(column, rows), nil
}

// bitmapsIn is readBitmaps with a column that is open, and so may have the page of the first row at hand.
func (b *bitmaps) bitmapsIn(column *decode.Column, rows []uint32) func(context.Context) ([]indexfile.Group, error) {
	step := rowsPerBatch(b.data, column)
	var loaded *array.Binary
	var at int
	return func(ctx context.Context) ([]indexfile.Group, error) {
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
		set, err := b.kind.setLayout().Parse(loaded.Value(at))
		if err != nil {
			return nil, b.data.Damaged("a bitmap cannot be read: " + err.Error())
		}
		return set, nil
	}
}
