package cast

import (
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/fault"
)

var (
	p        = arrow.PrimitiveTypes
	str, bin = arrow.BinaryTypes.String, arrow.BinaryTypes.Binary
	boolean  = arrow.FixedWidthTypes.Boolean
)

func stamp(unit arrow.TimeUnit, zone string) arrow.DataType {
	return &arrow.TimestampType{Unit: unit, TimeZone: zone}
}

func object(name string, t arrow.DataType, more ...arrow.Field) arrow.DataType {
	return arrow.StructOf(append(more, arrow.Field{Name: name, Type: t, Nullable: true})...)
}

// build parses JSON values into an array that is a slice, with an offset.
func build(t *testing.T, typ arrow.DataType, values string) arrow.Array {
	t.Helper()
	b := text.NewBuilder(arrow.ListOf(typ), text.Style{})
	if err := errors.Join(b.Append([]byte("["+values+"]")), b.Append([]byte("["+values+"]"))); err != nil {
		t.Fatal(err)
	}
	items := b.Finish().(*array.List).ListValues()
	return array.NewSlice(items, int64(items.Len()/2), int64(items.Len()))
}

func show(values arrow.Array) string {
	var shown []string
	for i := range values.Len() {
		shown = append(shown, string(text.FormatJSON(values)(nil, i)))
	}
	return strings.Join(shown, ",")
}

func describe(err error) string {
	if e := asError(err); e != nil {
		return fmt.Sprintf("row %d: %v", e.Row, e)
	}
	return fmt.Sprint(err)
}

func TestTo(t *testing.T) {
	fixed := func(n int) arrow.DataType { return &arrow.FixedSizeBinaryType{ByteWidth: n} }
	for _, c := range []struct {
		from, to     arrow.DataType
		values, want string
	}{
		{str, p.Int64, `"01","010",null`, "1,10,null"},
		{str, p.Int64, `"1",""`, `row 1: value "" is not a number`},
		{p.Float64, p.Float32, "0.1,NaN", `0.1,"NaN"`},
		{p.Float64, p.Float32, "1e300", "row 0: value 1e+300 is out of range as float32"},
		{p.Float64, p.Int64, "NaN", "row 0: value NaN is out of range as int64"},
		{p.Float32, &arrow.Decimal32Type{Precision: 3, Scale: 2}, "0.1", "0.10"},
		{p.Int64, p.Float64, "9007199254740993", "row 0: value 9007199254740993 would lose digits as float64"},
		{p.Int64, &arrow.Decimal128Type{Precision: 38, Scale: -2}, "1200", "1200"},
		{p.Int8, boolean, "0,1,null", "false,true,null"},
		{p.Int8, boolean, "-1", "row 0: value -1 is neither 0 nor 1, so it is no boolean"},
		{boolean, p.Float64, "true,null", "1.0,null"},
		{p.Int64, stamp(arrow.Second, ""), "1", "int64 cannot become timestamp[s]: a bare number has no unit or epoch"},
		{p.Date32, stamp(arrow.Nanosecond, "UTC"), `"1969-12-31"`, `"1969-12-31T00:00:00Z"`},
		{p.Date32, stamp(arrow.Nanosecond, ""), `"9999-12-31"`, "row 0: value 9999-12-31 is out of range as timestamp[ns]"},
		{stamp(arrow.Second, ""), p.Date64, `"2020-01-01"`, `"2020-01-01"`},
		{stamp(arrow.Millisecond, ""), p.Date64, `"2020-01-01 01:00"`, "row 0: value 2020-01-01T01:00:00 would lose its time of day as date64"},
		{arrow.FixedWidthTypes.Time64ns, arrow.FixedWidthTypes.Time32s, `"01:02:03"`, `"01:02:03"`},
		{arrow.FixedWidthTypes.Duration_ms, arrow.FixedWidthTypes.Duration_s, `"-1500ms"`, "row 0: value -1500ms would lose digits as duration[s]"},
		{bin, arrow.BinaryTypes.LargeString, `"é",null`, `"é",null`},
		{bin, str, `"\\xc3","\\xa9"`, `row 0: value \xc3 is not valid UTF-8`},
		{fixed(2), str, `"ab",null`, `"ab",null`},
		{str, fixed(2), `null,"abc"`, `row 1: value "abc" has 3 bytes, not 2`},
		{arrow.Null, arrow.FixedSizeListOf(2, str), "null", "null"},
		{arrow.ListOf(p.Float64), arrow.FixedSizeListOf(2, p.Float32), "null,[1,2],null", "null,[1.0,2.0],null"},
		{arrow.ListOf(p.Int8), arrow.FixedSizeListOf(2, p.Int8), "[1,2],[3]", "row 1: value [3] has 1 items, not 2"},
		{arrow.FixedSizeListOf(1, str), arrow.LargeListOf(p.Int8), `null,["1"]`, "null,[1]"},
		{arrow.ListOf(object("x", p.Int64)), arrow.ListOf(object("X", p.Int8)), `[],[{"x":1},{"x":300}]`, "row 1: value 300 at [1].X is out of range as int8"},
		{object("x", str), object("x", p.Int8, arrow.Field{Name: "y", Type: str}), `null,{"x":"1"}`, `null,{"y":null,"x":1}`},
		{object("x", str), object("y", str), "null", `child "x" has no place in the target struct`},
		{arrow.MapOf(str, p.Int8), arrow.MapOf(p.Int8, str), `{"1":2},null`, `{"1":"2"},null`},
		{str, arrow.ListOf(p.Int8), `"[1, 2]"`, "[1,2]"},
		{arrow.ListOf(p.Int8), str, "[1,null]", `"[1,null]"`},
	} {
		out, err := To(build(t, c.from, c.values), c.to)
		got := describe(err)
		if err == nil {
			got, err = show(out), array.ValidateFull(out)
		}
		if got != c.want || (err != nil && !errors.Is(err, fault.ErrInput)) || (out != nil && !arrow.TypeEqual(out.DataType(), c.to)) {
			t.Errorf("%s from %v to %v: got %s (%v), want %s", c.values, c.from, c.to, got, err, c.want)
		}
	}
}

