// Package dataset is Lance's table format: manifests, fragments, deletion files
// and commits. It implements the interfaces of package table.
package dataset

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// Table is the location of a table.
type Table string

// Latest implements table.Table.
func (t Table) Latest(ctx context.Context) (table.Snapshot, error) { return t.Snapshot(ctx, 0) }

// Location implements table.Located.
func (t Table) Location() string { return string(t) }

// Snapshot implements table.Located.
func (t Table) Snapshot(ctx context.Context, version uint64) (table.Snapshot, error) {
	s, err := t.At(ctx, version)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (t Table) list(ctx context.Context) (store.Store, []uint64, naming, error) {
	return t.find(ctx, listVersions)
}

// Check fails if there is no table at t, with fs.ErrNotExist.
func (t Table) Check(ctx context.Context) error {
	_, _, _, err := t.find(ctx, listNewest)
	return err
}

func (t Table) find(ctx context.Context, list func(context.Context, store.Store) ([]uint64, naming, error)) (store.Store, []uint64, naming, error) {
	root, err := store.At(ctx, string(t))
	if err != nil {
		return nil, nil, 0, err
	}
	versions, scheme, err := list(ctx, root)
	if err == nil && len(versions) == 0 || errors.Is(err, syscall.ENOTDIR) {
		if info, err := root.Stat(ctx, ""); err == nil && !info.Dir {
			return nil, nil, 0, fault.Input("%s is a file, and a table is a folder; the table comes before the source", root.Path(""))
		}
	}
	if err == nil && len(versions) == 0 {
		err = fault.Input("%w; check the path, or make one with graft create", missingTable(root.Path("")))
	}
	return root, versions, scheme, err
}

type missingTable string

func (m missingTable) Error() string { return "there is no Lance table at " + string(m) }
func (missingTable) Unwrap() error   { return fs.ErrNotExist }

// At opens a version, or the newest for 0.
func (t Table) At(ctx context.Context, version uint64) (*Snapshot, error) {
	list := listVersions
	if version == 0 {
		list = listNewest
	}
	for {
		root, versions, scheme, err := t.find(ctx, list)
		if err != nil {
			return nil, err
		}
		newest, want := versions[len(versions)-1], version
		if version == 0 {
			want = newest
		} else if _, ok := slices.BinarySearch(versions, version); !ok {
			return nil, fault.Input("%s has no version %d; graft history lists those from %d to %d", root.Path(""), version, versions[0], newest)
		}
		s, err := (&Snapshot{store: root, naming: scheme}).other(ctx, want)
		if errors.Is(err, fs.ErrNotExist) {
			// A cleanup may have removed it since the listing.
			if now, _, err := listVersions(ctx, root); err == nil && !slices.Contains(now, want) {
				continue
			}
		}
		return s, err
	}
}

// other opens another version of the same table, without a listing.
func (s *Snapshot) other(ctx context.Context, version uint64) (*Snapshot, error) {
	f, err := s.readManifest(ctx, version)
	if err != nil {
		return nil, err
	}
	other := &Snapshot{store: s.store, naming: s.naming, manifestFile: f}
	if err := other.load(); err != nil {
		return nil, err
	}
	return other, other.countDeletions(ctx)
}

func (s *Snapshot) readManifest(ctx context.Context, version uint64) (*manifestFile, error) {
	name := s.naming.file(version)
	data, err := store.ReadAll(ctx, s.store, name)
	if err != nil {
		return nil, err
	}
	f, err := parseManifest(s.store.Path(name), data)
	if err == nil && f.manifest.Version != version {
		return nil, fault.Damaged("%s says that it is version %d; restore it from a backup", f.name, f.manifest.Version)
	}
	return f, err
}

// Blank is a table that does not exist yet. Its one snapshot is version 0, and a
// commit on that creates it.
type Blank struct{ snapshot *Snapshot }

// Latest implements table.Table.
func (b Blank) Latest(context.Context) (table.Snapshot, error) { return b.snapshot, nil }

// CheckAbsent fails if there is a table at t.
func (t Table) CheckAbsent(ctx context.Context) error {
	root, _, _, err := t.find(ctx, listNewest)
	if err == nil {
		return errExists(root)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func errExists(root store.Store) error {
	return fault.Input("there is already a table at %s; add rows with graft append or graft merge, or choose another path", root.Path(""))
}

// NewBlank prepares the creation of a table.
func (t Table) NewBlank(ctx context.Context, columns *arrow.Schema, format file.Version, stableRowIDs bool) (Blank, error) {
	root, err := store.At(ctx, string(t))
	if err != nil {
		return Blank{}, err
	}
	tree, err := schema.FromArrow(columns)
	if err != nil {
		return Blank{}, err
	}
	m := &pb.Manifest{Fields: tree.Proto(), SchemaMetadata: tree.Metadata, DataFormat: &pb.DataFormat{FileFormat: "lance", Version: format.String()}}
	if stableRowIDs {
		m.ReaderFeatureFlags, m.WriterFeatureFlags = flagStableRowIDs, flagStableRowIDs
	}
	s := &Snapshot{store: root, manifestFile: &manifestFile{name: root.Path(""), manifest: m}}
	return Blank{s}, s.load()
}

// transaction returns what made a version, or nil if that was not recorded.
func (s *Snapshot) transaction(ctx context.Context, f *manifestFile) (*pb.Transaction, error) {
	t := &pb.Transaction{}
	if at := cmp.Or(f.manifest.TransactionSection, f.manifest.OldTransactionSection); at != nil {
		return t, f.section(*at, t)
	}
	if !fs.ValidPath(f.manifest.TransactionFile) {
		return nil, nil
	}
	name := transactionsDir + "/" + f.manifest.TransactionFile
	data, err := store.ReadAll(ctx, s.store, name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err == nil && proto.Unmarshal(data, t) != nil {
		err = fault.Damaged("%s is no transaction; restore it from a backup", s.store.Path(name))
	}
	return t, err
}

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

// History summarises every version, oldest first. It needs no support for the
// features that a version uses.
func (t Table) History(ctx context.Context) (history []Summary, err error) {
	root, versions, scheme, err := t.list(ctx)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{store: root, naming: scheme}
	for _, version := range versions {
		f, err := s.readManifest(ctx, version)
		if errors.Is(err, fs.ErrNotExist) { // cleaned up since the listing
			continue
		}
		if err != nil {
			return nil, err
		}
		transaction, err := s.transaction(ctx, f)
		if err != nil {
			return nil, err
		}
		line := Summary{Version: version, Time: f.Time(), Operation: operationName(transaction, version), Transaction: transaction.GetUuid()}
		line.CommitID, line.Merge = table.Recorded(transaction.GetTransactionProperties())
		for _, fragment := range f.manifest.Fragments {
			line.Rows += int64(fragment.PhysicalRows - fragment.DeletionFile.GetNumDeletedRows())
		}
		history = append(history, line)
	}
	return history, nil
}

// Time is when the version was committed.
func (f *manifestFile) Time() time.Time {
	return time.Unix(f.manifest.Timestamp.GetSeconds(), int64(f.manifest.Timestamp.GetNanos())).UTC()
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
