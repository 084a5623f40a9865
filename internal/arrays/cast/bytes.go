package cast

import (
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
)

func convertBytes(values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	switch d := values.Data(); {
	case d.DataType().ID() == arrow.FIXED_SIZE_BINARY:
		return fromBytes(values, strided(d.Len(), 0, column.Width(d.DataType())), column.Values(d), to)
	case column.IsLarge(d.DataType()):
		return fromBytes(values, column.Offsets[int64](d), column.Bytes(d), to)
	default:
		return fromBytes(values, column.Offsets[int32](d), column.Bytes(d), to)
	}
}

// strided returns the offsets of n values that all have one size, starting with value
// number first.
func strided(n, first, size int) []int64 {
	offsets := make([]int64, n+1)
	for i := range offsets {
		offsets[i] = int64(first+i) * int64(size)
	}
	return offsets
}

func fromBytes[O int32 | int64](values arrow.Array, offsets []O, data []byte, to arrow.DataType) (arrow.Array, error) {
	if to.ID() == arrow.FIXED_SIZE_BINARY {
		return toFixed(values, offsets, data, to)
	}
	if class.Of(to) == class.Text && class.Of(values.DataType()) != class.Text && !allUTF8(offsets, data) {
		for i := range values.Len() {
			if values.IsValid(i) && !utf8.Valid(data[offsets[i]:offsets[i+1]]) {
				return nil, refuse(values, i, text.ErrUTF8.Error())
			}
		}
	}
	rebased, err := offsetsFor(offsets, to)
	if err != nil {
		return nil, err
	}
	return assemble(values, to, nil, rebased, data[offsets[0]:offsets[len(offsets)-1]]), nil
}

// allUTF8 checks all values at once: valid text, cut only between characters.
func allUTF8[O int32 | int64](offsets []O, data []byte) bool {
	end := offsets[len(offsets)-1]
	for _, at := range offsets {
		if at < end && !utf8.RuneStart(data[at]) {
			return false
		}
	}
	return utf8.Valid(data[offsets[0]:end])
}

// offsetsFor returns offsets in the width that to has, counted from 0.
func offsetsFor[O int32 | int64](offsets []O, to arrow.DataType) ([]byte, error) {
	switch {
	case column.IsLarge(to):
		return rebase[O, int64](offsets), nil
	case int64(offsets[len(offsets)-1]-offsets[0]) > math.MaxInt32:
		return nil, column.ErrTooLarge
	}
	return rebase[O, int32](offsets), nil
}

func rebase[O, T int32 | int64](offsets []O) []byte {
	if same, ok := any(offsets).([]T); ok && offsets[0] == 0 {
		return arrow.GetBytes(same)
	}
	out := make([]T, len(offsets))
	for i, at := range offsets {
		out[i] = T(at - offsets[0])
	}
	return arrow.GetBytes(out)
}

func toFixed[O int32 | int64](values arrow.Array, offsets []O, data []byte, to arrow.DataType) (arrow.Array, error) {
	width, isText := column.Width(to), class.Of(values.DataType()) == class.Text
	out := make([]byte, values.Len()*width)
	for i := range values.Len() {
		v, slot := data[offsets[i]:offsets[i+1]], out[i*width:(i+1)*width]
		switch {
		case values.IsNull(i):
		case len(v) == width:
			copy(slot, v)
		case isText && width == 16 && len(v) == 36:
			if _, err := text.AppendUUID(slot[:0], v); err != nil {
				return nil, refuse(values, i, err.Error())
			}
		default:
			return nil, refuse(values, i, fmt.Sprintf("has %d bytes, not %d", len(v), width))
		}
	}
	return assemble(values, to, nil, out), nil
}
