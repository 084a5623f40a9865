// Package dataset is Lance's table format: manifests, fragments, deletion files
// and commits. It implements the interfaces of package table.
package dataset

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"syscall"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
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
		return nil, f.errMisnamed()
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
