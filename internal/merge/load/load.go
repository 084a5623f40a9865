// Package load streams a source into a table, by the rules of INSERT *. It
// serves append and create, which match nothing and so keep no row of the source.
// The splits of the source are read side by side, and written in their order.
//
// On one machine a single task does that (job.go). On a cluster each task takes a run of
// consecutive splits, and the commit lists their fragments in order (loader.go).
package load

import (
	"context"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/feed/project"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
)

// Options are the settings of a load. The zero value works.
type Options struct {
	IgnoreExtra    bool
	KeepEmbeddings bool
	// IngestBlobs and AllowExternalBlobs make the blob.Options.
	IngestBlobs        string
	AllowExternalBlobs bool
	MaxRowsPerFile     int
	Retries            int // as in commit.Operation
	// TempDir takes the rows of a primary-key table that do not fit in memory while they are sorted.
	TempDir string
	// Progress, if set, is called before the rows of each split are written.
	Progress func(stage string, done, total int)
	// CommitID and AllowEmptySource are as in Plan.RecordedID.
	CommitID         string
	AllowEmptySource bool
}

// Outcome is what a load did.
type Outcome struct {
	commit.Outcome
	Rows     int64
	Warnings []string
}

// Append adds every row of a source to the newest version of t. Without rows it
// commits only to record a commit id, and on version 0, which creates the table.
func Append(ctx context.Context, t table.Table, open feed.Opener, options Options) (out Outcome, err error) {
	defer out.Guard(&err, commit.LaterStepFailed)
	snapshot, err := t.Latest(ctx)
	if err != nil {
		return out, err
	}
	// An operation that has nothing to commit looks for the id, so a replay opens no source.
	nothing := func(context.Context, table.Snapshot, *table.Pending) (bool, error) { return false, nil }
	replay, err := commit.Operation[table.Snapshot]{Table: t, CommitID: options.CommitID, Prepare: nothing}.Run(ctx, snapshot)
	if err != nil || replay.Replayed {
		return Outcome{Outcome: replay}, err
	}
	// A source is not opened for a table that can take no row.
	mayStayNull := func(c int) bool { return slices.Contains(snapshot.Traits().OnlyNulls, c) }
	if err := snapshot.CheckWrite(slices.DeleteFunc(table.AllColumns(snapshot), mayStayNull)); err != nil {
		return out, err
	}
	source, err := open(ctx, options.request().Hint(snapshot.Schema(), snapshot.Traits()))
	if err != nil {
		return out, err
	}
	defer source.Close()
	err = feed.Use(ctx, source, func(source feed.Feed) (err error) {
		out, err = appendTo(ctx, t, snapshot, source, options)
		return err
	})
	return out, err
}

func (o Options) request() *plan.Request {
	r := plan.InsertAll()
	r.IgnoreExtra = o.IgnoreExtra
	r.Blobs.IngestFrom = o.IngestBlobs
	r.KeepEmbeddings = o.KeepEmbeddings
	return r
}

func appendTo(ctx context.Context, t table.Table, snapshot table.Snapshot, source feed.Feed, options Options) (out Outcome, err error) {
	defer store.LimitsFor(size.DefaultMemory(), pool.OrderedWorkers()).Grant()()
	l, err := newLoader(ctx, t, snapshot, source, options)
	if err != nil {
		return out, err
	}
	defer l.close()
	if err := l.job.Bind(source); err != nil {
		return out, err
	}
	p := l.job.plan
	if err := snapshot.CheckWrite(p.Inserted(snapshot.Traits().OnlyNulls)); err != nil {
		return out, err
	}
	_, readsItself := source.Provenance().VersionOf(t.Address())
	stale := fault.Conflict("another writer changed the table's columns, or replaced it, during the append; run it again")
	if readsItself {
		stale = fault.Conflict("another writer changed the table, which is also the source, during the append; run it again")
	}
	id, warning := p.RecordedID(options.CommitID, options.AllowEmptySource)
	if warning != "" {
		out.Warnings = []string{warning}
	}
	out.Outcome, err = commit.Operation[table.Snapshot]{
		Table: t, Retries: options.Retries, CommitID: options.CommitID, Stale: stale,
		Prepare: func(ctx context.Context, _ table.Snapshot, written *table.Pending) (bool, error) {
			l.written = written
			err := l.write(ctx)
			return l.rows > 0 || id != "" || snapshot.Version() == 0, err
		},
		Holds: func(ctx context.Context, older, newer table.Snapshot) (bool, error) {
			changes, err := newer.Since(ctx, older)
			return !changes.Incompatible && !readsItself, err
		},
		Draft: func(ctx context.Context, head table.Snapshot, written *table.Pending) (table.Draft, error) {
			staged, err := l.finish(ctx, head)
			if err != nil {
				return table.Draft{}, err
			}
			return head.Draft(ctx, table.Change{Staged: staged, Append: true, CommitID: id}, written)
		},
	}.Run(ctx, snapshot)
	out.Attempts = max(1, out.Attempts)
	if out.Committed {
		out.Rows = l.rows
	}
	return out, err
}

// Create fills t, whose version 0 blank makes for the source's columns, and returns
// the number of its rows.
func Create(ctx context.Context, t table.Table, open feed.Opener, projection feed.Projection, options Options, blank func(*arrow.Schema) (table.Snapshot, error)) (int64, error) {
	return CreateLazily(ctx, open, projection, options, func(columns *arrow.Schema) (table.Table, table.Snapshot, error) {
		snapshot, err := blank(columns)
		return t, snapshot, err
	})
}

// CreateLazily is Create for a table that has no place before a catalog has given it one. The function
// blank runs once the source is open, and again if a guess about its columns proves wrong.
func CreateLazily(ctx context.Context, open feed.Opener, projection feed.Projection, options Options, blank func(*arrow.Schema) (table.Table, table.Snapshot, error)) (_ int64, err error) {
	var out Outcome
	defer out.Guard(&err, commit.LaterStepFailed)
	if options.MaxRowsPerFile < 0 {
		return 0, fault.Input("the limit on a file's rows cannot be negative")
	}
	query, err := project.Parse(projection, time.Now())
	if err != nil {
		return 0, err
	}
	rows, err := query.Opener(open)(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	if rows.Schema().NumFields() == 0 {
		return 0, fault.Input("the source is empty and names no columns; give it at least a header")
	}
	err = feed.Use(ctx, rows, func(rows feed.Feed) error {
		t, snapshot, err := blank(rows.Schema())
		if err == nil {
			err = snapshot.CheckWrite(table.AllColumns(snapshot))
		}
		if err == nil {
			out, err = appendTo(ctx, t, snapshot, rows, options)
		}
		return err
	})
	return out.Rows, err
}
