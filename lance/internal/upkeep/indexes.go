package upkeep

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/index"
)

// CreateIndex builds an index over all rows.
func CreateIndex(ctx context.Context, t *dataset.Table, column string, options index.Options, r table.Resources) (IndexOutcome, error) {
	return changeIndexes(ctx, t, r, func(b *index.Builder, c *indexChange) error {
		plan, err := b.PlanNew(column, options)
		if err != nil {
			return err
		}
		return c.buildFromAllRows(ctx, b, plan)
	})
}

// buildFromAllRows gives an index one segment, made from all rows of the table.
func (c *indexChange) buildFromAllRows(ctx context.Context, b *index.Builder, plan index.Plan) error {
	plan.Fragments = b.Head.FragmentIDs()
	segment, err := b.Build(ctx, plan)
	if errors.Is(err, index.ErrTooFewVectors) {
		segment, err = index.NewSegment(b.Head, plan.Template, roaring.New()), nil
		c.Warnings = append(c.Warnings, tooFewWarning(plan.Template.Name))
	} else {
		c.Rows += table.LiveRows(b.Head.Fragments())
	}
	c.Changed, c.segments = append(c.Changed, plan.Template.Name), append(c.segments, segment)
	return err
}

// AllSegments is the value of fold that merges an index into one segment.
const AllSegments = math.MaxInt

// OptimizeIndexes makes the named indexes, or all, cover every fragment. Each index
// gets one new segment, which has the rows that were not covered and replaces the
// newest segments. fold is how many of them it replaces.
func OptimizeIndexes(ctx context.Context, t *dataset.Table, only []string, fold int, r table.Resources) (IndexOutcome, error) {
	return changeIndexes(ctx, t, r, func(b *index.Builder, c *indexChange) error {
		for _, name := range only {
			if err := checkIndexName(b.Head, name); err != nil {
				return err
			}
		}
		for _, name := range index.Names(b.Head) {
			if len(only) > 0 && !slices.Contains(only, name) {
				continue
			}
			if err := c.optimize(ctx, b, name, fold); err != nil {
				return err
			}
		}
		return nil
	})
}

// optimize brings one index up to date, or adds a warning that says why it cannot.
func (c *indexChange) optimize(ctx context.Context, b *index.Builder, name string, fold int) error {
	old := b.Head.SegmentsOf(name)
	traits := index.TraitsOf(b.Head, old[0])
	if traits.Refusal != nil {
		if index.Describe(b.Head, name).UnindexedFragments > 0 {
			c.Warnings = append(c.Warnings, leftToLanceWarning(name, traits.Refusal))
		}
		return nil
	}
	forced := fold < len(old) && traits.OldLanceNeedsOneSegment && b.Head.SharedWithLanceBefore(dataset.LanceReadsSegments)
	if forced {
		fold = AllSegments
	}
	segments, rows, err := b.Fold(ctx, old, fold)
	switch {
	case errors.Is(err, index.ErrTooFewVectors):
		c.Warnings = append(c.Warnings, tooFewWarning(name))
	case errors.As(err, new(index.SegmentError)) && errors.Is(err, fault.ErrDamaged):
		c.Warnings = append(c.Warnings, fmt.Sprintf("index %q was skipped, and graft index create --replace builds it anew if you repeat its type and settings: %v", name, err))
	case errors.As(err, new(index.SegmentError)):
		c.Warnings = append(c.Warnings, leftToLanceWarning(name, err))
	case err != nil:
		return err
	case !slices.Equal(segments, old):
		c.Changed = append(c.Changed, name)
		c.segments = append(c.segments, segments...)
		c.Rows += rows
		if forced {
			c.Warnings = append(c.Warnings, fmt.Sprintf("index %q was merged into one segment: a Lance before %d last wrote the table, and gives wrong rows from several", name, dataset.LanceReadsSegments))
		}
	}
	return nil
}

// Optimize is the method of table.Optimizer.
func Optimize(ctx context.Context, t *dataset.Table, fold bool, r table.Resources) (table.Optimized, error) {
	segments := 0
	if fold {
		segments = AllSegments
	}
	out, err := OptimizeIndexes(ctx, t, nil, segments, r)
	if len(out.Changed) == 0 {
		out.Version = 0
	}
	return table.Optimized{Version: out.Version, Warnings: out.Warnings}, err
}

func leftToLanceWarning(name string, why error) string {
	return fmt.Sprintf("index %q is still valid, but was left as it is: %v; use Lance for that", name, why)
}

func tooFewWarning(name string) string {
	return fmt.Sprintf("index %q covers no rows yet, since there are too few vectors to train it on; graft index optimize trains it once there are enough", name)
}

// DropIndex removes an index of any type. Its files stay for older versions.
func DropIndex(ctx context.Context, t *dataset.Table, name string) (IndexOutcome, error) {
	return changeIndexes(ctx, t, table.Resources{}, func(b *index.Builder, c *indexChange) error {
		c.Changed = []string{name}
		return checkIndexName(b.Head, name)
	})
}

func checkIndexName(s *dataset.Snapshot, name string) error {
	if known := index.Names(s); !slices.Contains(known, name) {
		return fault.Input("the table has no index %q%s; graft index list shows them", name, names.Hint(known, name))
	}
	return nil
}
