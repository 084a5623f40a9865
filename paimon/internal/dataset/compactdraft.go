package dataset

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/paimon/internal/meta"
)

// compactDraft is the draft of a compaction.
type compactDraft struct {
	*draft
	// gone has the names of the files that leave the table.
	gone map[string]bool
	// vectors are those that the commit writes anew.
	vectors map[vectorFolder]*partitionVectors
}

// vectorFolder is what the vectors of one index file have in common.
type vectorFolder struct {
	partition string
	bucket    int32
}

func (s *Snapshot) newCompactDraft() *compactDraft {
	d := &compactDraft{draft: s.newDraft(), gone: map[string]bool{}, vectors: map[vectorFolder]*partitionVectors{}}
	d.next.CommitKind = "COMPACT"
	return d
}

func (d *compactDraft) addTask(ctx context.Context, task *compactTask) error {
	outputs := make([]*meta.Entry, len(task.outputs))
	for i, output := range task.outputs {
		outputs[i] = new(output.Entry)
		if output.Path != "" {
			d.written = append(d.written, output.Path)
		}
	}
	for i := range task.changelog {
		d.changelog = append(d.changelog, &task.changelog[i].Entry)
		d.written = append(d.written, task.changelog[i].Path)
	}
	if task.complete != nil {
		if err := task.complete(ctx, d, outputs); err != nil {
			return err
		}
	}
	for _, e := range task.inputs {
		d.removeFile(e)
		d.gone[e.File.Name] = true
	}
	for _, e := range outputs {
		delete(d.gone, e.File.Name)
	}
	d.delta = append(d.delta, outputs...)
	return nil
}

// vectorsOf returns the new vectors of a partition and bucket.
func (d *compactDraft) vectorsOf(partition []byte, bucket int32) (*partitionVectors, error) {
	folder := vectorFolder{string(partition), bucket}
	if d.vectors[folder] == nil {
		p, err := d.base.newPartitionVectors(partition, bucket)
		if err != nil {
			return nil, err
		}
		d.vectors[folder] = p
	}
	return d.vectors[folder], nil
}

// setVector gives an output its deleted positions.
func (d *compactDraft) setVector(output *meta.Entry, deleted *roaring.Bitmap) error {
	if deleted.IsEmpty() {
		return nil
	}
	p, err := d.vectorsOf(output.Partition, output.Bucket)
	if err == nil {
		p.byFile[output.File.Name] = deleted
	}
	return err
}

// rewriteVectors replaces each index file that has the vector of a file which leaves the
// table. Its other vectors move along.
func (d *compactDraft) rewriteVectors(ctx context.Context) error {
	isGone := func(v meta.Vector) bool { return d.gone[v.DataFile] }
	for i := range d.inherited {
		index := &d.inherited[i]
		if !slices.ContainsFunc(meta.Items(index.Vectors), isGone) {
			continue
		}
		d.dropped[index.Name] = true
		staying := slices.DeleteFunc(slices.Clone(*index.Vectors), isGone)
		if len(staying) == 0 {
			continue
		}
		p, err := d.vectorsOf(index.Partition, index.Bucket)
		if err != nil {
			return err
		}
		bitmaps, _, err := d.base.readVectors(ctx, p.group.partition, index, staying...)
		if err != nil {
			return err
		}
		for k, v := range staying {
			p.byFile[v.DataFile] = bitmaps[k]
		}
	}
	for _, p := range d.vectors {
		if err := d.addVectors(p); err != nil {
			return err
		}
	}
	return nil
}
