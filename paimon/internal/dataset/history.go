package dataset

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/table"
)

// Summary is one line of a table's history.
type Summary struct {
	Version     uint64
	Time        time.Time
	Operation   string
	Transaction string
	Rows        int64
	CommitID    string
	Merge       *table.MergeRecord
}

// History lists the snapshots that have not expired, oldest first.
func (t Table) History(ctx context.Context) (history []Summary, err error) {
	f, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	versions, err := f.numbered(ctx, snapshotPrefix)
	if err != nil {
		return nil, err
	}
	history = make([]Summary, len(versions))
	err = each(len(versions), func(i int) error {
		h, err := f.version(ctx, versions[i])
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		s, err := f.load(ctx, h, h.SchemaID)
		if err == nil {
			history[i] = s.summary()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(history, func(s Summary) bool { return s.Version == 0 }), nil
}

func (s *Snapshot) summary() Summary {
	h := s.head
	out := Summary{Version: h.ID, Time: s.Time(), Operation: strings.ToLower(cmp.Or(h.Operation, h.CommitKind)), Transaction: cmp.Or(h.UUID, h.CommitUser)}
	if h.Properties[restoredProperty] != "" {
		out.Operation = "restore"
	} else if out.Operation == "write" {
		out.Operation = "append"
	}
	out.Rows = table.LiveRows(s.fragments)
	out.CommitID, out.Merge = table.Recorded(h.Properties)
	return out
}
