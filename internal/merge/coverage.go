package merge

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/table"
)

// A row that moves leaves every index, and a fragment whose column is replaced leaves the
// indexes on that column. Each query then scans those rows, until they are indexed again.

const (
	// indexingFactor is how much more it costs to index a value than to write it. An entry
	// counts as its value and entryBytes.
	indexingFactor = 16
	entryBytes     = 16
	// fillBatches is the most batches of a backfill that is kept in place at any cost. Each
	// batch writes the columns again, so this bounds the waste.
	fillBatches = 50
)

// uncovering is the coverage that one write mode would lose.
type uncovering struct {
	indexes []string
	rows    int64 // of the index that loses most
	cost    int64 // in the bytes of estimateCosts
}

func (u *uncovering) add(index string, rows, valueBytes int64) {
	if rows > 0 {
		u.indexes = append(u.indexes, index)
		u.rows = max(u.rows, rows)
		u.cost += rows * indexingFactor * (valueBytes + entryBytes)
	}
}

// describe continues a sentence about the mode's bytes.
func (u uncovering) describe() string {
	if u.rows == 0 {
		return ""
	}
	rows := fmt.Sprint(u.rows, " rows")
	if u.rows == 1 {
		rows = "1 row"
	}
	return fmt.Sprintf(" and take %s out of %s (which counts as %s)", rows, strings.Join(u.indexes, " and "), size.Format(u.cost))
}

// coverageLosses compares the two modes.
type coverageLosses struct {
	moving, replacing uncovering
	// filling says that only moving loses any, and that the merge is a large batch of a
	// backfill. Moving may be cheaper for one batch, but all of them would move every row.
	filling bool
}

func (c *coordinator) lostCoverage(ctx context.Context, a *attempt, sample []table.Fragment) (lost coverageLosses, err error) {
	advisor, ok := c.job.Snapshot.(table.CoverageAdvisor)
	if !ok {
		return lost, nil
	}
	changed := c.job.Plan.Changed
	for _, loss := range advisor.CoverageLosses(a.updatedRows, changed) {
		sizes, err := c.sampleSizes(ctx, sample[0].ID, sample[0].Rows, loss.Columns)
		if err != nil {
			return lost, err
		}
		lost.moving.add(loss.Index, loss.Moving, sizes[0])
		lost.replacing.add(loss.Index, loss.Replacing, sizes[0])
	}
	lost.filling = lost.moving.rows > 0 && lost.replacing.rows == 0 && a.counts.Updated*fillBatches >= a.touchedRows()
	for i := 0; lost.filling && err == nil && i < len(sample); i++ {
		lost.filling, err = advisor.IsBeingFilled(ctx, sample[i].ID, changed)
	}
	return lost, err
}
