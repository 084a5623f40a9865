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
