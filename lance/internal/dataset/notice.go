package dataset

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// A writer must be visible to a cleanup before it checks that its version is the newest
// (see upkeep/cleanup.go). Its transaction file does that, but can be written only after
// the data files, which puts a round trip between those and the check. A notice is an empty
// transaction file that is written beside the data files, and stands in for the real one
// until that is stored.

// noticeLife is how long a notice is relied on. A cleanup heeds it only for its grace
// period, and after a long write one more round trip does not matter.
const noticeLife = 10 * time.Second

var _ table.Announcer = (*Snapshot)(nil)

// Announce implements table.Announcer.
func (s *Snapshot) Announce(ctx context.Context, written *table.Pending) *table.Notice {
	if !store.IsRemote(s.Store) {
		return nil
	}
	// The second dash sorts it before the real file, which is stored before the notice is
	// removed. So a listing of many pages that comes too late for one still finds the other.
	notice := &table.Notice{Name: fmt.Sprintf("%s/%d--%s.txn", TransactionsDir, s.Version(), uuid.NewString()), Version: s.Version(), Time: time.Now()}
	written.Add(notice.Name)
	if store.WriteAll(ctx, s.Store, notice.Name, nil) != nil {
		return nil
	}
	return notice
}

func (s *Snapshot) isAnnouncedBy(notice *table.Notice) bool {
	return notice != nil && notice.Version == s.Version() && time.Since(notice.Time) < noticeLife
}
