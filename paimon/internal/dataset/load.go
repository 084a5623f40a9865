package dataset

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/cache"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// records is the content of an Avro file.
type records[T any] struct {
	items []T
	// unknown names a field that a rewrite would lose.
	unknown string
}

func (r *records[T]) add(more records[T]) {
	r.items, r.unknown = append(r.items, more.items...), cmp.Or(r.unknown, more.unknown)
}

// read reads a file of the manifest folder. No name gives no records. The caller may
// change the list, but nothing that its items point to.
func read[T any](ctx context.Context, t *Table, kind meta.Container[T], name string) (records[T], error) {
	if name == "" {
		return records[T]{}, nil
	}
	name = manifestDir + name
	if !fs.ValidPath(name) {
		return records[T]{}, t.damaged(manifestDir, fmt.Errorf("%q is no name of a manifest", name))
	}
	r, err := cache.Get(t.Metadata, name, func() (r records[T], size int64, err error) {
		data, err := store.ReadFixed(ctx, t.store, name)
		switch {
		case err != nil:
			return r, 0, missingIsDamage(t.store, name, err)
		case bytes.HasPrefix(data, []byte("ORC")), bytes.HasPrefix(data, []byte("PAR1")):
			return r, 0, fault.Unsupported("%s is no Avro file, and graft reads no other manifest.format", t.store.Path(name))
		}
		r.items, r.unknown, err = kind.Decode(data)
		if errors.Is(err, meta.ErrCodec) {
			return r, 0, fault.Unsupported("%s: %v; set the option manifest.compression to zstd, and compact the manifests with Paimon", t.store.Path(name), err)
		}
		if err != nil {
			return r, 0, t.damaged(name, err)
		}
		// The file is compressed, so its size in memory is an estimate.
		return r, 8*int64(len(data)) + 512*int64(len(r.items)), nil
	})
	r.items = slices.Clone(r.items)
	return r, err
}

// contents are the manifests and the index files of a snapshot.
type contents struct {
	manifests records[meta.Manifest]
	indexes   records[meta.IndexFile]
}

func (t *Table) readContents(ctx context.Context, h head) (c contents, err error) {
	var delta records[meta.Manifest]
	err = pool.Run(ctx, parallelCalls, 3, func(ctx context.Context, _, i int) (err error) {
		switch i {
		case 0:
			c.manifests, err = read(ctx, t, meta.Lists, h.Base)
		case 1:
			delta, err = read(ctx, t, meta.Lists, h.Delta)
		default:
			c.indexes, err = read(ctx, t, meta.IndexManifests, h.IndexManifest)
		}
		return err
	})
	c.manifests.add(delta)
	c.indexes.items = slices.DeleteFunc(c.indexes.items, func(i meta.IndexFile) bool { return i.Kind != meta.Add })
	return c, err
}

// readEntries returns the entries of manifests, in order.
func (t *Table) readEntries(ctx context.Context, manifests []meta.Manifest) (all records[*meta.Entry], err error) {
	parts := make([]records[*meta.Entry], len(manifests))
	err = pool.Run(ctx, parallelCalls, len(parts), func(ctx context.Context, _, i int) error {
		m := manifests[i]
		r, err := read(ctx, t, meta.Manifests, m.Name)
		if err != nil {
			return err
		}
		if int64(len(r.items)) < m.Added+m.Removed {
			return t.damaged(manifestDir+m.Name, fmt.Errorf("it has %d entries, and its list says %d", len(r.items), m.Added+m.Removed))
		}
		for k := range r.items {
			parts[i].items = append(parts[i].items, &r.items[k])
		}
		parts[i].unknown = r.unknown
		return nil
	})
	for _, part := range parts {
		all.add(part)
	}
	return all, err
}

// identity is what an entry that removes a file has in common with the one that
// added it.
type identity struct {
	partition, name, extra, index, external string
	bucket, level                           int32
}

func identify(e *meta.Entry) identity {
	f := &e.File
	return identity{string(e.Partition), f.Name, strings.Join(f.ExtraFiles, "/"), string(meta.Items(f.Index)), *cmp.Or(f.ExternalPath, new("")), e.Bucket, f.Level}
}

// live returns the entries of the files that remain. A removal may come before its
// addition, since Paimon can sort manifests.
func live(entries []*meta.Entry) (kept []*meta.Entry, _ error) {
	removed, added := map[identity]bool{}, make(map[identity]bool, len(entries))
	for _, e := range entries {
		if e.Kind == meta.Remove {
			removed[identify(e)] = true
		}
	}
	for _, e := range entries {
		switch id := identify(e); {
		case removed[id]:
		case e.Kind != meta.Add || added[id]:
			return nil, fmt.Errorf("its manifests add %s twice, or neither add nor remove it", e.File.Name)
		default:
			added[id], kept = true, append(kept, e)
		}
	}
	return kept, nil
}

func (t *Table) load(ctx context.Context, h head, schemaID int64) (s *Snapshot, err error) {
	s = &Snapshot{Table: t, state: &state{head: h, byID: map[uint64]*group{}}}
	s.schema, err = t.readSchema(ctx, schemaID)
	if err != nil {
		return nil, err
	}
	if err := s.checkKind(); err != nil {
		return nil, err
	}
	s.contents, err = t.readContents(ctx, h)
	if err != nil {
		return nil, err
	}
	s.entries, err = t.readEntries(ctx, s.manifests.items)
	if err != nil {
		return nil, err
	}
	s.entries.items, err = live(s.entries.items)
	if err != nil {
		return nil, s.broken(err)
	}
	if err := s.formGroups(ctx); err != nil {
		return nil, err
	}
	return s, s.attachVectors(ctx)
}

