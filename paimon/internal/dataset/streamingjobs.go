package dataset

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// A streaming job of Paimon's keeps the state of its buckets in memory: their levels, deletion
// vectors and hash indexes. It does not notice when another writer changes that state, and its
// next commit can then double a key or bring back a deleted row, without any conflict. So graft
// makes no such change while a job seems to run. Records in level 0 are always safe.

// streamingSilence is how long a job must have committed nothing to count as stopped.
const streamingSilence = 15 * time.Minute

// The jobs that graft looks for.
const (
	anyJob        = "any"
	compactingJob = "compacting"
)

// noJobProperty says which of those a commit of graft's has looked for in vain. A later one
// need not look at the snapshots before it again.
const noJobProperty = "graft.no_streaming_job"

// isOfJob says whether a streaming job made a snapshot. Batch jobs all have one identifier.
func isOfJob(h head, kind string) bool {
	return h.CommitIdentifier != math.MaxInt64 && (kind == anyJob || h.CommitKind == "COMPACT")
}

// checkNoJob refuses the commit beside a job of a kind. harm says what would happen, and what to do.
func (d *draft) checkNoJob(ctx context.Context, kind, harm string) error {
	s := d.base
	for h := s.head; h.ID > 0; {
		age := time.Since(time.UnixMilli(h.TimeMillis))
		if age > streamingSilence || slices.Contains([]string{anyJob, kind}, h.Properties[noJobProperty]) {
			break
		}
		if isOfJob(h, kind) {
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

// checkNoAssigningJob is for a commit that gives new keys their dynamic buckets. While a
// partition has only its first bucket, a job would choose the same.
func (d *draft) checkNoAssigningJob(ctx context.Context) error {
	for _, index := range d.indexes {
		if index.Type != hashIndex {
			continue
		}
		known := d.base.hashIndexes[string(index.Partition)]
		if index.Bucket > 0 || len(known) > 1 || len(known) == 1 && known[0].Bucket > 0 {
			return d.checkNoJob(ctx, anyJob,
				"it would not learn the dynamic buckets of new keys, and could write one of them to a second bucket; insert new keys through the job")
		}
	}
	return nil
}
