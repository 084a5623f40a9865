// Package exchange carries data from the tasks of one stage to those of the
// next. Only a Ref passes through the coordinator.
package exchange

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
)

// Exchange stores lists of arrays. It is safe for concurrent use.
type Exchange interface {
	// Put stores columns, of which there is at least one. Nobody may change
	// them afterwards.
	Put(ctx context.Context, columns []arrow.Array) (Ref, error)
	// Get returns what Put stored, in memory that the caller must not change.
	Get(ctx context.Context, ref Ref) ([]arrow.Array, error)
	// Drop says that refs will not be asked for again.
	Drop(refs ...Ref)
	// Close releases everything.
	Close() error
}

// Ref names what one Put stored. The zero Ref names nothing.
type Ref struct {
	Object uint64
	Offset int64
	Bytes  int64
	Rows   int32 // of the first array
	// Resident says that Get is free, in any task, and costs no memory.
	Resident bool
}
