package dataset

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// transaction returns what made a version, or nil if that was not recorded.
func (s *Snapshot) transaction(ctx context.Context, f *manifestFile) (*pb.Transaction, error) {
	t := &pb.Transaction{}
	if at := cmp.Or(f.Manifest.TransactionSection, f.Manifest.OldTransactionSection); at != nil {
		return t, f.section(*at, t)
	}
	if !fs.ValidPath(f.Manifest.TransactionFile) {
		return nil, nil
	}
	name := TransactionsDir + "/" + f.Manifest.TransactionFile
	data, err := store.ReadAll(ctx, s.Store, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil && proto.Unmarshal(data, t) != nil {
		err = fault.Damaged("%s is no transaction; restore it from a backup", s.Store.Path(name))
	}
	return t, err
}

// History summarises every version, oldest first. It needs no support for the
// features that a version uses. The table must be newly opened.
func (t *Table) History(ctx context.Context) (history []table.Version, err error) {
	versions, err := t.Versions(ctx)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Table: t, Store: t.Store()}
	history = make([]table.Version, len(versions))
	err = pool.Run(ctx, historyAtOnce, len(versions), func(ctx context.Context, _, i int) error {
		f, err := s.readManifest(ctx, versions[i])
		if errors.Is(err, fs.ErrNotExist) { // cleaned up since the listing
			return nil
		}
		if err == nil {
			history[i], err = (&Snapshot{Table: t, Store: s.Store, manifestFile: f}).summary(ctx)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(history, func(line table.Version) bool { return line.Version == 0 }), nil
}

// historyAtOnce is how many manifests are read together. Each can take megabytes.
const historyAtOnce = 32

// summary needs only the store and the manifest.
func (s *Snapshot) summary(ctx context.Context) (table.Version, error) {
	transaction, err := s.transaction(ctx, s.manifestFile)
	if err != nil {
		return table.Version{}, err
	}
	line := table.Version{Version: s.Version(), Time: s.Time(), Operation: operationName(transaction, s.Version()), Transaction: transaction.GetUuid()}
	line.CommitID, line.Merge = table.Recorded(transaction.GetTransactionProperties())
	line.Rows, err = s.countRows(ctx)
	return line, err
}

// countRows counts the live rows. It needs only the store and the manifest.
func (s *Snapshot) countRows(ctx context.Context) (rows int64, err error) {
	for _, f := range s.Manifest.Fragments {
		deleted, err := s.deletedRows(ctx, f)
		if err != nil {
			return 0, err
		}
		rows += int64(f.PhysicalRows) - deleted
	}
	return rows, nil
}

// Time is when the version was committed.
func (f *manifestFile) Time() time.Time {
	return time.Unix(f.Manifest.Timestamp.GetSeconds(), int64(f.Manifest.Timestamp.GetNanos())).UTC()
}

func operationName(t *pb.Transaction, version uint64) string {
	if t.GetOperation() == nil {
		return "unknown"
	}
	if version == 1 && t.GetOverwrite() != nil {
		return "create"
	}
	m := t.ProtoReflect()
	return string(m.WhichOneof(m.Descriptor().Oneofs().ByName("operation")).Name())
}

// MayRecordValues says whether the version's transaction may hold values of the table, in a
// filter of keys or in the text of a condition. Those of graft's own compactions have
// neither. A cleanup can remove the transaction only once there is a later version.
func (s *Snapshot) MayRecordValues(ctx context.Context) (bool, error) {
	last, err := s.transaction(ctx, s.manifestFile)
	if err != nil && !errors.Is(err, fault.ErrDamaged) {
		return false, err
	}
	ours := s.Manifest.WriterVersion.GetLibrary() == writerLibrary
	return !ours || last.GetRewrite() == nil && last.GetReserveFragments() == nil, nil
}
