package merge

import (
	"cmp"
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/table"
)

// begin, prepare, holds and draft make a merge a commit.Operation.

// begin binds the merge to a snapshot, and reads the source. A later attempt reads it
// again only if it has rows of the table, which another writer has then changed.
func (c *coordinator) begin(ctx context.Context, newest table.Snapshot) (table.Snapshot, error) {
	switch {
	case c.job == nil:
	case !c.readsItself:
		c.Exchange.Drop(slices.Concat(c.last.scratch, c.last.runs)...)
		if err := c.bind(newest); err != nil || !c.needsSkipped() {
			return newest, err
		}
		source := c.job.Feed
		_ = c.Exchange.Close()
		return c.start(ctx, source, newest)
	case c.job.Feed.Provenance().Stream:
		return nil, fault.Conflict("another writer changed the table, which is also a source, and the stream beside it cannot be read again; run it again")
	default:
		c.closeSource()
	}
	source, err := c.open(ctx, c.request.Hint(newest.Schema(), newest.Traits()))
	if err != nil {
		return nil, err
	}
	var read table.Snapshot
	err = feed.Use(ctx, source, func(source feed.Feed) (err error) {
		if c.job != nil { // drop all that was made of a wrong guess
			_ = c.Exchange.Close()
		}
		read, err = c.start(ctx, source, newest)
		return err
	})
	return read, err
}

// start makes the job of a source, and reads that.
func (c *coordinator) start(ctx context.Context, source feed.Feed, newest table.Snapshot) (_ table.Snapshot, err error) {
	c.job = task.NewJob()
	c.job.Blobs = c.blobs
	c.job.Feed = source
	c.job.Exchange = c.Exchange
	c.fanOut = leastFanOut

	// If the source reads the table too, both must see one version.
	version, found := source.Provenance().VersionOf(c.table.Address())
	c.readsItself = found
	if found && version != newest.Version() {
		newest, err = c.table.Snapshot(ctx, version)
		if err != nil {
			return nil, err
		}
	}
	if err := c.bind(newest); err != nil {
		return nil, err
	}
	c.prefetchFooters(ctx)
	return newest, c.readSource(ctx)
}

// prepare makes one attempt.
func (c *coordinator) prepare(ctx context.Context, _ table.Snapshot, written *table.Pending) (changes bool, err error) {
	defer func() {
		if !changes { // no draft will close the files, and they are about to be removed
			_ = c.syncs.Sync()
		}
	}()
	if !c.schemaFirst {
		c.adding = c.newColumns()
	}
	c.head = c.job.Snapshot
	c.written = written
	err = c.attemptRejecting(ctx)
	if err == nil {
		err = c.finishFirst(ctx)
	}
	if err != nil {
		return false, err
	}
	c.explanation = c.explain(c.last)
	return c.hasChanges() && !c.DryRun, nil
}

// hasChanges says whether the last attempt has anything to commit.
func (c *coordinator) hasChanges() bool {
	widens := len(c.newColumns()) > 0 && len(c.job.Blocks) > 0
	return len(c.last.staged()) > 0 || c.recordedID() != "" || len(c.Ledgers) > 0 || widens
}

func (c *coordinator) holds(ctx context.Context, _, newer table.Snapshot) (holds bool, err error) {
	if c.readsItself && !newer.Head().Is(c.read.Head()) {
		return false, nil
	}
	if len(c.newColumns()) > 0 && !newer.Schema().Equal(c.read.Schema()) && !c.schemaFirst { // another writer added columns
		return false, nil
	}
	holds, err = c.rebase(ctx, c.last, c.head, newer)
	if c.job.HasRejected() { // the next attempt goes without those rows
		holds, err = false, nil
	}
	if !holds { // as in prepare
		_ = c.syncs.Sync()
	}
	return holds, err
}

func (c *coordinator) draft(ctx context.Context, base table.Snapshot, written *table.Pending) (table.Draft, error) {
	if c.Admit != nil {
		if err := c.Admit(ctx, base); err != nil {
			return table.Draft{}, cmp.Or(c.syncs.Sync(), err)
		}
	}
	staged, err := c.finish(ctx)
	if err != nil {
		return table.Draft{}, err
	}
	change := table.Change{Staged: staged, Keys: c.job.Plan.KeyColumns(), CommitID: c.recordedID(), Merge: c.record(c.last.counts)}
	change.Ledgers = c.Ledgers
	change.Notice = c.notice
	c.notice = nil // it serves one draft
	head := c.head
	if len(c.Ledgers) > 0 && len(c.job.Blocks) == 0 && len(staged) == 0 {
		// A source without rows adds no column, though its ledger needs a commit.
		head = base
		c.adding = nil
	}
	draft, err := head.Draft(ctx, change, written)
	if draft.Interim {
		draft.Then(func() { c.schemaFirst = true })
	}
	if err != nil {
		_ = c.syncs.Sync() // as in prepare
		return draft, err
	}
	// The other checks run while the disk is at work.
	draft.Checks = append(draft.Checks, func(context.Context) error { return c.syncs.Sync() })
	return draft, nil
}

// closeSource frees the source and all that was made of it.
func (c *coordinator) closeSource() {
	if c.awaitFooters != nil {
		c.awaitFooters()
	}
	if c.job != nil {
		_ = c.job.Feed.Close()
	}
	_ = c.Exchange.Close()
	c.job = nil
	c.scope = nil
}

func (c *coordinator) newColumns() []string { return c.job.Widening.Names() }

// recordedID is the commit id to record.
func (c *coordinator) recordedID() string {
	id, warning := c.job.Plan.RecordedID(c.CommitID, c.AllowEmptySource)
	if warning != "" {
		c.warn(warning)
	}
	return id
}

// record describes the merge for the table's history.
func (c *coordinator) record(n task.Counts) *table.MergeRecord {
	r := &table.MergeRecord{Matched: n.Matched, Updated: n.Updated, Deleted: n.Deleted, Inserted: n.Inserted, Unchanged: n.Unchanged, Duplicates: n.Duplicates}
	r.On, r.Clauses = c.request.Outline()
	return r
}
