package dataset

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// Snapshot is one version of a table, seen through one schema.
type Snapshot struct {
	*Table
	*state
	schema *schema.Schema
	// schemaPending says that the table does not exist until the commit stores its schema.
	schemaPending bool
	// creating says that the commit must be the table's first.
	creating bool
	// unextended, if set, is the snapshot to which WithColumns added columns. Only its
	// schema is stored so far.
	unextended *Snapshot

	// copiesDescriptors lets a compaction read and write the BLOB columns that data files hold.
	copiesDescriptors bool

	bounds     sync.Map // by column
	traitsOnce sync.Once
	traits     table.Traits
	blobs      atomic.Pointer[blob.Rules]
}

// state is what a snapshot file leads to.
type state struct {
	contents
	head    head
	entries records[*meta.Entry] // the live ones

	groups    []*group // by row id
	byID      map[uint64]*group
	fragments []table.Fragment
	// dedicatedFields has the ids of the fields that blob or vector files hold.
	dedicatedFields map[int]bool
	misplaced       pathsByName
	keyedState
	// excerpt is set if the entries and the index files are not all of the snapshot's.
	excerpt *excerpt
}

// Version implements table.Snapshot. A table without a snapshot is at version 0.
func (s *Snapshot) Version() uint64 { return s.head.ID }

// Head implements table.Snapshot.
func (s *Snapshot) Head() table.Head { return s.head.file }

// Schema implements table.Snapshot. Its fields carry their table.Rules, except in a source.
func (s *Snapshot) Schema() *arrow.Schema {
	if s.isSource {
		return s.Declared()
	}
	return s.schema.WithRules
}

// Declared is the schema as users see it, without those rules.
func (s *Snapshot) Declared() *arrow.Schema { return s.schema.Arrow }

// Fragments implements table.Snapshot.
func (s *Snapshot) Fragments() []table.Fragment { return s.fragments }

// Definition is the schema file.
func (s *Snapshot) Definition() *schema.Schema { return s.schema }

// Files counts the live data files.
func (s *Snapshot) Files() int { return len(s.entries.items) }

// GlobalIndexes describes each by its type and column.
func (s *Snapshot) GlobalIndexes() []string {
	described := []string{}
	for _, index := range s.indexes.items {
		if index.Global == nil {
			continue
		}
		if c := schema.WithID(s.schema.Fields, int(index.Global.Field)); c >= 0 {
			described = append(described, index.Type+" on "+s.schema.Fields[c].Name)
		}
	}
	slices.Sort(described)
	return slices.Compact(described)
}

// Time is when the version was committed.
func (s *Snapshot) Time() time.Time { return time.UnixMilli(s.head.TimeMillis).UTC() }

var errNoDelete = fault.Unsupported("deleting rows of a Paimon table needs its option deletion-vectors.enabled to be true; set that, or mark the rows with an update")

// Traits implements table.Snapshot. They take a look at every column, so they are kept.
func (s *Snapshot) Traits() table.Traits {
	s.traitsOnce.Do(func() { s.traits = s.findTraits() })
	return s.traits
}

func (s *Snapshot) findTraits() table.Traits {
	t := table.Traits{
		RowID: arrow.Field{Name: "_ROW_ID", Type: arrow.PrimitiveTypes.Int64}, StableRowIDs: true,
		Remote: store.IsRemote(s.store), Partition: s.schema.Partition,
		NoMove:        fault.Unsupported("a Paimon table keeps each row in its place, so an update replaces columns; leave out --write-mode rows"),
		NoNewChildren: fault.Unsupported("graft does not change the structs of a Paimon table, which ALTER TABLE does"),
	}
	t.Variants = true
	t = s.withBlobTraits(t)
	if s.schema.Kind() == schema.Append {
		return s.appendTraits(t)
	}
	if s.schema.Kind() == schema.PrimaryKey {
		return s.keyedTraits(t)
	}
	if !s.schema.Enabled(optionVectors) {
		t.NoDelete = errNoDelete
	}
	return t
}

// Since implements table.Snapshot. A group counts as removed and added again if its
// range was cut anew, as by a compaction, or if deleted rows came back, as by a restore.
func (s *Snapshot) Since(ctx context.Context, older table.Snapshot) (c table.Changes, _ error) {
	old := older.(*Snapshot)
	if err := s.checkWhole(); err != nil {
		return c, err
	}
	if err := old.checkSameTable(ctx); err != nil {
		return c, err
	}
	if !old.schema.Equals(s.schema) {
		return table.Changes{Incompatible: true}, nil
	}
	if s.schema.Kind() == schema.PrimaryKey {
		return s.keyedSince(ctx, old)
	}
	kept := map[uint64]bool{}
	c.Rewritten = map[uint64][]int{}
	for _, was := range old.groups {
		id := was.id
		g := s.byID[id]
		if g == nil || g.rows != was.rows || !slices.EqualFunc(g.partition, was.partition, row.Value.Equals) {
			c.Removed = append(c.Removed, id)
			c.Renumbered = c.Renumbered || s.mayHaveRenumbered(old, was)
			continue
		}
		gone, back, err := s.compareDeletions(ctx, g, old, was)
		if err != nil {
			return c, err
		}
		kept[id] = !back
		if back {
			c.Removed = append(c.Removed, id)
			continue
		}
		if gone {
			c.NewDeletions = append(c.NewDeletions, id)
		}
		for column, f := range s.schema.Fields {
			then, _ := was.fileWith(f.ID)
			now, _ := g.fileWith(f.ID)
			if (now.File.Name != then.File.Name || !sameBlobFiles(was, g, f.ID)) && s.checkColumn(column) == nil {
				c.Rewritten[id] = append(c.Rewritten[id], column)
			}
		}
	}
	for _, f := range s.fragments {
		if !kept[f.ID] {
			c.Added = append(c.Added, f.ID)
		}
	}
	return c, nil
}

// compareDeletions says whether a group has lost rows since an old snapshot, and
// whether it has got any back.
func (s *Snapshot) compareDeletions(ctx context.Context, g *group, old *Snapshot, was *group) (gone, back bool, err error) {
	if was.index == nil || g.index != nil && g.index.Name == was.index.Name && g.vector.Offset == was.vector.Offset {
		return was.index == nil && g.index != nil, false, nil
	}
	then, err := old.deleted(ctx, was)
	if err != nil {
		return false, false, err
	}
	now, err := s.deleted(ctx, g)
	if err != nil {
		return false, false, err
	}
	both := now.AndCardinality(then)
	return now.GetCardinality() > both, then.GetCardinality() > both, nil
}

func (s *Snapshot) damagedSnapshot(cause error) error {
	return s.damaged(numberedName(snapshotPrefix, s.head.ID), cause)
}