// Between all numeric types, a whole number arrives exactly if the target holds
// it, and otherwise fails or, if it is no integer type, rounds to a float.
func TestWholeNumbersAtEveryEdge(t *testing.T) {
	types := []arrow.DataType{
		p.Int8, p.Int16, p.Int32, p.Int64, p.Uint8, p.Uint16, p.Uint32, p.Uint64, arrow.FixedWidthTypes.Float16, p.Float32, p.Float64,
		&arrow.Decimal32Type{Precision: 9, Scale: 2}, &arrow.Decimal256Type{Precision: 40},
	}
	holding := func(typ arrow.DataType, n *big.Int) arrow.Array {
		b := text.NewBuilder(typ, text.Style{})
		mantissa := map[arrow.Type]int{arrow.FLOAT16: 11, arrow.FLOAT32: 24, arrow.FLOAT64: 53}[typ.ID()]
		if b.Append([]byte(n.String())) != nil || (mantissa > 0 && n.BitLen()-int(n.TrailingZeroBits()) > mantissa) {
			return nil
		}
		return b.Finish()
	}
	for _, power := range []uint{0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64} {
		for variant := range int64(6) {
			n := new(big.Int).Lsh(big.NewInt(variant%2*2-1), power)
			n.Add(n, big.NewInt(variant/2-1))
			for _, from := range types {
				for i := 0; i < len(types) && holding(from, n) != nil; i++ {
					got, err := To(holding(from, n), types[i])
					want, mayRound := holding(types[i], n), class.Of(types[i]) == class.Float && class.Of(from) != class.Integer
					if (want != nil && (err != nil || !array.Equal(got, want))) || (want == nil && err == nil && !mayRound) {
						t.Errorf("%v from %v to %v: got %v, %v", n, from, types[i], got, err)
					}
				}
			}
		}
	}
}

func TestCheckNulls(t *testing.T) {
	required := arrow.Field{Name: "x", Type: p.Int8}
	field := arrow.Field{Name: "c", Type: arrow.ListOf(arrow.StructOf(required)), Nullable: true}
	if err := CheckNulls(build(t, field.Type, `null,[null,{"x":1}]`), field); err != nil {
		t.Error(err)
	}
	want := "row 1: value NULL at [1].x is not allowed in a NOT NULL column"
	if got := describe(CheckNulls(build(t, field.Type, `[],[null,{}]`), field)); got != want {
		t.Error(got)
	}
	if e := asError(CheckNulls(build(t, p.Int8, "1,null"), required)); e == nil || e.Row != 1 {
		t.Error(e)
	}
}

func TestRenamingSharesBuffers(t *testing.T) {
	in := build(t, arrow.ListOf(p.Int8), "[1]")
	out, err := To(in, arrow.ListOfField(arrow.Field{Name: "element", Type: p.Int8}))
	if err != nil || out.Data().Children()[0].Buffers()[1] != in.Data().Children()[0].Buffers()[1] {
		t.Fatal("copied", err)
	}
}
