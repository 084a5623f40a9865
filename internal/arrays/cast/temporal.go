package cast

import (
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
)

const day = int64(24 * time.Hour)

func convertTicks(values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	switch from, width := column.Width(values.DataType()), column.Width(to); {
	case from == 4 && width == 4:
		return rescale[int32, int32](values, to)
	case from == 4:
		return rescale[int32, int64](values, to)
	case width == 4:
		return rescale[int64, int32](values, to)
	}
	return rescale[int64, int64](values, to)
}

func rescale[F, T int32 | int64](values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	have, want := column.Tick(values.DataType()), column.Tick(to)
	up, down := max(have/want, 1), max(want/have, 1)
	grain, inexact := down, text.ErrDigit
	if to.ID() == arrow.DATE32 || to.ID() == arrow.DATE64 {
		grain, inexact = day/have, text.ErrClock
	}
	lowest, highest := int64(-1<<63)/up, int64(1<<63-1)/up
	out := make([]T, values.Len())
	for i, narrow := range column.ValuesOf[F](values) {
		v := int64(narrow)
		if grain > 1 && v%grain != 0 && values.IsValid(i) {
			return nil, misfit(values, i, inexact, to)
		}
		if down > 1 {
			v /= down
		}
		out[i] = T(v * up)
		if (v < lowest || v > highest || int64(out[i]) != v*up) && values.IsValid(i) {
			return nil, misfit(values, i, text.ErrRange, to)
		}
	}
	return assemble(values, to, nil, arrow.GetBytes(out)), nil
}
