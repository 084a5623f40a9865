package dataset

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// group is the data files of one fragment. In a data-evolution table those are the files of
// one range of row ids, apart from those of blobs or vectors. In any other it is one file.
type group struct {
	// id is the fragment's: the first row id with data evolution, and otherwise from fileID.
	id uint64
	// first is the first row id, or 0 if the file has none.
	first, rows int64
	partition   []row.Value
	files       []dataFile // newest first
	// blobs are the blob files that have any of its rows, newest first.
	blobs []dataFile
	// dedicated are the blob and vector files that start in it, and spanned says that it shares
	// such a file with another group.
	dedicated []dataFile
	spanned   bool
	// anchor is the oldest file, under whose name the deletions are filed.
	anchor dataFile
	index  *meta.IndexFile
	vector meta.Vector

	// In a primary-key table, the file belongs to a tree, and has a place in a section (see sectionOf).
	tree    *tree
	section *section
	place   int
	// position is its place among all groups.
	position int
}

var noFile = dataFile{Entry: &meta.Entry{}}

// fileWith returns the file that a field comes from, and the field's place among
// that file's, or -1 if the field is NULL throughout.
func (g *group) fileWith(id int) (dataFile, int) {
	for _, d := range g.files {
		if at := schema.WithID(d.fields, id); at >= 0 {
			return d, at
		}
	}
	return noFile, -1
}

// overlaps says whether a global index has any of the group's row ids.
func (g *group) overlaps(index *meta.GlobalIndex) bool {
	return index.First < g.first+g.rows && index.Last >= g.first
}

func (s *Snapshot) group(fragment uint64) (*group, error) {
	if g := s.byID[fragment]; g != nil {
		return g, nil
	}
	if s.excerpt != nil {
		return nil, table.NotInExcerpt("fragment %d", fragment)
	}
	return nil, fmt.Errorf("version %d of %s has no fragment %d", s.Version(), s.store.Path(""), fragment)
}

// dataFile is a live entry, with the fields that it holds as its own schema has them.
type dataFile struct {
	*meta.Entry
	fields []schema.Field
}

func (d dataFile) first() int64 { return *cmp.Or(d.File.FirstRowID, new(int64)) }

// dedicated says that the file holds blobs or vectors, in a format of their own,
// for any part of a group or of several.
func (d dataFile) dedicated() bool {
	name := d.File.Name
	return strings.HasSuffix(name, ".blob") || strings.HasSuffix(name, ".video") || strings.Contains(name, ".vector.")
}

