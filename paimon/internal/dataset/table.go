package dataset

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/internal/table/tablebase"
	"github.com/lakegraft/graft/paimon/internal/catalog"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// Table is an open table.
type Table struct {
	tablebase.Table
	store store.Store // the table's
	// isSource is set by AsSource.
	isSource bool
	guess    *atomic.Uint64 // see fileLog
	branch   *branchOf      // nil for the main branch
	catalog  *catalog.Table // nil unless it was found in a REST catalog
}

var _ table.Table = (*Table)(nil)

// withBase returns a copy of t that has other stores or caches.
func (t *Table) withBase(base tablebase.Table) *Table {
	other := *t
	other.Table = base
	other.store = base.Store()
	if t.branch != nil {
		other.store = branchStore{own: base.Store(), shared: t.branch.main.store}
	}
	return &other
}

// Open returns the table or the branch at a location. Check says whether there is one.
func Open(ctx context.Context, location string, settings tablebase.Settings) (*Table, error) {
	t, err := openFolder(ctx, location, settings)
	if err != nil {
		return nil, err
	}
	return t.findOwner(ctx)
}

// openFolder takes a location for that of a main branch, and touches no storage.
func openFolder(ctx context.Context, location string, settings tablebase.Settings) (*Table, error) {
	guess := new(atomic.Uint64)
	entry, _ := settings.Entry.(*catalog.Table)
	base, err := tablebase.Open(ctx, location, settings, func(root store.Store) table.Log {
		if entry != nil {
			return entry.Log(fileLog{root, guess})
		}
		return fileLog{root, guess}
	})
	if err != nil {
		return nil, err
	}
	return &Table{Table: base, store: base.Store(), guess: guess, catalog: entry}, nil
}

// Store implements table.Table. That of a branch also has the files that all branches share.
func (t *Table) Store() store.Store { return t.store }

// With implements table.Table.
func (t *Table) With(wrap store.Wrapper) table.Table {
	wrapped := t.withBase(t.Wrapped(wrap))
	if t.branch == nil {
		return wrapped
	}
	main := t.branch.main
	return wrapped.asBranch(t.branch.name, main.withBase(main.Wrapped(wrap)))
}

// AsSource returns the table as the source of a merge or a create. The schemas of its
// snapshots lack the rules for writers, which a table that is made from it must not inherit.
func (t *Table) AsSource() *Table {
	source := *t
	source.isSource = true
	return &source
}

// Check fails with fs.ErrNotExist unless the location has a schema.
func (t *Table) Check(ctx context.Context) error {
	steps := []table.Check{func(ctx context.Context) error {
		if t.branch != nil {
			return t.checkBranch(ctx)
		}
		_, err := t.newestSchemaID(ctx)
		return err
	}}
	if store.IsRemote(t.store) && !t.isManaged() { // which saves the first operation a round trip
		steps = append(steps, func(ctx context.Context) error {
			hint, _ := fileLog{t.store, t.guess}.hint(ctx)
			t.guess.Store(hint)
			return nil
		})
	}
	return commit.CheckAll(ctx, steps...)
}

// open loads a snapshot file with the schema of its time or, if current is set, with
// the newest schema, which no snapshot need name yet.
func (t *Table) open(ctx context.Context, file table.Head, current bool) (*Snapshot, error) {
	h, err := t.parseHead(file)
	if err != nil {
		return nil, err
	}
	if isTagged(file) { // the log cannot say whether the caches are of its table
		fresh, err := Open(ctx, t.Location(), t.Settings())
		if err != nil {
			return nil, err
		}
		fresh.isSource = t.isSource
		return fresh.load(ctx, h, current)
	}
	base, err := t.ForVersion(ctx, file)
	if err != nil {
		return nil, err
	}
	t = t.withBase(base)
	if !current {
		return t.load(ctx, h, false)
	}
	if last, ok := t.Last.Load().(*Snapshot); ok && last.Head().Is(file) && last.schema.ID == h.SchemaID {
		unchanged, err := t.isNewestSchema(ctx, h, last.schema)
		if err != nil {
			return nil, err
		}
		if unchanged {
			return &Snapshot{Table: t, state: last.state, schema: last.schema}, nil
		}
	}
	s, err := t.load(ctx, h, true)
	if err == nil {
		err = s.checkNoFallback()
	}
	if err != nil {
		return nil, err
	}
	t.Last.Store(s)
	return s, nil
}