func (s *Snapshot) broken(cause error) error {
	return s.damaged(numberedName(snapshotPrefix, s.head.ID), cause)
}

// dataFile is a live entry, with the fields that it holds as its own schema has them.
type dataFile struct {
	*meta.Entry
	fields []schema.Field
}

func (d dataFile) first() int64 { return *d.File.FirstRowID }

// dedicated says that the file holds blobs or vectors, in a format of their own,
// for any part of a group or of several.
func (d dataFile) dedicated() bool {
	name := d.File.Name
	return strings.HasSuffix(name, ".blob") || strings.HasSuffix(name, ".video") || strings.Contains(name, ".vector.")
}

func (s *Snapshot) resolve(ctx context.Context, e *meta.Entry, schemas map[int64]*schema.Schema) (_ dataFile, err error) {
	file := &e.File
	if file.FirstRowID == nil {
		return dataFile{}, fault.Unsupported("the data file %s of %s has no first row id, which data evolution needs; rewrite the table with Paimon", file.Name, s.store.Path(""))
	}
	if first := *file.FirstRowID; first < 0 || file.Rows < 0 || file.Rows > math.MaxInt32 || first > math.MaxInt64-file.Rows || strings.ContainsAny(file.Name, `/\`) {
		return dataFile{}, s.broken(fmt.Errorf("the name or the row ids of %s are impossible", file.Name))
	}
	own := schemas[file.SchemaID]
	if own == nil {
		own, err = s.readSchema(ctx, file.SchemaID)
		if err != nil {
			return dataFile{}, err
		}
		schemas[own.ID] = own
	}
	d := dataFile{e, own.Fields}
	if file.Columns != nil {
		d.fields = nil
		for _, name := range *file.Columns {
			if c := own.Named(name); c >= 0 {
				d.fields = append(d.fields, own.Fields[c])
			} else if parent := own.ParentOf(name); parent >= 0 {
				s.patched[own.Fields[parent].ID] = true
			} else if !schema.Reserved(name) {
				return d, s.broken(fmt.Errorf("%s has a column %q, which its schema lacks", file.Name, name))
			}
		}
	}
	return d, nil
}

func (s *Snapshot) formGroups(ctx context.Context) error {
	var files []dataFile
	schemas := map[int64]*schema.Schema{s.schema.ID: s.schema}
	s.dedicated = map[int]bool{}
	s.patched = map[int]bool{}
	for _, e := range s.entries.items {
		d, err := s.resolve(ctx, e, schemas)
		switch {
		case err != nil:
			return err
		case d.dedicated():
			for _, f := range d.fields {
				s.dedicated[f.ID] = true
			}
		case d.File.Rows > 0:
			files = append(files, d)
		}
	}
	slices.SortStableFunc(files, func(a, b dataFile) int {
		return cmp.Or(cmp.Compare(a.first(), b.first()), cmp.Compare(b.File.MaxSequence, a.File.MaxSequence))
	})
	g, types := &group{}, s.schema.PartitionTypes()
	for _, d := range files {
		values, err := row.Decode(d.Partition, types)
		switch {
		case err != nil:
			return s.broken(err)
		case d.first() >= g.first+g.rows:
			g = &group{first: d.first(), rows: d.File.Rows, partition: values, anchor: d}
			s.groups, s.byID[uint64(g.first)] = append(s.groups, g), g
		case d.first() != g.first || d.File.Rows != g.rows || !slices.EqualFunc(values, g.partition, row.Value.Equals):
			return s.broken(fmt.Errorf("the row ids of %s and %s overlap, but their ranges or partitions differ", g.anchor.File.Name, d.File.Name))
		case d.File.MaxSequence < g.anchor.File.MaxSequence || d.File.Name < g.anchor.File.Name:
			g.anchor = d
		}
		g.files = append(g.files, d)
	}
	if g.first+g.rows > s.head.NextRowID {
		return s.broken(errors.New("its next row id is one that a row has"))
	}
	return nil
}

// attachVectors gives each group its deletions, and lists the fragments.
func (s *Snapshot) attachVectors(ctx context.Context) error {
	anchored := make(map[string]*group, len(s.groups))
	for _, g := range s.groups {
		anchored[g.anchor.File.Name] = g
	}
	for i := range s.indexes.items {
		index := &s.indexes.items[i]
		for _, v := range meta.Items(index.Vectors) {
			if g := anchored[v.DataFile]; g != nil && g.index != nil {
				return s.broken(fmt.Errorf("%s has two deletion vectors", v.DataFile))
			} else if g != nil {
				g.index, g.vector = index, v
			}
		}
	}
	s.fragments = make([]table.Fragment, len(s.groups))
	for i, g := range s.groups {
		if g.index != nil && g.vector.Count == nil {
			deleted, err := s.deleted(ctx, g)
			if err != nil {
				return err
			}
			g.vector.Count = new(int64(deleted.GetCardinality()))
		}
		f := table.Fragment{ID: uint64(g.first), Rows: g.rows, Deleted: *cmp.Or(g.vector.Count, new(int64))}
		s.fragments[i] = f
		if f.Deleted < 0 || f.Deleted > f.Rows {
			return s.broken(fmt.Errorf("%s has more deleted rows than rows", g.anchor.File.Name))
		}
	}
	return nil
}
