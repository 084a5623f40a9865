package scalar

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	hashing "github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/rowid"
)

// Checksum is a digest of entries that does not depend on their order. Values that
// are equal in SQL count as the same.
type Checksum struct{ Entries, Sum uint64 }

// Summer makes the checksum that a segment should have for some rows.
type Summer struct {
	Checksum
	maker      entryMaker
	listsNulls bool
}

// NewSummer returns a summer of no rows, for a segment of a kind.
func NewSummer(kind Kind, segment Segment) *Summer {
	_, listed := segment.nullLists()
	return &Summer{maker: entryMaker{kind: kind}, listsNulls: listed}
}

// nullListHash stands for the value of a list that is NULL.
const nullListHash = 0

// Add counts the entries of some rows.
func (s *Summer) Add(values arrow.Array, ids []uint64) error {
	err := s.maker.each(values, ids, func(values arrow.Array, ids []uint64) error {
		hashes, err := hashValues(values)
		for i, hash := range hashes {
			s.add(hash, ids[i])
		}
		return err
	})
	for _, id := range s.maker.nullLists {
		if s.listsNulls {
			s.add(nullListHash, id)
		}
	}
	s.maker.nullLists = s.maker.nullLists[:0]
	return err
}

func (t *Checksum) add(hash, id uint64) {
	t.Entries++
	t.Sum += indexfile.EntryHash(hash, id)
}

func hashValues(values arrow.Array) ([]uint64, error) {
	batch, err := hashing.NewEncoder([]hashing.Part{{Type: values.DataType(), NullSafe: true}}, 0).Encode([]arrow.Array{values})
	return batch.Hashes, err
}

// Verify reads all of a segment, checks that a search would find each entry, and
// returns the checksum of the entries that have a wanted id.
func Verify(ctx context.Context, segment Segment, wanted func(id uint64) bool) (Checksum, error) {
	if b, ok := segment.(*btree); ok {
		return b.verify(ctx, wanted)
	}
	return segment.(*bitmaps).verify(ctx, wanted)
}

func (b *btree) verify(ctx context.Context, wanted func(uint64) bool) (t Checksum, err error) {
	values, err := b.data.Column("values")
	if err != nil {
		return t, err
	}
	ids, err := b.data.Column("ids")
	if err != nil {
		return t, err
	}
	step := rowsPerBatch(b.data, values)
	var k keys
	for start := 0; start < b.rows && ctx.Err() == nil; start += step {
		// A batch begins with the last row of the one before, to see them in order.
		from := max(start-1, 0)
		n := min(start+step, b.rows) - from
		a, err := values.Read(int64(from), n)
		if err != nil {
			return t, err
		}
		k.reset(b.typ.wide)
		b.typ.add(&k, a)
		if !b.inOrder(a, &k, from) {
			return t, b.data.Damaged("its values are out of order, or not where " + lookupFile + " says")
		}
		hashes, err := hashValues(a)
		if err != nil {
			return t, err
		}
		a, err = ids.Borrow(int64(start), from+n-start)
		if err != nil {
			return t, err
		}
		for i, id := range column.ValuesOf[uint64](a) {
			if wanted(id) {
				t.add(hashes[start-from+i], id)
			}
		}
	}
	return t, ctx.Err()
}

// inOrder says whether the values of the rows from a given one ascend, and lie
// within the bounds of their pages.
func (b *btree) inOrder(a arrow.Array, k *keys, from int) bool {
	nulls := min(max(b.nulls-from, 0), k.len())
	for i := range nulls {
		if a.IsValid(i) {
			return false
		}
	}
	for i := nulls; i < k.len(); i++ {
		page := (from + i) / b.pageRows
		below := page*b.pageRows >= b.nulls && compare(k, i, b.min, page) < 0
		if below || compare(k, i, b.max, page) > 0 || i > nulls && compare(k, i-1, k, i) > 0 {
			return false
		}
	}
	return a.NullN() == nulls
}

func (b *bitmaps) verify(ctx context.Context, wanted func(uint64) bool) (t Checksum, err error) {
	buffer := make([]uint64, batchRows)
	add := func(hash uint64, set []indexfile.Group) {
		for ids := range indexfile.Batches(set, buffer) {
			for _, id := range ids {
				if wanted(id) {
					t.add(hash, id)
				}
			}
		}
	}
	add(nullListHash, b.nulls)
	err = b.eachKeyBatch(func(start int64, a arrow.Array) error {
		hashes, err := hashValues(a)
		if err != nil {
			return err
		}
		next, err := b.readBitmaps(rowid.Offsets(start, a.Len()))
		for i := 0; i < a.Len() && err == nil; i++ {
			var set []indexfile.Group
			set, err = next(ctx)
			add(hashes[i], set)
		}
		return err
	})
	return t, err
}
