package dataset

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// historyAtOnce is how many snapshots are loaded together, each with all its manifests.
const historyAtOnce = 32

// History lists the snapshots that have not expired, oldest first. The table must be
// newly opened.
func (t *Table) History(ctx context.Context) (history []table.Version, err error) {
	versions, err := t.Log().Versions(ctx)
	if err != nil {
		return nil, err
	}
	history = make([]table.Version, len(versions))
	err = pool.Run(ctx, historyAtOnce, len(versions), func(ctx context.Context, _, i int) error {
		h, err := t.readHead(ctx, versions[i])
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		s, err := t.load(ctx, h, false)
		if t.hasExpired(ctx, h.file, err) {
			return nil
		}
		if err == nil {
			history[i] = s.summary()
			history[i].Rows, err = s.countForHistory(ctx, i == 0 || history[i].Merge == nil)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, v := range history {
		if v.Rows == uncounted {
			history[i].Rows = history[i-1].Rows + v.Merge.Inserted - v.Merge.Deleted
		}
	}
	return slices.DeleteFunc(history, func(s table.Version) bool { return s.Version == 0 }), nil
}

// uncounted stands for the rows of the version before, changed by those of a merge.
const uncounted = -1

// countForHistory counts the rows. In a primary-key table that takes reading keys, which it
// does only if it must.
func (s *Snapshot) countForHistory(ctx context.Context, must bool) (int64, error) {
	if !must && s.schema.Kind() == schema.PrimaryKey {
		return uncounted, nil
	}
	fragments, err := s.CountedFragments(ctx)
	return table.LiveRows(fragments), err
}

func (s *Snapshot) summary() table.Version {
	h := s.head
	out := table.Version{Version: h.ID, Time: s.Time(), Operation: strings.ToLower(cmp.Or(h.Operation, h.CommitKind)), Transaction: cmp.Or(h.UUID, h.CommitUser)}
	if h.Properties[restoredProperty] != "" {
		out.Operation = "restore"
	} else if out.Operation == "write" {
		out.Operation = "append"
	}
	out.CommitID, out.Merge = table.Recorded(h.Properties)
	return out
}
