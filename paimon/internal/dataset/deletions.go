package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/cache"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// vectorPlace is where a deletion vector is stored.
type vectorPlace struct {
	file   string
	offset int64
}

// deleted reads the deletion vector of a group, into a bitmap that is the caller's own.
func (s *Snapshot) deleted(ctx context.Context, g *group) (*roaring.Bitmap, error) {
	if g.index == nil {
		return roaring.New(), nil
	}
	kept, err := cache.Get(s.Metadata, vectorPlace{g.index.Name, int64(g.vector.Offset)}, func() (*roaring.Bitmap, int64, error) {
		vectors, where, err := s.readVectors(ctx, g.partition, g.index, g.vector)
		if err != nil {
			return nil, 0, err
		}
		deleted := vectors[0]
		if !deleted.IsEmpty() && int64(deleted.Maximum()) >= g.rows {
			return nil, 0, fault.Damaged("%s is damaged: it deletes a row that %s does not have", where, g.vector.DataFile)
		}
		return deleted, int64(deleted.GetSizeInBytes()), nil
	})
	if err != nil {
		return nil, err
	}
	return kept.Clone(), nil
}

// readVectors reads some of the vectors of an index file.
func (s *Snapshot) readVectors(ctx context.Context, partition []row.Value, index *meta.IndexFile, wanted ...meta.Vector) (vectors []*roaring.Bitmap, where string, err error) {
	file, where, err := s.openFile(ctx, s.indexPath(partition, index), index.ExternalPath, index.Size)
	if err != nil {
		return nil, "", err
	}
	defer file.Close()
	from, to := index.Size, int64(0)
	for _, v := range wanted {
		start, end := v.Span(index.Size)
		from, to = min(from, start), max(to, end)
	}
	data := make([]byte, max(to-from, 0))
	if _, err := io.ReadFull(io.NewSectionReader(file, from, to-from), data); err != nil {
		return nil, "", err
	}
	for _, v := range wanted {
		start, end := v.Span(index.Size)
		deleted, err := meta.ParseVector(data[start-from : end-from])
		if err == nil && v.Count != nil && *v.Count != int64(deleted.GetCardinality()) {
			err = errors.New("a deletion vector does not have the rows that its manifest counts")
		}
		if err != nil {
			return nil, "", fault.Damaged("%s is damaged: %v", where, err)
		}
		vectors = append(vectors, deleted)
	}
	return vectors, where, nil
}

// DeleteRows implements table.Snapshot. It writes no file: vectors share theirs, so
// only the commit knows what to put in one.
func (s *Snapshot) DeleteRows(_ context.Context, fragment uint64, offsets *roaring.Bitmap) (table.Staged, error) {
	g, err := s.group(fragment)
	// In a primary-key table, only the job of the bucket can tell an updated row from a deleted one.
	isKeyed := s.schema.Kind() == schema.PrimaryKey
	if !isKeyed {
		err = cmp.Or(err, s.Traits().NoDelete)
	}
	if err != nil {
		return nil, err
	}
	offsets.RunOptimize()
	bitmap, err := offsets.ToBytes()
	if err != nil {
		return nil, err
	}
	if isKeyed {
		return staged{Keyed: &keyedWork{Deletions: []fileDeletion{{g.id, bitmap}}}}.encode()
	}
	return staged{Deletion: &deletion{g.id, g.first, g.rows, bitmap}}.encode()
}

// partitionVectors are the vectors of one partition that a commit writes anew.
type partitionVectors struct {
	group  *group // any of the partition's
	byFile map[string]*roaring.Bitmap
}

// newPartitionVectors starts those of a bucket, with none.
func (s *Snapshot) newPartitionVectors(partition []byte, bucket int32) (*partitionVectors, error) {
	values, err := row.Decode(partition, s.schema.PartitionTypes())
	if err != nil {
		return nil, s.damagedSnapshot(err)
	}
	place := &group{partition: values, anchor: dataFile{Entry: &meta.Entry{Partition: partition, Bucket: bucket}}}
	return &partitionVectors{place, map[string]*roaring.Bitmap{}}, nil
}

// delete replaces the index files of the groups that lose rows. The other vectors
// of those files move along.
func (d *draft) delete(ctx context.Context, deletions []*deletion) error {
	s, partitions := d.base, map[string]*partitionVectors{}
	for _, each := range deletions {
		g, err := s.sameGroup(each.First, each.Rows)
		if err != nil {
			return err
		}
		key := fmt.Sprintf("%d %s", g.anchor.Bucket, g.anchor.Partition)
		if partitions[key] == nil {
			partitions[key] = &partitionVectors{g, map[string]*roaring.Bitmap{}}
		}
		p := partitions[key]
		if g.index != nil && !d.dropped[g.index.Name] {
			vectors, _, err := s.readVectors(ctx, g.partition, g.index, *g.index.Vectors...)
			if err != nil {
				return err
			}
			for i, v := range *g.index.Vectors {
				p.byFile[v.DataFile] = vectors[i]
			}
			d.dropped[g.index.Name] = true
		}
		deleted, name := roaring.New(), g.anchor.File.Name
		if err := deleted.UnmarshalBinary(each.Offsets); err != nil {
			return err
		}
		if g.index != nil && p.byFile[name] == nil {
			return s.damagedSnapshot(fmt.Errorf("the deletion vector of %s is filed under another partition", name))
		} else if p.byFile[name] != nil {
			deleted.Or(p.byFile[name])
		}
		p.byFile[name] = deleted
	}
	for _, p := range partitions {
		if err := d.addVectors(p); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) addVectors(p *partitionVectors) error {
	s, names := d.base, slices.Sorted(maps.Keys(p.byFile))
	target, wide := min(s.schema.Number("deletion-vector.index-file.target-size", 2<<20), 1<<30), s.schema.Enabled("deletion-vectors.bitmap64")
	if s.schema.Buckets > 0 || s.schema.Kind() == schema.PrimaryKey { // Paimon keeps one index file for a bucket
		target = math.MaxInt64
	}
	var file []byte
	var vectors []meta.Vector
	for i, name := range names {
		var v meta.Vector
		var err error
		file, v, err = meta.AppendVector(file, name, p.byFile[name], wide)
		if err != nil {
			return err
		}
		vectors = append(vectors, v)
		if int64(len(file)) < target && i < len(names)-1 {
			continue
		}
		index := meta.IndexFile{
			Version: 1, Partition: p.group.anchor.Partition, Bucket: p.group.anchor.Bucket, Type: meta.DeletionVectors,
			Name: newName("index-") + "-0", Size: int64(len(file)), Rows: int64(len(vectors)), Vectors: new(vectors),
		}
		d.indexes, d.files[s.indexPath(p.group.partition, &index)] = append(d.indexes, index), file
		file, vectors = nil, nil
	}
	return nil
}
