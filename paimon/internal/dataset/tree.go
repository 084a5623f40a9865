package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// keyedState is what only a snapshot of a primary-key table has.
type keyedState struct {
	engine schema.Engine
	trees  map[string]*tree // by treeID.key
	// The rest is by partition.
	partitionBuckets map[string]int32
	hashIndexes      map[string][]*meta.IndexFile
	// mixedBuckets, if set, is a file that was written for other buckets than the rest of its partition.
	mixedBuckets *group
}

// treeID names one bucket of one partition.
type treeID struct {
	Partition []byte
	Bucket    int32
}

func (id treeID) key() string { return fmt.Sprintf("%d/%s", id.Bucket, id.Partition) }

// tree is the files of one bucket of a primary-key table, which Paimon calls an LSM tree.
type tree struct {
	treeID
	// files has a group for each, and pending those of level 0 that readers leave out.
	files, pending []*group
	// vectors and hashes are its index files, or nil.
	vectors, hashes *meta.IndexFile

	sections func() ([]*section, error)
}

// hashIndex is the type of the index files that list the keys of a dynamic bucket.
const hashIndex = "HASH"

// all returns the files, pending ones too.
func (t *tree) all() []*group { return slices.Concat(t.files, t.pending) }

func (g *group) level() int32 { return g.anchor.File.Level }

// mayRetract says whether a file may hold retractions.
func (g *group) mayRetract() bool {
	count := g.anchor.File.DeletedRows
	return count == nil || *count > 0
}

// highestSequence is the lowest number of all if the tree has no files.
func (t *tree) highestSequence() int64 {
	highest := int64(math.MinInt64)
	for _, g := range t.all() {
		highest = max(highest, g.anchor.File.MaxSequence)
	}
	return highest
}

// tree returns the tree of a bucket, which may be empty.
func (s *Snapshot) tree(id treeID) *tree {
	if t := s.trees[id.key()]; t != nil {
		return t
	}
	return &tree{treeID: id}
}

// formTrees sorts the groups into trees, and takes out those that Paimon's readers do not see:
// files that wait for a bucket, and level 0 where only a compaction makes rows of it.
func (s *Snapshot) formTrees() {
	s.trees = map[string]*tree{}
	s.partitionBuckets = s.bucketCounts()
	s.hashIndexes = map[string][]*meta.IndexFile{}
	treeOf := func(id treeID) *tree {
		t := s.tree(id)
		if t.sections == nil {
			t.sections = sync.OnceValues(func() ([]*section, error) { return s.formSections(t) })
			s.trees[id.key()] = t
		}
		return t
	}
	skipsLevel0 := s.engine.Name == schema.FirstRow
	if s.schema.Enabled(optionVectors) {
		skipsLevel0 = !s.schema.Enabled("deletion-vectors.merge-on-read")
	}
	s.groups = slices.DeleteFunc(s.groups, func(g *group) bool {
		t := treeOf(treeID{g.anchor.Partition, g.anchor.Bucket})
		g.tree = t
		if count := g.anchor.Buckets; t.Bucket < 0 || count > 0 && count != s.partitionBuckets[string(t.Partition)] {
			s.mixedBuckets = g
		}
		// Once the table has been given a number of buckets, readers see the files that were waiting for one.
		waitsForBucket := t.Bucket < 0 && s.schema.Buckets == schema.PostponedBuckets
		if waitsForBucket || skipsLevel0 && g.level() == 0 {
			t.pending = append(t.pending, g)
			delete(s.byID, g.id)
			return true
		}
		t.files = append(t.files, g)
		return false
	})
	for i, g := range s.groups {
		g.position = i
	}
	for i := range s.indexes.items {
		switch index := &s.indexes.items[i]; index.Type {
		case meta.DeletionVectors:
			treeOf(treeID{index.Partition, index.Bucket}).vectors = index
		case hashIndex:
			treeOf(treeID{index.Partition, index.Bucket}).hashes = index
			s.hashIndexes[string(index.Partition)] = append(s.hashIndexes[string(index.Partition)], index)
		}
	}
}

// section is files of a tree whose keys no other file of the tree can have.
type section struct {
	files []*group
	// first is the one among them that comes first in the table.
	first *group

	// resolved has an entry for each file, once the section has been read. Its reader holds
	// the lock, which is a channel so that waiting for it can be cancelled.
	resolved atomic.Pointer[[]resolution]
	lock     chan struct{}
}

// isPlain says that all its records are rows, but for those in a deletion vector.
func (sec *section) isPlain() bool { return len(sec.files) == 1 && !sec.first.mayRetract() }

func (sec *section) tryLock() bool {
	select {
	case sec.lock <- struct{}{}:
		return true
	default:
		return false
	}
}

func (sec *section) unlock() { <-sec.lock }

// formSections parts the files that readers see. Above level 0, a table with deletion
// vectors or the engine first-row has each key once, so its files stand alone.
func (s *Snapshot) formSections(t *tree) (sections []*section, _ error) {
	hasLevel0 := slices.ContainsFunc(t.files, func(g *group) bool { return g.level() == 0 })
	var parts [][]*group
	if hasLevel0 || !s.schema.Enabled(optionVectors) && s.engine.Name != schema.FirstRow {
		var err error
		parts, err = s.overlapping(t.files)
		if err != nil {
			return nil, err
		}
	} else {
		parts = slices.Collect(slices.Chunk(t.files, 1))
	}
	for _, files := range parts {
		first := slices.MinFunc(files, func(a, b *group) int { return a.position - b.position })
		sections = append(sections, &section{files: files, first: first, lock: make(chan struct{}, 1)})
		for i, g := range files {
			g.section = sections[len(sections)-1]
			g.place = i
		}
	}
	return sections, nil
}

