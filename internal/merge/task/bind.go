package task

import (
	"cmp"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/table"
)

// Widening is the columns that a merge adds to a table of some schema.
type Widening struct {
	From  *arrow.Schema
	Added []arrow.Field
	// Extended has the new types of the columns that gain children, which Children names.
	Extended map[int]arrow.DataType
	Children []string
	// Skipped names the source columns that are not added, because a clause reads them.
	Skipped []string
}

// Names lists the new columns, and then the paths of the new children.
func (w *Widening) Names() []string { return append(names.Of(w.Added), w.Children...) }

// Of returns a snapshot as the merge sees it. One whose columns have changed
// meanwhile is left as it is.
func (w *Widening) Of(snapshot table.Snapshot) (table.Snapshot, error) {
	if len(w.Names()) == 0 || !snapshot.Schema().Equal(w.From) {
		return snapshot, nil
	}
	widenable, ok := snapshot.(table.Widenable)
	if !ok {
		return nil, fault.Unsupported("--add-columns does not work on this table format; add column %q with the format's own tools", w.Names()[0])
	}
	return widenable.WithColumns(w.Added, w.Extended)
}

// Bind plans the job for a snapshot. After a lost race newer is the one that it
// is compared with, and otherwise nil.
func (j *Job) Bind(request *plan.Request, snapshot, newer table.Snapshot) (err error) {
	source := plan.SourceOf(j.Feed)
	source.Presence = j.Presence
	w := Widening{From: snapshot.Schema()}
	w.Added, w.Skipped, err = request.NewColumns(w.From, snapshot.Traits(), source.Schema)
	if err == nil {
		w.Extended, w.Children, err = request.NewChildren(w.From, snapshot.Traits(), source.Schema)
	}
	if err != nil {
		return err
	}
	snapshot, err = w.Of(snapshot)
	if err != nil {
		return err
	}
	snapshot = table.WithBlobs(snapshot, j.Blobs)
	p, err := plan.Bind(request, snapshot.Schema(), snapshot.Traits(), source)
	if failure, ok := errors.AsType[*plan.AssignError](err); ok {
		// Another type would not help if the column cannot be written at all.
		return cmp.Or(snapshot.CheckWrite([]int{failure.Column}), err)
	} else if err != nil {
		return err
	}
	j.Deferral.Apply(p)
	j.Plan, j.Snapshot, j.Widening = p, snapshot, w
	if j.OfScope {
		j.Plan = p.Scope.Plan
	}
	if newer != nil {
		j.Older = snapshot
		j.Snapshot, err = w.Of(newer)
	}
	return err
}
