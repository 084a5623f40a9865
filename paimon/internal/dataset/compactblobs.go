package dataset

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// A compaction copies the records of blob files without looking into them, so it also serves
// the arrays and maps of blobs that graft cannot read.

// blobRewrite replaces some blob files of one column, in the groups of one task.
type blobRewrite struct {
	field schema.Field
	// files has those of each group, newest first.
	files [][]dataFile
	// updatesOnly says that older files stay, for which the output needs placeholders.
	updatesOnly bool
}

// splitUpdates tells the files of a column that lie over an older one from the others. All
// are newest first.
func splitUpdates(files []dataFile) (updates, originals []dataFile) {
	for i, d := range files {
		if slices.ContainsFunc(files[i+1:], func(older dataFile) bool { return older.first() < d.end() && d.first() < older.end() }) {
			updates = append(updates, d)
		} else {
			originals = append(originals, d)
		}
	}
	return updates, originals
}

func bytesOf(files []dataFile) (bytes int64) {
	for _, d := range files {
		bytes += d.File.Size
	}
	return bytes
}

// blobRewrites chooses the blob files that a task rewrites along with groups. A copy of all
// payloads is costly, so without a purge there must be much to gain by it.
func (p *rangePlanner) blobRewrites(groups []*group) (rewrites []blobRewrite) {
	// supersededShare is the size of the updates, beside that of the other files, from which a
	// column is copied. About as much as the updates hold has been superseded.
	const supersededShare = 0.25
	if slices.ContainsFunc(groups, func(g *group) bool { return g.spanned }) {
		return nil
	}
	for _, all := range p.allBlobs(groups) {
		files := slices.Concat(all.files...)
		folded := blobRewrite{field: all.field, updatesOnly: true}
		var originals []dataFile
		for _, ofGroup := range all.files {
			updates, others := splitUpdates(ofGroup)
			folded.files = append(folded.files, updates)
			originals = append(originals, others...)
		}
		updates := slices.Concat(folded.files...)
		eager := p.Purge || p.schema.Enabled("blob-compaction.enabled")
		switch {
		case len(files) > 1 && bytesOf(files) <= p.blobFileBytes()/2,
			len(updates) > 0 && (eager || float64(bytesOf(updates)) >= supersededShare*float64(bytesOf(originals))):
			rewrites = append(rewrites, all)
		// Files with one sequence number must not overlap, and the output takes the highest.
		case len(updates) > 1 && bytesOf(updates) <= p.blobFileBytes()/2 && highestSequence(originals) < highestSequence(updates):
			rewrites = append(rewrites, folded)
		}
	}
	return rewrites
}

func highestSequence(files []dataFile) (highest int64) {
	for _, d := range files {
		highest = max(highest, d.File.MaxSequence)
	}
	return highest
}

// allBlobs returns the rewrite of all files for each column that has any in groups.
func (p *rangePlanner) allBlobs(groups []*group) (rewrites []blobRewrite) {
	for _, f := range p.schema.Fields {
		r := blobRewrite{field: f}
		for _, g := range groups {
			r.files = append(r.files, g.blobFiles(f.ID))
		}
		if len(slices.Concat(r.files...)) > 0 {
			rewrites = append(rewrites, r)
		}
	}
	return rewrites
}

// droppedBlobs returns the blob files of the columns that the table no longer has.
func (p *rangePlanner) droppedBlobs(groups []*group) (entries []*meta.Entry) {
	for _, g := range groups {
		for _, d := range g.blobs {
			if !g.spanned && p.holdsDroppedColumn(d) {
				entries = append(entries, d.Entry)
			}
		}
	}
	return entries
}

func (r blobRewrite) inputs() (entries []*meta.Entry) {
	for _, d := range slices.Concat(r.files...) {
		entries = append(entries, d.Entry)
	}
	return entries
}

// copyBlobs writes the files of rewrites. With keepDeleted every row keeps its id, and each
// output is as old as its newest input. Otherwise the commit has to set both.
func (s *Snapshot) copyBlobs(ctx context.Context, groups []*group, rewrites []blobRewrite, keepDeleted bool, work compactWork) (outputs []stagedFile, _ error) {
	for _, r := range rewrites {
		w := s.newBlobWriter(ctx, r.field, groups[0].anchor.Partition, groups[0].anchor.Bucket)
		files, err := s.copyBlobColumn(ctx, w, groups, r, keepDeleted)
		if err != nil {
			w.abort()
			return nil, err
		}
		highest := highestSequence(slices.Concat(r.files...))
		for _, f := range files {
			work.written.Add(f.Path)
			file := &f.Entry.File
			file.Source = new(int32(sourceCompaction))
			file.FirstRowID = new(groups[0].first + f.Part.Offset)
			file.MinSequence = highest
			file.MaxSequence = highest
			outputs = append(outputs, f)
		}
	}
	return outputs, nil
}

func (s *Snapshot) copyBlobColumn(ctx context.Context, w *blobWriter, groups []*group, r blobRewrite, keepDeleted bool) (_ []stagedFile, err error) {
	const batchRows = 8 << 10
	var rows int64
	for i, g := range groups {
		deleted := roaring.New()
		if !keepDeleted {
			deleted, err = s.deleted(ctx, g)
			if err != nil {
				return nil, err
			}
		}
		locator := s.newBlobLocator(ctx, g, r.files[i])
		for start := int64(0); start < g.rows; start += batchRows {
			offsets := slices.DeleteFunc(consecutive(start, int(min(batchRows, g.rows-start))), deleted.Contains)
			values, found, err := locator.locate(offsets)
			if err != nil {
				return nil, err
			}
			var places []uint32
			var kept []blob.Value
			for k := range offsets {
				if found[k] || !r.updatesOnly {
					places = append(places, uint32(rows)+uint32(k))
					kept = append(kept, values[k])
				}
			}
			rows += int64(len(offsets))
			if err := w.add(places, kept); err != nil {
				return nil, err
			}
		}
	}
	return w.close(nil, rows)
}
