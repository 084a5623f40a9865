package merge

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/table"
)

// widening is the columns that a merge adds to a table of some schema.
type widening struct {
	from    *arrow.Schema
	added   []arrow.Field
	skipped []string
}

// of returns a snapshot as the merge sees it. One whose columns have changed
// meanwhile is left as it is.
func (w *widening) of(snapshot table.Snapshot) (table.Snapshot, error) {
	if len(w.added) == 0 || !snapshot.Schema().Equal(w.from) {
		return snapshot, nil
	}
	widenable, ok := snapshot.(table.Widenable)
	if !ok {
		return nil, fault.Unsupported("--add-columns does not work on this table format; add column %q with the format's own tools", w.added[0].Name)
	}
	return widenable.WithColumns(w.added)
}

// Bind plans the job for a snapshot. After a lost race newer is the one that it
// is compared with, and otherwise nil.
func (j *Job) Bind(request *plan.Request, snapshot, newer table.Snapshot) (err error) {
	source := plan.SourceOf(j.Feed)
	source.Presence = j.Presence
	w := widening{from: snapshot.Schema()}
	w.added, w.skipped, err = request.NewColumns(w.from, snapshot.Traits(), source.Schema)
	if err != nil {
		return err
	}
	snapshot, err = w.of(snapshot)
	if err != nil {
		return err
	}
	p, err := plan.Bind(request, snapshot.Schema(), snapshot.Traits(), source)
	if failure, ok := errors.AsType[*plan.AssignError](err); ok {
		// Another type would not help if the column cannot be written at all.
		return cmp.Or(snapshot.CheckWrite([]int{failure.Column}), err)
	} else if err != nil {
		return err
	}
	j.Plan, j.Snapshot, j.widening = p, snapshot, w
	if j.OfScope {
		j.Plan = p.Scope.Plan
	}
	if newer != nil {
		j.Older = snapshot
		j.Snapshot, err = w.of(newer)
	}
	return err
}

// bind points the job at a snapshot.
func (c *coordinator) bind(snapshot table.Snapshot) error {
	old := c.job.Plan
	if err := c.job.Bind(c.request, snapshot, nil); err != nil {
		return err
	}
	if old != nil && !c.job.Plan.ReadsLike(old) {
		return fault.Conflict("another writer changed the table's columns during the merge; run it again")
	}
	c.read, c.job.DryRun = snapshot, c.DryRun
	for _, name := range c.job.widening.skipped {
		c.warn(fmt.Sprintf(fault.Spell("--add-columns leaves out %q, because a clause reads it; to add it, assign it by name"), name))
	}
	return c.checkWrites()
}

func (c *coordinator) warn(text string) {
	if !slices.Contains(c.warnings, text) {
		c.warnings = append(c.warnings, text)
	}
}