// At returns a version with the schema of its time or, for 0, the table as it is.
// It looks again if the snapshot that it found expires before its manifests are read.
func (t *Table) At(ctx context.Context, version uint64) (_ *Snapshot, err error) {
	if version == 0 {
		defer t.prefetchLists(ctx)()
	}
	if version > 0 || !t.isManaged() {
		if err := t.checkInCatalog(ctx); err != nil {
			return nil, err
		}
	}
	for {
		var file table.Head
		if version == 0 {
			file, err = t.Log().Latest(ctx)
		} else {
			file, err = t.namedVersion(ctx, version)
		}
		if err != nil {
			return nil, err
		}
		s, err := t.open(ctx, file, version == 0)
		if !t.hasExpired(ctx, file, err) {
			return s, err
		}
	}
}

// hasExpired says whether the failure to load a snapshot only means that it is gone by now.
func (t *Table) hasExpired(ctx context.Context, file table.Head, failure error) bool {
	if !errors.Is(failure, fault.ErrDamaged) || file.Version == 0 {
		return false
	}
	present, err := t.has(ctx, file)
	return err == nil && !present
}

// Latest implements table.Table.
func (t *Table) Latest(ctx context.Context) (table.Snapshot, error) {
	s, err := t.At(ctx, 0)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Snapshot implements table.Table. It gives the version the newest schema, as
// Latest did. If that has changed since, no commit will succeed.
func (t *Table) Snapshot(ctx context.Context, version uint64) (_ table.Snapshot, err error) {
	var file table.Head
	if version > 0 {
		file, err = t.namedVersion(ctx, version)
		if err != nil {
			return nil, err
		}
	}
	s, err := t.open(ctx, file, true)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// prefetchLists reads the manifest lists of the snapshot that is likely to be the newest,
// while the log makes sure of that. Their names are random, so the store may keep them
// whichever table they prove to be of.
func (t *Table) prefetchLists(ctx context.Context) (wait func()) {
	guess := t.guess.Load()
	if last, ok := t.Last.Load().(*Snapshot); guess == 0 || ok && last.Version() == guess {
		return func() {}
	}
	return store.Prefetch(ctx, []store.Need{{Find: func() {
		if h, err := t.readHead(ctx, guess); err == nil {
			_, _ = t.readContents(ctx, h)
		}
	}}})
}

// load reads all the metadata of a snapshot, with the schema that current chooses, as for open.
func (t *Table) load(ctx context.Context, h head, current bool) (*Snapshot, error) {
	return t.loadWith(ctx, h, func(ctx context.Context) (*schema.Schema, error) { return t.chooseSchema(ctx, h, current) })
}

func (t *Table) loadWith(ctx context.Context, h head, findSchema func(context.Context) (*schema.Schema, error)) (s *Snapshot, err error) {
	s = &Snapshot{Table: t, state: &state{head: h, byID: map[uint64]*group{}}}
	entriesCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	loadSchema := func(ctx context.Context) (err error) {
		s.schema, err = findSchema(ctx)
		if err == nil {
			err = s.checkKind()
		}
		if err != nil {
			cancel()
		}
		return err
	}
	loadEntries := func(context.Context) (err error) {
		s.contents, err = t.readContents(entriesCtx, h)
		if err == nil {
			s.entries, err = t.readEntries(entriesCtx, s.manifests.items)
		}
		return err
	}
	// A refusal of the schema comes first, since it can explain the manifests' failure.
	if err := commit.CheckAll(ctx, loadSchema, loadEntries); err != nil {
		return nil, err
	}
	s.entries.items, err = liveEntries(s.entries.items)
	if err != nil {
		return nil, s.damagedSnapshot(err)
	}
	if err := s.formGroups(ctx); err != nil {
		return nil, err
	}
	return s, s.attachVectors(ctx)
}
