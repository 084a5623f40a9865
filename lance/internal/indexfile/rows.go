package indexfile

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
)

// Rows is a batch of an indexed column, with the id of each row.
type Rows struct {
	Values arrow.Array
	IDs    []uint64
}

// Dropped is the id of an entry that is to be left out.
const Dropped = math.MaxUint64

// Remap replaces, in place, each id with a new one or with Dropped.
type Remap func(ids []uint64)

// KeepIDs is the Remap that changes nothing.
func KeepIDs([]uint64) {}

// EntryHash mixes the hash of an entry's value with its id. The sum of these is a checksum of
// entries that does not depend on their order.
func EntryHash(value, id uint64) uint64 {
	x := value + (id+1)*0x9E3779B97F4A7C15
	x = (x ^ x>>32) * 0xD6E8FEB86659FD93
	x = (x ^ x>>32) * 0xD6E8FEB86659FD93
	return x ^ x>>32
}
