package dataset

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/bucket"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// verifyTrees checks all that the readers and writers of a primary-key table take on trust.
func (s *Snapshot) verifyTrees(ctx context.Context, f *table.Findings) error {
	for _, key := range slices.Sorted(maps.Keys(s.trees)) {
		t := s.trees[key]
		if len(t.files) == 0 {
			continue
		}
		belongs, err := s.bucketTest(ctx, t)
		if f.Note(err) != nil {
			return err
		}
		for _, g := range t.files {
			if err := f.Note(s.verifyRecords(ctx, g, belongs)); err != nil {
				return err
			}
		}
		if err := f.Note(s.verifyLevels(t)); err != nil {
			return err
		}
		if err := f.Note(s.verifyResolved(ctx, t)); err != nil {
			return err
		}
	}
	return nil
}

// bucketTest returns a function that says whether rows belong in a tree's bucket, or nil if
// nothing says which do. It looks only at the columns of the bucket key.
func (s *Snapshot) bucketTest(ctx context.Context, t *tree) (func([]arrow.Array) bool, error) {
	function, err := bucket.New(s.schema)
	if err != nil {
		return nil, err
	}
	if count := t.files[0].anchor.Buckets; count > 0 {
		return func(columns []arrow.Array) bool {
			return !slices.ContainsFunc(function.Buckets(nil, columns, count), func(b int32) bool { return b != t.Bucket })
		}, nil
	}
	if t.hashes == nil {
		return nil, nil
	}
	known := roaring.New()
	err = s.readHashIndex(ctx, t.files[0].partition, t.hashes, func(data []byte) error {
		for ; len(data) > 0; data = data[4:] {
			known.Add(binary.BigEndian.Uint32(data))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return func(columns []arrow.Array) bool {
		return !slices.ContainsFunc(function.Hashes(nil, columns), func(hash int32) bool { return !known.Contains(uint32(hash)) })
	}, nil
}

// verifyRecords holds the records of a file against its manifest entry and its bucket.
func (s *Snapshot) verifyRecords(ctx context.Context, g *group, belongs func([]arrow.Array) bool) error {
	in, err := s.newInput(ctx, g, 1)
	if err != nil {
		return err
	}
	file := &g.anchor.File
	in.allWanted = true
	var retractions int64
	// An input that is merged with no other comes a whole batch at a time.
	err = mergeByKey([]*input{in}, keyVisitor{alone: func(in *input, from, to int) error {
		if err := in.load(true); err != nil {
			return err
		}
		for at := from; at < to; at++ {
			r := record{in, at}
			if r.sequence() < file.MinSequence || r.sequence() > file.MaxSequence || r.kind() < kindInsert || r.kind() > kindDelete {
				return in.damaged(errors.New("a record has an unknown kind, or a sequence number outside the range that its manifest states"))
			}
			retractions += int64(r.kind() & 1)
		}
		keys, err := in.read(s.schema.BucketKey)
		if err != nil || belongs == nil {
			return err
		}
		columns := make([]arrow.Array, len(s.schema.Fields))
		for i, c := range s.schema.BucketKey {
			columns[c] = keys[i]
		}
		if !belongs(columns) {
			return in.damaged(errors.New("it has a key that belongs in another bucket, or that its bucket's hash index lacks, so a write can double that key"))
		}
		return nil
	}})
	if err == nil && file.DeletedRows != nil && *file.DeletedRows != retractions {
		return in.damaged(fmt.Errorf("it has %d retractions, and its manifest says %d", retractions, *file.DeletedRows))
	}
	return err
}

// verifyLevels checks that each level above 0 is one sorted run.
func (s *Snapshot) verifyLevels(t *tree) error {
	levels := map[int32][]*group{}
	for _, g := range t.files {
		levels[g.level()] = append(levels[g.level()], g)
	}
	delete(levels, 0)
	for level, files := range levels {
		parts, err := s.overlapping(files)
		if err != nil {
			return err
		}
		if len(parts) < len(files) {
			return s.damagedSnapshot(fmt.Errorf("the keys of two files of level %d of bucket %d overlap", level, t.Bucket))
		}
	}
	return nil
}

// verifyResolved finds the rows of a tree. If its files stand alone, it checks that no two
// have a row with the same key.
func (s *Snapshot) verifyResolved(ctx context.Context, t *tree) error {
	inputs := make([]*input, len(t.files))
	for i, g := range t.files {
		resolved, err := s.resolve(ctx, g)
		if err != nil {
			return err
		}
		inputs[i], err = s.newInput(ctx, g, len(t.files))
		if err != nil {
			return err
		}
		inputs[i].vector = resolved.dead
	}
	if !s.schema.Enabled(optionVectors) && s.engine.Name != schema.FirstRow {
		return nil
	}
	return mergeByKey(inputs, keyVisitor{
		wantsShared: true,
		alone:       func(*input, int, int) error { return nil },
		together: func(records []record) error {
			if rows := slices.DeleteFunc(records, record.isLeftOut); len(rows) > 1 {
				return refuse(rows[0], func(columns []arrow.Array, i int) error {
					return s.damagedSnapshot(fmt.Errorf("two rows have the primary key %s, as when two writers compact a bucket; graft compact keeps the newer", s.describeKey(columns, i)))
				})
			}
			return nil
		},
	})
}
