package expr

import (
	"bytes"
	"cmp"
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
)

// An order compares row i of one array with row k of another. It is for one goroutine.
type order func(i, k int) int

// canCompare says whether orderOf takes arrays of these types.
func canCompare(a, b arrow.DataType) bool {
	switch x, y := class.Of(a), class.Of(b); {
	case x == class.Null || y == class.Null:
		return true
	case !x.ComparesWith(y):
		return false
	case a.ID() == arrow.MAP && b.ID() == arrow.MAP:
		mapA, mapB := a.(*arrow.MapType), b.(*arrow.MapType)
		return canCompare(mapA.KeyType(), mapB.KeyType()) && canCompare(mapA.ItemType(), mapB.ItemType())
	case x == class.List:
		return canCompare(a.(arrow.ListLikeType).Elem(), b.(arrow.ListLikeType).Elem())
	case x == class.Struct:
		structA, structB := a.(*arrow.StructType), b.(*arrow.StructType)
		pairs := pairChildren(structA, structB)
		for _, p := range pairs {
			if p[0] >= 0 && p[1] >= 0 && !canCompare(structA.Field(p[0]).Type, structB.Field(p[1]).Type) {
				return false
			}
		}
		return pairs != nil || structA.NumFields()+structB.NumFields() == 0
	default:
		return x != class.Other || a.ID() == b.ID() && column.Width(a) > 0
	}
}

// orderOf compares rows that are not NULL. Only a decimal beside a float is rounded.
func orderOf(a, b arrow.Array) order {
	switch x, y := class.Of(a.DataType()), class.Of(b.DataType()); {
	case x > y:
		reverse := orderOf(b, a)
		return func(i, k int) int { return -reverse(k, i) }
	case x == class.Boolean:
		xs, ys := a.(*array.Boolean), b.(*array.Boolean)
		return func(i, k int) int { return rank(xs.Value(i)) - rank(ys.Value(k)) }
	case y == class.Integer:
		return orderIntegers(a, b)
	case y == class.Decimal:
		return orderDecimals(a, b)
	case y == class.Float && x == class.Integer:
		return orderIntegerFloat(a, b)
	case y == class.Float:
		xs, ys := floatsOf(a, b.DataType()), floatsOf(b, b.DataType())
		return func(i, k int) int { return compareFloats(xs(i), ys(k)) }
	case y.IsTemporal():
		return orderTicks(a, b)
	case y == class.Interval:
		xs, ys := spansOf(a), spansOf(b)
		return func(i, k int) int { return xs(i).compare(ys(k)) }
	case y == class.List:
		return orderLists(a.(array.ListLike), b.(array.ListLike))
	case y == class.Struct:
		pairs := pairChildren(a.DataType().(*arrow.StructType), b.DataType().(*arrow.StructType))
		return orderChildren(a.(*array.Struct), b.(*array.Struct), pairs)
	}
	xs, ys := column.ByteValuesOf(a), column.ByteValuesOf(b)
	return func(i, k int) int { return bytes.Compare(xs.At(i), ys.At(k)) }
}

func rank(v bool) int {
	if v {
		return 1
	}
	return 0
}

// compareFloats puts NaN last, where cmp.Compare puts it first.
func compareFloats(x, y float64) int { return cmp.Compare(-y, -x) }

func orderIntegers(a, b arrow.Array) order {
	xs, ys := integersOf(a), integersOf(b)
	signedA, signedB := a.DataType().ID() != arrow.UINT64, b.DataType().ID() != arrow.UINT64
	return func(i, k int) int {
		x, y := xs(i), ys(k)
		if sign := rank(signedB && y < 0) - rank(signedA && x < 0); sign != 0 {
			return sign
		}
		return cmp.Compare(uint64(x), uint64(y))
	}
}

