package scalar

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	hashing "github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/lance/internal/analyzer"
)

// keyTypeOf returns the type of the entries' values for a column of a plain type, or nil
// if the kind cannot index such a column.
func (k Kind) keyTypeOf(t arrow.DataType) arrow.DataType {
	switch {
	case k == Trigrams && (t.ID() == arrow.STRING || t.ID() == arrow.LARGE_STRING):
		return arrow.PrimitiveTypes.Uint32
	case k == Labels && (t.ID() == arrow.LIST || t.ID() == arrow.LARGE_LIST):
		return Bitmap.keyTypeOf(t.(arrow.ListLikeType).Elem())
	case (k == BTree || k == Bitmap) && hashing.Supported(t):
		return t
	}
	return nil
}

// Takes says whether the kind can index a column of a plain type.
func (k Kind) Takes(t arrow.DataType) bool { return k.keyTypeOf(t) != nil }

// entryMaker turns rows into the distinct entries that a kind of index has for them. It is for
// one goroutine.
type entryMaker struct {
	kind     Kind
	trigrams *analyzer.Trigrams
	// nullLists gathers the ids of the rows of a label index that are NULL, and so have no entry.
	nullLists []uint64
}

// each passes use the entries of some rows, in batches that last for the call.
func (m *entryMaker) each(values arrow.Array, ids []uint64, use func(values arrow.Array, ids []uint64) error) error {
	switch m.kind {
	case Labels:
		return m.eachOfLists(values.(array.ListLike), ids, use)
	case Trigrams:
		return m.eachOfTexts(values, ids, use)
	default:
		return use(values, ids)
	}
}

func (m *entryMaker) eachOfLists(lists array.ListLike, rowIDs []uint64, use func(arrow.Array, []uint64) error) error {
	if len(rowIDs) == 0 {
		return nil
	}
	first, _ := lists.ValueOffsets(0)
	_, last := lists.ValueOffsets(len(rowIDs) - 1)
	items := array.NewSlice(lists.ListValues(), first, last)
	labels, hasNulls := typeOf(items.DataType()).keysOf(items), items.NullN() > 0
	order := func(a, b uint32) int {
		switch nullA, nullB := hasNulls && items.IsNull(int(a)), hasNulls && items.IsNull(int(b)); {
		case nullA && nullB:
			return 0
		case nullA:
			return -1
		case nullB:
			return 1
		}
		return compare(labels, int(a), labels, int(b))
	}
	same := func(a, b uint32) bool { return order(a, b) == 0 }
	var picked []uint32
	var ids []uint64
	for row, id := range rowIDs {
		start, end := lists.ValueOffsets(row)
		if lists.IsNull(row) {
			m.nullLists = append(m.nullLists, id)
			end = start
		}
		for item := start; item < end; item++ {
			picked = append(picked, uint32(item-first))
		}
		own := picked[len(ids):]
		slices.SortFunc(own, order)
		for range slices.CompactFunc(own, same) {
			ids = append(ids, id)
		}
		picked = picked[:len(ids)]
		if len(ids) == 0 || len(ids) < batchRows && row < len(rowIDs)-1 {
			continue
		}
		values, err := column.Take(items, picked)
		if err == nil {
			err = use(values, ids)
		}
		if err != nil {
			return err
		}
		picked, ids = picked[:0], ids[:0]
	}
	return nil
}

// nullTrigram is the key of a text that is NULL.
const nullTrigram = 0

func (m *entryMaker) eachOfTexts(texts arrow.Array, rowIDs []uint64, use func(arrow.Array, []uint64) error) error {
	if m.trigrams == nil {
		m.trigrams = analyzer.NewTrigrams()
	}
	values, hasNulls := column.ByteValuesOf(texts), texts.NullN() > 0
	var keys []uint32
	var ids []uint64
	for row, id := range rowIDs {
		if hasNulls && texts.IsNull(row) {
			keys = append(keys, nullTrigram)
		} else {
			keys = m.trigrams.Append(keys, values.At(row))
		}
		for len(ids) < len(keys) {
			ids = append(ids, id)
		}
		if len(ids) == 0 || len(ids) < batchRows && row < len(rowIDs)-1 {
			continue
		}
		if err := use(column.FromValues(arrow.PrimitiveTypes.Uint32, keys), ids); err != nil {
			return err
		}
		keys, ids = keys[:0], ids[:0]
	}
	return nil
}
