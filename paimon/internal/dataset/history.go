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
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(history, func(s table.Version) bool { return s.Version == 0 }), nil
}

func (s *Snapshot) summary() table.Version {
	h := s.head
	out := table.Version{Version: h.ID, Time: s.Time(), Operation: strings.ToLower(cmp.Or(h.Operation, h.CommitKind)), Transaction: cmp.Or(h.UUID, h.CommitUser)}
	if h.Properties[restoredProperty] != "" {
		out.Operation = "restore"
	} else if out.Operation == "write" {
		out.Operation = "append"
	}
	out.Rows = table.LiveRows(s.fragments)
	out.CommitID, out.Merge = table.Recorded(h.Properties)
	return out
}