// describeFile checks an entry, and finds the fields of its file. It adds the schemas that
// it reads to schemas.
func (s *Snapshot) describeFile(ctx context.Context, e *meta.Entry, schemas map[int64]*schema.Schema) (_ dataFile, err error) {
	file := &e.File
	if file.FirstRowID == nil && s.schema.Kind() == schema.DataEvolution {
		return dataFile{}, fault.Unsupported("the data file %s of %s has no first row id, which data evolution needs; rewrite the table with Paimon", file.Name, s.store.Path(""))
	}
	if first := (dataFile{Entry: e}).first(); first < 0 || file.Rows < 0 || file.Rows > math.MaxInt32 || first > math.MaxInt64-file.Rows || strings.ContainsAny(file.Name, `/\`) {
		return dataFile{}, s.damagedSnapshot(fmt.Errorf("the name or the row ids of %s are impossible", file.Name))
	}
	own := schemas[file.SchemaID]
	if own == nil {
		own, err = s.readSchema(ctx, s.head, file.SchemaID)
		if err != nil {
			return dataFile{}, err
		}
		schemas[own.ID] = own
	}
	d := dataFile{e, own.Ordinary}
	if file.Columns == nil {
		return d, nil
	}
	d.fields = nil
	for _, name := range *file.Columns {
		switch c, parent := own.Named(name), own.ParentOf(name); {
		case c >= 0:
			d.fields = append(d.fields, own.Fields[c])
		case parent >= 0:
			pruned, ok := own.Fields[parent].Pruned(*file.Columns)
			if !ok {
				return d, s.damagedSnapshot(fmt.Errorf("%s has a child of column %q that its schema lacks", file.Name, pruned.Name))
			}
			if schema.WithID(d.fields, pruned.ID) < 0 && !slices.Contains(*file.Columns, pruned.Name) {
				d.fields = append(d.fields, pruned)
			}
		case storesLineage(s.schema) && name == schema.RowID.Name:
			d.fields = append(d.fields, schema.RowID)
		case storesLineage(s.schema) && name == schema.SequenceNumber.Name:
			d.fields = append(d.fields, schema.SequenceNumber)
		case !schema.Reserved(name):
			return d, s.damagedSnapshot(fmt.Errorf("%s has a column %q, which its schema lacks", file.Name, name))
		}
	}
	return d, nil
}

// formGroups sorts the live data files into groups.
func (s *Snapshot) formGroups(ctx context.Context) error {
	var files, dedicated []dataFile
	schemas := map[int64]*schema.Schema{s.schema.ID: s.schema}
	s.dedicatedFields = map[int]bool{}
	for _, e := range s.entries.items {
		d, err := s.describeFile(ctx, e, schemas)
		switch {
		case err != nil:
			return err
		case d.dedicated():
			for _, f := range d.fields {
				s.dedicatedFields[f.ID] = true
			}
			dedicated = append(dedicated, d)
		case d.File.Rows > 0:
			files = append(files, d)
		}
	}
	if s.schema.Kind() != schema.DataEvolution {
		err := s.groupByFile(files)
		if err == nil && s.schema.Kind() == schema.PrimaryKey {
			s.formTrees()
		}
		return err
	}
	if err := s.groupByRange(files); err != nil {
		return err
	}
	s.attachDedicated(dedicated)
	return nil
}

// attachDedicated gives each group its blob and vector files.
func (s *Snapshot) attachDedicated(files []dataFile) {
	slices.SortStableFunc(files, func(a, b dataFile) int {
		return cmp.Or(cmp.Compare(b.File.MaxSequence, a.File.MaxSequence), cmp.Compare(a.first(), b.first()))
	})
	for _, d := range files {
		over := s.groupsIn(d.first(), d.File.Rows)
		for i, g := range over {
			if d.holdsBlobs() && d.File.Rows > 0 {
				g.blobs = append(g.blobs, d)
			}
			if i == 0 {
				g.dedicated = append(g.dedicated, d)
			}
			g.spanned = g.spanned || len(over) > 1
		}
	}
}

// groupsIn returns the groups that have any of so many row ids from first on.
func (s *Snapshot) groupsIn(first, rows int64) []*group {
	from, _ := slices.BinarySearchFunc(s.groups, first, func(g *group, id int64) int { return cmp.Compare(g.first+g.rows-1, id) })
	to, _ := slices.BinarySearchFunc(s.groups, first+rows, func(g *group, id int64) int { return cmp.Compare(g.first, id) })
	return s.groups[from:max(from, to)]
}

// groupByFile makes a group of each file. They are in the order of their partitions and
// buckets, and then in that in which they were written.
func (s *Snapshot) groupByFile(files []dataFile) error {
	slices.SortStableFunc(files, func(a, b dataFile) int {
		return cmp.Or(bytes.Compare(a.Partition, b.Partition), cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.File.MinSequence, b.File.MinSequence))
	})
	types := s.schema.PartitionTypes()
	for _, d := range files {
		values, err := row.Decode(d.Partition, types)
		if err != nil {
			return s.damagedSnapshot(err)
		}
		g := &group{id: fileID(d.Entry), first: d.first(), rows: d.File.Rows, partition: values, files: []dataFile{d}, anchor: d}
		if s.byID[g.id] != nil {
			return s.damagedSnapshot(fmt.Errorf("it has the file %s twice", d.File.Name))
		}
		s.groups = append(s.groups, g)
		s.byID[g.id] = g
	}
	return nil
}

// fileID is the fragment id of a file. It stays the same from snapshot to snapshot, also
// when the file changes its level.
func fileID(e *meta.Entry) uint64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d/%s/%s", e.Bucket, e.File.Name, e.Partition))
	return binary.BigEndian.Uint64(sum[:]) >> 1
}

// groupByRange makes a group of each range of row ids, and checks that no two overlap.
func (s *Snapshot) groupByRange(files []dataFile) error {
	slices.SortStableFunc(files, func(a, b dataFile) int {
		return cmp.Or(cmp.Compare(a.first(), b.first()), cmp.Compare(b.File.MaxSequence, a.File.MaxSequence))
	})
	g, types := &group{}, s.schema.PartitionTypes()
	for _, d := range files {
		values, err := row.Decode(d.Partition, types)
		switch {
		case err != nil:
			return s.damagedSnapshot(err)
		case d.first() >= g.first+g.rows:
			g = &group{id: uint64(d.first()), first: d.first(), rows: d.File.Rows, partition: values, anchor: d}
			s.groups, s.byID[g.id] = append(s.groups, g), g
		case d.first() != g.first || d.File.Rows != g.rows || !slices.EqualFunc(values, g.partition, row.Value.Equals):
			return s.damagedSnapshot(fmt.Errorf("the row ids of %s and %s overlap, but their ranges or partitions differ", g.anchor.File.Name, d.File.Name))
		case d.File.MaxSequence < g.anchor.File.MaxSequence || d.File.Name < g.anchor.File.Name:
			g.anchor = d
		}
		g.files = append(g.files, d)
	}
	if g.first+g.rows > s.head.NextRowID {
		return s.damagedSnapshot(errors.New("its next row id is one that a row has"))
	}
	return nil
}

// attachVectors gives each group its deletions, and lists the fragments.
func (s *Snapshot) attachVectors(ctx context.Context) error {
	anchored := make(map[string]*group, len(s.groups))
	// Paimon reads a table without its vectors once the option is off, unless it has data evolution.
	if s.schema.Kind() == schema.DataEvolution || s.schema.Enabled(optionVectors) {
		for _, g := range s.groups {
			anchored[g.anchor.File.Name] = g
		}
	}
	for i := range s.indexes.items {
		index := &s.indexes.items[i]
		for _, v := range meta.Items(index.Vectors) {
			if g := anchored[v.DataFile]; g != nil && g.index != nil {
				return s.damagedSnapshot(fmt.Errorf("%s has two deletion vectors", v.DataFile))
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
		f := table.Fragment{ID: g.id, Rows: g.rows, Deleted: *cmp.Or(g.vector.Count, new(int64))}
		s.fragments[i] = f
		if f.Deleted < 0 || f.Deleted > f.Rows {
			return s.damagedSnapshot(fmt.Errorf("%s has more deleted rows than rows", g.anchor.File.Name))
		}
	}
	return nil
}
