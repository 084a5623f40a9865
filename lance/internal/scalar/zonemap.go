package scalar

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
)

const negativeNaNsColumn = "negative_nan_count"

// extremes is the summarizer of a zone map. A summary is the least and the greatest value that
// is no NaN, and the counts of NULLs and NaNs. In version 0 the greatest is NaN if any value is.
// Version 1 instead counts the NaNs that have a sign, which sort below all numbers.
type extremes struct {
	typ        keyType
	signedNaNs bool
	// A key outside these words is a NaN.
	leastNumber, greatestNumber uint64
	nan                         *keys

	batch                     keys
	least, greatest           keys // each has one key, or none yet
	nulls, nans, negativeNaNs uint32
}

// specialFloats has -Inf, +Inf and NaN, by the width of a float.
var specialFloats = map[int][]byte{
	2: arrow.GetBytes([]uint16{0xFC00, 0x7C00, 0x7E00}),
	4: arrow.GetBytes([]uint32{0xFF80 << 16, 0x7F80 << 16, 0x7FC0 << 16}),
	8: arrow.GetBytes([]uint64{0xFFF0 << 48, 0x7FF0 << 48, 0x7FF8 << 48}),
}

func newExtremes(t keyType, signedNaNs bool) *extremes {
	e := &extremes{typ: t, signedNaNs: signedNaNs, greatestNumber: math.MaxUint64}
	if arrow.IsFloating(t.ID()) {
		special := t.keysOf(column.New(t.DataType, 3, nil, specialFloats[t.width]))
		e.leastNumber, e.greatestNumber, e.nan = special.words[0], special.words[1], new(special.slice(2, 3))
	}
	e.reset()
	return e
}

func (e *extremes) reset() {
	e.least.reset(e.typ.wide)
	e.greatest.reset(e.typ.wide)
	e.nulls, e.nans, e.negativeNaNs = 0, 0, 0
}

func (e *extremes) fields() []arrow.Field {
	fields := []arrow.Field{
		{Name: "min", Type: e.typ.DataType, Nullable: true}, {Name: "max", Type: e.typ.DataType, Nullable: true},
		{Name: "null_count", Type: arrow.PrimitiveTypes.Uint32}, {Name: "nan_count", Type: arrow.PrimitiveTypes.Uint32},
	}
	if e.signedNaNs {
		fields = append(fields, arrow.Field{Name: negativeNaNsColumn, Type: arrow.PrimitiveTypes.Uint32})
	}
	return fields
}

func (e *extremes) add(values arrow.Array) {
	e.nulls += uint32(values.NullN())
	if e.typ.ID() == arrow.FIXED_SIZE_BINARY { // Lance keeps no bounds for these, and so never skips a zone by them
		return
	}
	k := &e.batch
	k.reset(e.typ.wide)
	e.typ.add(k, values)
	valid := column.Validity(values)
	least, greatest := -1, -1
	for i, word := range k.words {
		switch {
		case valid != nil && valid[i/8]>>(i%8)&1 == 0:
		case word < e.leastNumber:
			e.nans++
			e.negativeNaNs++
		case word > e.greatestNumber:
			e.nans++
		case least < 0:
			least, greatest = i, i
		case word <= k.words[least] && compare(k, i, k, least) < 0:
			least = i
		case word >= k.words[greatest] && compare(k, i, k, greatest) > 0:
			greatest = i
		}
	}
	if least < 0 {
		return
	}
	if e.least.len() == 0 || compare(k, least, &e.least, 0) < 0 {
		e.least.reset(e.typ.wide)
		e.least.add(k, least, least+1)
	}
	if e.greatest.len() == 0 || compare(k, greatest, &e.greatest, 0) > 0 {
		e.greatest.reset(e.typ.wide)
		e.greatest.add(k, greatest, greatest+1)
	}
}

func (e *extremes) finish() []arrow.Array {
	defer e.reset()
	value := func(k *keys) arrow.Array {
		if k.len() == 0 {
			return column.Nulls(e.typ.DataType, 1)
		}
		return e.typ.array(k)
	}
	count := func(n uint32) arrow.Array { return column.FromValues(arrow.PrimitiveTypes.Uint32, []uint32{n}) }
	summary := []arrow.Array{value(&e.least), value(&e.greatest), count(e.nulls), count(e.nans)}
	if e.signedNaNs {
		return append(summary, count(e.negativeNaNs))
	}
	if e.nans > 0 {
		summary[1] = value(e.nan)
	}
	return summary
}

func (e *extremes) admits(summary []arrow.Array, values arrow.Array) bool {
	defer e.reset()
	e.add(values)
	for i, found := range []uint32{e.nulls, e.nans, e.negativeNaNs}[:len(summary)-2] {
		if found > column.ValuesOf[uint32](summary[2+i])[0] {
			return false
		}
	}
	// Lance searches a zone that lacks a bound, as early releases left those of decimals.
	if e.least.len() == 0 || summary[0].IsNull(0) || summary[1].IsNull(0) {
		return true
	}
	return compare(e.typ.keysOf(summary[0]), 0, &e.least, 0) <= 0 && compare(e.typ.keysOf(summary[1]), 0, &e.greatest, 0) >= 0
}
