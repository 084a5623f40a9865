package dataset

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// A streaming job of Paimon's keeps the state of its buckets in memory: their files, sequence
// numbers, deletion vectors and hash indexes. It does not notice when another writer changes that
// state, and its next commit can then double a key or bring back a deleted row, without any
// conflict. So graft makes no such change while a job seems to run.

// streamingSilence is how long a job must have committed nothing to count as stopped.
const streamingSilence = 15 * time.Minute

// The jobs that graft looks for.
const (
	anyJob        = "any"
	compactingJob = "compacting"
	// selfCompactingJob compacts what it writes. A job that only compacts follows the table's
	// commits, and so learns of other writers' files in level 0.
	selfCompactingJob = "self-compacting"
)

// jobKinds has the widest kind first, and each includes the next.
var jobKinds = []string{anyJob, compactingJob, selfCompactingJob}

// noJobProperty says which of those a commit of graft's has looked for in vain. A later one
// need not look at the snapshots before it again.
const noJobProperty = "graft.no_streaming_job"

// findJob returns a function that takes snapshots, the newest first, and says whether they now
// show a streaming job of a kind.
func findJob(kind string) func(head) bool {
	compacting := map[string]bool{} // by commit user
	return func(h head) bool {
		switch {
		case h.CommitIdentifier == math.MaxInt64: // that of all batch jobs
			return false
		case h.CommitKind == "COMPACT":
			compacting[h.CommitUser] = true
			return kind != selfCompactingJob
		}
		return kind == anyJob || kind == selfCompactingJob && compacting[h.CommitUser] && h.DeltaRecords > 0
	}
}

// checkNoJob refuses the commit beside a job of a kind. harm says what would happen, and what to do.
func (d *draft) checkNoJob(ctx context.Context, kind, harm string) error {
	s := d.base
	showsJob := findJob(kind)
	covering := jobKinds[:slices.Index(jobKinds, kind)+1]
	for h := s.head; h.ID > 0; {
		age := time.Since(time.UnixMilli(h.TimeMillis))
		if age > streamingSilence || slices.Contains(covering, h.ownProperties()[noJobProperty]) {
			break
		}
		if showsJob(h) {
			return fault.Conflict("a streaming job made version %d of %s %s ago, and %s, or stop the job and wait until %s have passed",
				h.ID, s.store.Path(""), age.Round(time.Second), harm, streamingSilence)
		}
		if h.ID == 1 {
			break
		}
		var err error
		h, err = s.readHead(ctx, h.ID-1)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
	}
	d.next.Properties[noJobProperty] = kind
	return nil
}

// checkNoCompactingJob is for a commit that writes files of any table.
func (d *draft) checkNoCompactingJob(ctx context.Context) error {
	if d.base.schema.Kind() != schema.PrimaryKey || !d.base.liftsAtOnce() {
		return nil
	}
	return d.checkNoJob(ctx, compactingJob,
		"with deletion vectors or the lookup changelog its next compaction would undo this change unnoticed; run the job with write-only = true and leave compaction to graft compact")
}

// checkNoJobMissesRecords is for a commit that changes the rows of a primary-key table.
func (d *draft) checkNoJobMissesRecords(ctx context.Context) error {
	if d.base.liftsAtOnce() {
		return d.checkNoCompactingJob(ctx)
	}
	return d.checkNoJob(ctx, selfCompactingJob,
		"it compacts without seeing other writers' files, so a row of this change would come back after the job has deleted it; run the job with write-only = true and leave compaction to graft compact or to a job of its own")
}

// checkNoAssigningJob is for a commit that may give new keys their dynamic buckets. Even in a
// partition with one bucket, the job would choose another as soon as that is full.
func (d *draft) checkNoAssigningJob(ctx context.Context) error {
	if !slices.ContainsFunc(d.indexes, func(index meta.IndexFile) bool { return index.Type == hashIndex }) {
		return nil
	}
	return d.checkNoJob(ctx, anyJob,
		"it would not learn the dynamic buckets of new keys, and could write one of them to a second bucket; insert new keys through the job")
}

// checkNoJobMissesRestore is for a commit that brings back the files of an old snapshot.
func (d *draft) checkNoJobMissesRestore(ctx context.Context, old *Snapshot) error {
	s := d.base
	if s.schema.Kind() != schema.PrimaryKey {
		return nil
	}
	for _, was := range old.trees {
		if was.highestSequence() > s.tree(was.treeID).highestSequence() {
			return d.checkNoJob(ctx, anyJob,
				"its later writes could lose to the restored rows, which have higher sequence numbers; make the change with a merge")
		}
	}
	return d.checkNoJobMissesRecords(ctx)
}
