package expr

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/sql"
)

// list makes a list of its arguments in each row.
func list(place sql.Place, args []Expr) (Expr, error) {
	item, err := unify(place, args)
	if err != nil {
		return nil, err
	}
	depth := 1
	for t, ok := item.(arrow.ListLikeType); ok; t, ok = t.Elem().(arrow.ListLikeType) {
		depth++
	}
	if depth > text.MaxDepth {
		return nil, place.Errorf("lists nest deeper than the limit of %d", text.MaxDepth)
	}
	return infallible(arrow.ListOf(item), func(c *call) (arrow.Array, error) {
		if int64(c.n)*int64(len(c.in)) > math.MaxInt32 {
			return nil, column.ErrTooLarge
		}
		chunks := make([]arrow.Array, len(c.in))
		for k, v := range c.in {
			chunks[k] = v.Array
		}
		offsets, picks := make([]int32, c.n+1), make([]column.Pick, 0, c.n*len(c.in))
		for i := range c.n {
			for k, v := range c.in {
				picks = append(picks, column.Pick{Chunk: uint32(k), Row: uint32(i & v.mask)})
			}
			offsets[i+1] = int32(len(picks))
		}
		items, err := gather(item, chunks, picks)
		if err != nil {
			return nil, err
		}
		return column.NewNested(c.typ, c.n, nil, []arrow.ArrayData{items.Data()}, arrow.GetBytes(offsets)), nil
	}, args...), nil
}

func gather(t arrow.DataType, chunks []arrow.Array, picks []column.Pick) (arrow.Array, error) {
	if len(picks) == 0 || t.ID() == arrow.NULL {
		return column.Nulls(t, len(picks)), nil
	}
	return column.NewChunks(t, chunks).Gather(picks)
}

func concatenateLists(place sql.Place, args []Expr, skipNulls bool) (Expr, error) {
	t, err := unify(place, args)
	if err != nil {
		return nil, err
	}
	item := t.(arrow.ListLikeType).Elem()
	return infallible(arrow.ListOf(item), func(c *call) (arrow.Array, error) {
		chunks := make([]arrow.Array, len(c.in))
		for k, v := range c.in {
			chunks[k] = v.Array.(array.ListLike).ListValues()
		}
		if skipNulls {
			c.valid = nil
		}
		var picks []column.Pick
		offsets := make([]int32, c.n+1)
		for i := range c.n {
			for k, v := range c.in {
				if !c.live(i) || v.IsNull(i&v.mask) {
					continue
				}
				from, to := v.Array.(array.ListLike).ValueOffsets(i & v.mask)
				if max(to, int64(len(picks))+to-from) > math.MaxInt32 {
					return nil, column.ErrTooLarge
				}
				for ; from < to; from++ {
					picks = append(picks, column.Pick{Chunk: uint32(k), Row: uint32(from)})
				}
			}
			offsets[i+1] = int32(len(picks))
		}
		items, err := gather(item, chunks, picks)
		if err != nil {
			return nil, err
		}
		return column.NewNested(c.typ, c.n, c.valid, []arrow.ArrayData{items.Data()}, arrow.GetBytes(offsets)), nil
	}, args...), nil
}