// keyRange is the lowest and the highest key of a file.
type keyRange struct{ low, high []row.Value }

func (s *Snapshot) keyRange(g *group) (keyRange, error) {
	r, err := s.decodeRange(g.anchor.File.MinKey, g.anchor.File.MaxKey)
	if err != nil {
		return r, s.damagedSnapshot(fmt.Errorf("for %s, %w", g.anchor.File.Name, err))
	}
	return r, nil
}

func (s *Snapshot) decodeRange(low, high []byte) (r keyRange, _ error) {
	types := s.schema.Types(s.schema.Key)
	var lowErr, highErr error
	r.low, lowErr = row.Decode(low, types)
	r.high, highErr = row.Decode(high, types)
	isNull := func(v row.Value) bool { return v.Null }
	if lowErr != nil || highErr != nil || slices.ContainsFunc(slices.Concat(r.low, r.high), isNull) {
		return r, errors.New("the range of keys is malformed")
	}
	return r, nil
}

// overlapping parts files so that those of different parts share no key. The parts are in
// the order of their keys.
func (s *Snapshot) overlapping(files []*group) (parts [][]*group, err error) {
	types := s.schema.Types(s.schema.Key)
	compare := func(a, b []row.Value) (order int) {
		for i := 0; i < len(types) && order == 0; i++ {
			order = row.Compare(a[i], b[i], types[i])
		}
		return order
	}
	ranges := make(map[*group]keyRange, len(files))
	for _, g := range files {
		ranges[g], err = s.keyRange(g)
		if err != nil {
			return nil, err
		}
	}
	files = slices.Clone(files)
	slices.SortFunc(files, func(a, b *group) int { return cmp.Or(compare(ranges[a].low, ranges[b].low), cmp.Compare(a.id, b.id)) })
	var highest []row.Value
	for _, g := range files {
		if highest == nil || compare(ranges[g].low, highest) > 0 {
			parts = append(parts, nil)
		}
		parts[len(parts)-1] = append(parts[len(parts)-1], g)
		if highest == nil || compare(ranges[g].high, highest) > 0 {
			highest = ranges[g].high
		}
	}
	return parts, nil
}

// sectionOf returns the section of a file that readers see.
func sectionOf(g *group) (*section, error) {
	if _, err := g.tree.sections(); err != nil {
		return nil, err
	}
	return g.section, nil
}

// describeFiles returns a text that is the same for just the same files and vectors.
func describeFiles(files []*group) string {
	var text strings.Builder
	for _, g := range files {
		fmt.Fprintf(&text, "%x ", g.id)
		if g.index != nil {
			fmt.Fprintf(&text, "%s@%d ", g.index.Name, g.vector.Offset)
		}
	}
	return text.String()
}

// keyedSince is Since for a primary-key table. A file loses rows when newer ones join its
// section, which takes no reading to see. If rows of it may have other values now, or have
// come back, it counts as removed and added again.
func (s *Snapshot) keyedSince(ctx context.Context, old *Snapshot) (c table.Changes, _ error) {
	kept := map[uint64]bool{}
	verdicts := map[[2]*section]sectionChange{}
	for _, was := range old.groups {
		g := s.byID[was.id]
		if g == nil {
			c.Removed = append(c.Removed, was.id)
			continue
		}
		then, thenErr := sectionOf(was)
		now, nowErr := sectionOf(g)
		if err := cmp.Or(thenErr, nowErr); err != nil {
			return c, err
		}
		change, known := verdicts[[2]*section{then, now}]
		if !known {
			change = compareSections(then, now)
			verdicts[[2]*section{then, now}] = change
		}
		gone := change != sectionSame
		back := gone && s.engine.Name == schema.PartialUpdate
		if change == sectionOther && !back {
			before, beforeErr := old.resolve(ctx, was)
			after, afterErr := s.resolve(ctx, g)
			if err := cmp.Or(beforeErr, afterErr); err != nil {
				return c, err
			}
			both := before.dead.AndCardinality(after.dead)
			gone = after.dead.GetCardinality() > both
			back = before.dead.GetCardinality() > both
		}
		kept[g.id] = !back
		if back {
			c.Removed = append(c.Removed, g.id)
		} else if gone {
			c.NewDeletions = append(c.NewDeletions, g.id)
		}
	}
	for _, g := range s.groups {
		if !kept[g.id] {
			c.Added = append(c.Added, g.id)
		}
	}
	return c, nil
}

type sectionChange uint8

const (
	sectionSame  sectionChange = iota
	sectionGrown               // it has further files, and is otherwise the same
	sectionOther
)

func compareSections(then, now *section) sectionChange {
	had := make(map[uint64]bool, len(then.files))
	for _, g := range then.files {
		had[g.id] = true
	}
	staying := slices.DeleteFunc(slices.Clone(now.files), func(g *group) bool { return !had[g.id] })
	switch {
	case describeFiles(staying) != describeFiles(then.files):
		return sectionOther
	case len(staying) < len(now.files):
		return sectionGrown
	}
	return sectionSame
}