func orderIntegerFloat(a, b arrow.Array) order {
	wholes, xs, ys := integersOf(a), floatsOf(a, float64Type), floatsOf(b, float64Type)
	unsigned := a.DataType().ID() == arrow.UINT64
	return func(i, k int) int {
		// Rounding keeps the order, so only a tie needs a second look.
		switch x, y := xs(i), ys(k); {
		case x != y:
			return compareFloats(x, y)
		case y >= math.MaxUint64 || y >= math.MaxInt64 && !unsigned:
			return -1
		case unsigned:
			return cmp.Compare(uint64(wholes(i)), uint64(y))
		default:
			return cmp.Compare(wholes(i), int64(y))
		}
	}
}

func orderDecimals(a, b arrow.Array) order {
	scale := max(scaleOf(a.DataType()), scaleOf(b.DataType()))
	xs, ys := exactNumbersOf(a, scale), exactNumbersOf(b, scale)
	var x, y big.Int
	return func(i, k int) int { return xs.load(&x, i).Cmp(ys.load(&y, k)) }
}

func orderTicks(a, b arrow.Array) order {
	coarse, fine := column.Tick(a.DataType()), column.Tick(b.DataType())
	if coarse < fine {
		reverse := orderTicks(b, a)
		return func(i, k int) int { return -reverse(k, i) }
	}
	xs, ys, ratio := integersOf(a), integersOf(b), coarse/fine
	return func(i, k int) int {
		whole, rest := text.FloorDiv(ys(k), ratio)
		return cmp.Or(cmp.Compare(xs(i), whole), -rank(rest > 0))
	}
}

// orderWithNulls is for the children of a nested value, where NULL equals NULL
// and comes last. A nil array is a child that its struct lacks.
func orderWithNulls(a, b arrow.Array) order {
	blank := func(a arrow.Array) bool { return a == nil || a.NullN() == a.Len() }
	blankA, blankB := blank(a), blank(b)
	if blankA || blankB {
		return func(i, k int) int { return rank(blankA || a.IsNull(i)) - rank(blankB || b.IsNull(k)) }
	}
	values := orderOf(a, b)
	if a.NullN()+b.NullN() == 0 {
		return values
	}
	return func(i, k int) int {
		if x, y := a.IsNull(i), b.IsNull(k); x || y {
			return rank(x) - rank(y)
		}
		return values(i, k)
	}
}

func orderChildren(a, b *array.Struct, pairs [][2]int) order {
	child := func(parent *array.Struct, i int) arrow.Array {
		if i < 0 {
			return nil
		}
		return parent.Field(i)
	}
	children := make([]order, len(pairs))
	for c, p := range pairs {
		children[c] = orderWithNulls(child(a, p[0]), child(b, p[1]))
	}
	return func(i, k int) int {
		for _, next := range children {
			if sign := next(i, k); sign != 0 {
				return sign
			}
		}
		return 0
	}
}

func orderLists(a, b array.ListLike) order {
	xs, ys := a.ListValues(), b.ListValues()
	var items order
	if a.DataType().ID() == arrow.MAP && b.DataType().ID() == arrow.MAP {
		items = orderChildren(xs.(*array.Struct), ys.(*array.Struct), [][2]int{{0, 0}, {1, 1}})
	} else {
		items = orderWithNulls(xs, ys)
	}
	// Lists that are the same byte for byte, such as unchanged vectors, need no comparison
	// of their items.
	var width int64
	var rawA, rawB []byte
	if column.Width(xs.DataType()) > 0 && arrow.TypeEqual(xs.DataType(), ys.DataType()) && xs.NullN()+ys.NullN() == 0 {
		width, rawA, rawB = int64(column.Width(xs.DataType())), column.Values(xs.Data()), column.Values(ys.Data())
	}
	return func(i, k int) int {
		x, endA := a.ValueOffsets(i)
		y, endB := b.ValueOffsets(k)
		if width > 0 && bytes.Equal(rawA[x*width:endA*width], rawB[y*width:endB*width]) {
			return 0
		}
		for ; x < endA && y < endB; x, y = x+1, y+1 {
			if sign := items(int(x), int(y)); sign != 0 {
				return sign
			}
		}
		return cmp.Compare(endA-x, endB-y)
	}
}
