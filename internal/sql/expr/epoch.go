package expr

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

var epochUnits = map[string]arrow.DataType{
	"day": dateType,
	"s":   timestamp(arrow.Second, "UTC"),
	"ms":  timestamp(arrow.Millisecond, "UTC"),
	"us":  timestamp(arrow.Microsecond, "UTC"),
	"ns":  timestamp(arrow.Nanosecond, "UTC"),
}

// fromEpoch reads an integer as a number of units since 1970 began.
func fromEpoch(place sql.Place, count, unit Expr) (Expr, error) {
	var t arrow.DataType
	if c, ok := unit.(*constant); ok && !c.isNull() {
		t = epochUnits[strings.ToLower(string(column.ByteValuesOf(c.value).At(0)))]
	}
	if t == nil {
		return nil, place.Errorf("from_epoch needs a constant unit last: 'day', 's', 'ms', 'us' or 'ns'")
	}
	if isUntyped(count) {
		return nullFrom(t, count), nil
	}
	if isDate(t) {
		count = coerce(place, count, int32Type)
	}
	return infallible(t, func(c *call) (arrow.Array, error) {
		return column.Retype(c.in[0].Data(), t), nil
	}, count), nil
}
