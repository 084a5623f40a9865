package row

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/paimon/internal/schema"
)

// Sentinel returns a value that every reader can decode, and that hardly any table has
// as a partition. It avoids the ends of a type's range, which people use to mean
// "unknown". For a type that has no such value it is NULL.
func Sentinel(t *schema.Type) Value {
	const day = -100_000 // in the year 1696, which a timestamp of nanoseconds holds
	switch t.Arrow.ID() {
	case arrow.STRING, arrow.BINARY:
		return Value{Bytes: []byte("__graft__")}
	case arrow.INT8:
		return Value{Int: math.MinInt8 + 3}
	case arrow.INT16:
		return Value{Int: math.MinInt16 + 3}
	case arrow.INT32, arrow.INT64:
		return Value{Int: math.MinInt32 + 3}
	case arrow.DATE32:
		return Value{Int: day}
	case arrow.TIMESTAMP:
		return Value{Int: day * 86_400_000}
	}
	return Value{Null: true}
}
