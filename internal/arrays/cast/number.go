package cast

import (
	"math"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
)

type number interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

func convertNumbers(values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	from := values.DataType()
	switch {
	case from.ID() == arrow.BOOL:
		digits := column.Flags(values.(*array.Boolean))
		return convert(assemble(values, arrow.PrimitiveTypes.Uint8, nil, digits), to)
	case to.ID() == arrow.BOOL:
		return toBool(values)
	case class.Of(to) == class.Decimal && class.Of(from) == class.Float:
		return throughText(values, exactWhenWhole(values), to)
	case class.Of(from) == class.Decimal || class.Of(to) == class.Decimal:
		return throughText(values, text.Format(values), to)
	}
	if convert, ok := numberConverters[from.ID()]; ok {
		return convert(values, to)
	}
	widened := make([]float32, values.Len())
	for i, half := range column.ValuesOf[uint16](values) {
		widened[i] = float32(text.FromHalf(half))
	}
	return fromNumbers(values, widened, to)
}

// numberConverters lacks half floats, for which Go has no type.
var numberConverters = map[arrow.Type]func(values arrow.Array, to arrow.DataType) (arrow.Array, error){
	arrow.INT8:    fromStored[int8],
	arrow.INT16:   fromStored[int16],
	arrow.INT32:   fromStored[int32],
	arrow.INT64:   fromStored[int64],
	arrow.UINT8:   fromStored[uint8],
	arrow.UINT16:  fromStored[uint16],
	arrow.UINT32:  fromStored[uint32],
	arrow.UINT64:  fromStored[uint64],
	arrow.FLOAT32: fromStored[float32],
	arrow.FLOAT64: fromStored[float64],
}

func fromStored[F number](values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	return fromNumbers(values, column.ValuesOf[F](values), to)
}

// exactWhenWhole spells a float by its shortest digits, so that 0.1 is 0.1, but
// a whole one by all its digits, as a cast to an integer would give it.
func exactWhenWhole(values arrow.Array) text.Formatter {
	shortest := text.Format(values)
	widened, _ := convert(values, arrow.PrimitiveTypes.Float64) // widening cannot fail
	floats := column.ValuesOf[float64](widened)
	return func(dst []byte, i int) []byte {
		if f := floats[i]; f == math.Trunc(f) && math.Abs(f) <= 1<<64 {
			return strconv.AppendFloat(dst, f, 'f', 0, 64)
		}
		return shortest(dst, i)
	}
}

func fromNumbers[F number](values arrow.Array, in []F, to arrow.DataType) (arrow.Array, error) {
	rounds := class.Of(values.DataType()) == class.Float
	switch to.ID() {
	case arrow.INT8:
		return toIntegers[F, int8](values, in, to, math.MinInt8, 1<<7)
	case arrow.INT16:
		return toIntegers[F, int16](values, in, to, math.MinInt16, 1<<15)
	case arrow.INT32:
		return toIntegers[F, int32](values, in, to, math.MinInt32, 1<<31)
	case arrow.INT64:
		return toIntegers[F, int64](values, in, to, math.MinInt64, 1<<63)
	case arrow.UINT8:
		return toIntegers[F, uint8](values, in, to, 0, 1<<8)
	case arrow.UINT16:
		return toIntegers[F, uint16](values, in, to, 0, 1<<16)
	case arrow.UINT32:
		return toIntegers[F, uint32](values, in, to, 0, 1<<32)
	case arrow.UINT64:
		return toIntegers[F, uint64](values, in, to, 0, 1<<64)
	case arrow.FLOAT32:
		return toFloats[F, float32](values, in, to, rounds)
	case arrow.FLOAT64:
		return toFloats[F, float64](values, in, to, rounds)
	}
	out := make([]uint16, len(in))
	for i, v := range in {
		out[i] = text.ToHalf(float64(v))
		if back := text.FromHalf(out[i]); back != float64(v) && values.IsValid(i) {
			if math.IsInf(back, 0) {
				return nil, misfit(values, i, text.ErrRange, to)
			}
			if !rounds {
				return nil, misfit(values, i, text.ErrDigit, to)
			}
		}
	}
	return assemble(values, to, nil, arrow.GetBytes(out)), nil
}

func misfit(values arrow.Array, row int, reason error, to arrow.DataType) error {
	return refuse(values, row, text.Explain(reason, to))
}

// toIntegers converts to a type that holds lowest up to but excluding beyond.
func toIntegers[F, T number](values arrow.Array, in []F, to arrow.DataType, lowest, beyond float64) (arrow.Array, error) {
	out, floats := make([]T, len(in)), class.Of(values.DataType()) == class.Float
	for i, v := range in {
		out[i] = T(v)
		// What T(v) gives for a float outside of T depends on the processor.
		outside := floats && !(float64(v) >= lowest && float64(v) < beyond)
		if (outside || F(out[i]) != v || (out[i] < 0) != (v < 0)) && values.IsValid(i) {
			if floats && !outside {
				return nil, misfit(values, i, text.ErrDigit, to)
			}
			return nil, misfit(values, i, text.ErrRange, to)
		}
	}
	return assemble(values, to, nil, arrow.GetBytes(out)), nil
}

func toFloats[F number, T float32 | float64](values arrow.Array, in []F, to arrow.DataType, rounds bool) (arrow.Array, error) {
	out := make([]T, len(in))
	if rounds {
		for i, v := range in {
			out[i] = T(v)
			if math.IsInf(float64(out[i]), 0) && !math.IsInf(float64(v), 0) && values.IsValid(i) {
				return nil, misfit(values, i, text.ErrRange, to)
			}
		}
		return assemble(values, to, nil, arrow.GetBytes(out)), nil
	}
	for i, v := range in {
		out[i] = T(v)
		magnitude := uint64(v)
		if v < 0 {
			magnitude = -magnitude
		}
		if back := math.Abs(float64(out[i])); (back >= 1<<64 || uint64(back) != magnitude) && values.IsValid(i) {
			return nil, misfit(values, i, text.ErrDigit, to)
		}
	}
	return assemble(values, to, nil, arrow.GetBytes(out)), nil
}

func toBool(values arrow.Array) (arrow.Array, error) {
	const reason = "is neither 0 nor 1, so it is no boolean"
	small, err := convert(values, arrow.PrimitiveTypes.Uint8)
	if refused := asError(err); refused != nil {
		refused.Reason = reason
	}
	if err != nil {
		return nil, err
	}
	packed := make([]byte, (values.Len()+7)/8)
	for i, v := range column.ValuesOf[uint8](small) {
		if v > 1 && values.IsValid(i) {
			return nil, refuse(values, i, reason)
		}
		bitutil.SetBitTo(packed, i, v == 1)
	}
	return assemble(values, arrow.FixedWidthTypes.Boolean, nil, packed), nil
}
