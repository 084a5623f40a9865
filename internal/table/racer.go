package table

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
)

// DefaultRetries carries many busy writers through.
const DefaultRetries = 100

// Racer commits in the face of other writers.
type Racer struct {
	Table Table
	// Retries is the number of commits tried after the first: DefaultRetries for
	// zero, and none below that.
	Retries  int
	Attempts int
	// Work is how long it would take to make the change again.
	Work time.Duration
	// SchemaFirst says that a commit has ended in ErrSchemaOnly.
	SchemaFirst bool
}

// Publish commits a change on top of head, or of any later snapshot for which it
// holds. If it holds no longer, Publish returns the newest snapshot instead of a
// version.
func (r *Racer) Publish(ctx context.Context, head Snapshot, change Change, holds func(older, newer Snapshot) (bool, error)) (uint64, Snapshot, error) {
	return r.Run(ctx, head, func(s Snapshot) (uint64, error) { return s.Commit(ctx, change) }, holds)
}

// Run is Publish for a commit of any kind.
func (r *Racer) Run(ctx context.Context, head Snapshot, commit func(Snapshot) (uint64, error), holds func(older, newer Snapshot) (bool, error)) (uint64, Snapshot, error) {
	for {
		r.Attempts++
		start := time.Now()
		version, err := commit(head)
		if errors.Is(err, ErrSchemaOnly) {
			r.SchemaFirst, r.Attempts = true, r.Attempts-1
		} else if !errors.Is(err, ErrLostRace) {
			return version, nil, err
		}
		if r.Attempts > max(0, cmp.Or(r.Retries, DefaultRetries)) {
			return 0, nil, fault.Conflict("other writers committed first on each of %d attempts; run it again, or raise --retries", r.Attempts)
		}
		if err := r.backOff(ctx, time.Since(start)); err != nil {
			return 0, nil, err
		}
		newer, err := r.latest(ctx)
		if err != nil {
			return 0, nil, err
		}
		ok, err := holds(head, newer)
		if err != nil {
			return 0, nil, err
		}
		if !ok {
			// The next attempt should start from as late a version as it can.
			if err := r.backOff(ctx, r.Work); err != nil {
				return 0, nil, err
			}
			newer, err = r.latest(ctx)
			return 0, newer, err
		}
		head = newer
	}
}

// Outlived returns the newest snapshot if err is damage met while working on an
// older one, whose files a cleanup may have removed meanwhile. That uses up a retry.
// Otherwise it returns err.
func (r *Racer) Outlived(ctx context.Context, read Snapshot, err error) (Snapshot, error) {
	if !errors.Is(err, fault.ErrDamaged) {
		return nil, err
	}
	newer, latestErr := r.latest(ctx)
	if errors.Is(latestErr, fault.ErrConflict) {
		return nil, latestErr
	}
	if latestErr != nil {
		return nil, err
	}
	// A table that was made again can be at the same version.
	changes, sinceErr := newer.Since(ctx, read)
	if errors.Is(sinceErr, fault.ErrConflict) {
		return nil, sinceErr
	}
	if newer.Version() == read.Version() && !changes.Incompatible {
		return nil, err
	}
	r.Attempts++
	if r.Attempts > cmp.Or(r.Retries, DefaultRetries) {
		return nil, fault.Conflict("version %d could not be read to the end, and is no longer the newest; run it again, or raise --retries", read.Version())
	}
	return newer, nil
}

// latest returns the newest snapshot of a table that was there when the work began.
func (r *Racer) latest(ctx context.Context) (Snapshot, error) {
	newer, err := r.Table.Latest(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Conflict("the table was removed while graft was changing it")
	}
	return newer, err
}

// backOff waits a random time that grows with the cost of a try and with the
// losses so far, but only up to a few tries, so that a writer that has often
// lost is not starved by newcomers. The first loss costs no wait.
func (r *Racer) backOff(ctx context.Context, try time.Duration) error {
	const longest = 30 * time.Second
	window := min(try*time.Duration(min(max(r.Attempts-1, 0), 4)), longest)
	select {
	case <-time.After(rand.N(window + 1)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
