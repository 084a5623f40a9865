package index

import (
	"context"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/scalar"
)

// keyKind is a scalarKind whose entries are the column's own values, so that it can look them up.
type keyKind struct{ scalarKind }

var _ keyFinder = keyKind{}

// The costs of the parts of a lookup. The unit is the time in which a scan gets through
// one key. Those of a BTREE are right within a factor of two for integers and for
// strings.
const (
	costOfOpening   = 20_000
	rowsPerOpening  = 128   // reading the list of pages costs 1 for so many entries
	costOfLoneProbe = 1_500 // a value that needs a read of its own
	costOfProbe     = 30    // sorting a value, and fetching and sorting its hit
	costOfEntry     = 1     // in a page that is read whole
	costOfBitmapKey = 8
	// bitmapKeyBytes is about the least that a key takes in a bitmap index.
	bitmapKeyBytes = 16
)

func (k keyKind) lookupCost(c Segment, values int64) int64 {
	cost := costOfOpening + values*costOfProbe
	if k.format == scalar.BTree {
		return cost + c.rows/rowsPerOpening + min(values*costOfLoneProbe, c.rows*costOfEntry)
	}
	distinct := c.rows
	if len(c.Files) == 1 {
		distinct = min(distinct, int64(c.Files[0].SizeBytes/bitmapKeyBytes))
	}
	return cost + distinct*costOfBitmapKey + min(values, distinct)*costOfLoneProbe/10
}

func (k keyKind) lookup(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata, q table.Query, visit func(ids []uint64) error) error {
	opened, done, err := k.openScalar(ctx, s, segment)
	if err != nil {
		return err
	}
	defer done()
	return opened.Lookup(ctx, q, visit)
}
