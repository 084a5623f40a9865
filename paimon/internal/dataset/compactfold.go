package dataset

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// folding returns the task that makes one file of adjoining groups. Every row keeps its id,
// so vector files and global indexes stay as they are, and so can blob files.
func (p *rangePlanner) folding(groups []*group) (*compactTask, error) {
	columns, err := p.ordinaryColumns(groups)
	if err != nil {
		return nil, err
	}
	task := &compactTask{inputs: entriesOf(groups), counts: countGroups(groups, true)}
	first := groups[0].first
	// The output is as old as its newest input, so that it loses to any later update.
	lowest, highest := sequenceRange(task.inputs)
	for _, g := range groups {
		task.rows += g.rows
	}
	rewrites := p.blobRewrites(groups)
	for _, r := range rewrites {
		task.inputs = append(task.inputs, r.inputs()...)
	}
	task.inputs = append(task.inputs, p.droppedBlobs(groups)...)
	task.write = func(ctx context.Context, work compactWork) (compactOutput, error) {
		output, err := p.copyRange(ctx, groups, columns, true, work)
		if err != nil {
			return compactOutput{}, err
		}
		file := &output.Entry.File
		file.FirstRowID = &first
		file.MinSequence = lowest
		file.MaxSequence = highest
		if p.schema.Is(optionIndexAction, "IGNORE", "") {
			file.ColumnSequences = p.columnSequences(groups, columns, highest)
		}
		blobs, err := p.copyBlobs(ctx, groups, rewrites, true, work)
		return compactOutput{Files: append([]stagedFile{output}, blobs...)}, err
	}
	task.holds = func(_ context.Context, newer *Snapshot) (bool, error) {
		if len(groups) > 1 { // a further file would have a range that no longer exists
			return sameFiles(groups, newer), nil
		}
		now := newer.byID[groups[0].id].files
		later := now[:len(now)-len(groups[0].files)]
		return !slices.ContainsFunc(later, func(d dataFile) bool { return d.File.MaxSequence <= highest }), nil
	}
	// The deletions are those at the commit, so a delete meanwhile costs no second write.
	task.complete = func(ctx context.Context, d *compactDraft, outputs []*meta.Entry) error {
		all := roaring.New()
		for _, g := range groups {
			deleted, err := d.base.deleted(ctx, d.base.byID[g.id])
			if err != nil {
				return err
			}
			all.Or(roaring.AddOffset(deleted, uint32(g.first-first)))
		}
		return d.setVector(outputs[0], all)
	}
	return task, nil
}

// columnSequences returns when each column of groups last changed, or nil if that is highest
// for all. Paimon tells from it which global indexes an update has made stale.
func (s *Snapshot) columnSequences(groups []*group, columns []int, highest int64) *[]int64 {
	sequences := make([]int64, len(columns))
	for i, c := range columns {
		sequences[i] = -1
		for _, g := range groups {
			for _, d := range g.files {
				sequences[i] = max(sequences[i], d.sequenceOf(s.schema.Fields[c].ID))
			}
		}
		if sequences[i] < 0 {
			sequences[i] = highest
		}
	}
	if slices.Min(sequences) == highest {
		return nil
	}
	return &sequences
}

// sequenceOf returns when a field of the file last changed, or -1 if the file lacks it.
func (d dataFile) sequenceOf(id int) int64 {
	at := schema.WithID(d.fields, id)
	own := meta.Items(d.File.ColumnSequences)
	switch {
	case at < 0:
		return -1
	case len(own) == len(d.fields):
		return own[at]
	}
	return d.File.MaxSequence
}

// sameFiles says whether a newer snapshot, which has all the ordinary files of groups, has
// no further ones for their rows, and the same blob and vector files.
func sameFiles(groups []*group, newer *Snapshot) bool {
	sameName := func(a, b dataFile) bool { return a.File.Name == b.File.Name }
	return !slices.ContainsFunc(groups, func(g *group) bool {
		now := newer.byID[g.id]
		return len(now.files) != len(g.files) || !slices.EqualFunc(g.dedicated, now.dedicated, sameName)
	})
}

// renumbering returns the task that copies the live rows of groups, to which the commit gives
// new ids as it would to inserted rows. Without a live row it only removes files.
func (p *rangePlanner) renumbering(groups []*group) (_ *compactTask, err error) {
	task := &compactTask{inputs: entriesOf(groups), counts: countGroups(groups, false)}
	task.rows = task.counts.Rewritten
	task.counts.Renumbered = task.rows
	var columns []int
	for _, g := range groups {
		if task.rows > 0 && len(g.uncopiable()) > 0 || g.spanned {
			return nil, fault.Unsupported("--purge would have to rewrite vector files, video files or shared blob files of the rows from id %d on, which graft cannot; leave out --purge, or use Paimon's procedure materialize_deletion_vectors", g.first)
		}
		for _, d := range g.dedicated {
			task.inputs = append(task.inputs, d.Entry)
		}
	}
	if task.rows > 0 {
		columns, err = p.ordinaryColumns(groups)
	}
	task.write = func(ctx context.Context, work compactWork) (compactOutput, error) {
		if task.rows == 0 {
			return compactOutput{}, nil
		}
		output, err := p.copyRange(ctx, groups, columns, false, work)
		if err != nil {
			return compactOutput{}, err
		}
		blobs, err := p.copyBlobs(ctx, groups, p.allBlobs(groups), false, work)
		return compactOutput{Files: append([]stagedFile{output}, blobs...)}, err
	}
	task.holds = func(ctx context.Context, newer *Snapshot) (bool, error) {
		if newer.hasGlobalIndex() || !sameFiles(groups, newer) {
			return false, nil
		}
		return p.keepsDeletions(ctx, groups, newer)
	}
	task.complete = func(ctx context.Context, d *compactDraft, outputs []*meta.Entry) error {
		for i, e := range outputs {
			e.File.FirstRowID = new(d.next.NextRowID)
			if part := task.outputs[i].Part; part != nil {
				*e.File.FirstRowID += part.Offset
			}
			e.File.MinSequence = int64(d.next.ID)
			e.File.MaxSequence = int64(d.next.ID)
		}
		d.next.NextRowID += task.rows
		return p.carryDeletions(ctx, groups, d, outputs)
	}
	return task, err
}

// mayHaveRenumbered says whether the ids of an old snapshot's group are gone, while others
// have been given out.
func (s *Snapshot) mayHaveRenumbered(old *Snapshot, was *group) bool {
	return s.schema.Kind() == schema.DataEvolution && s.head.NextRowID > old.head.NextRowID && len(s.groupsIn(was.first, was.rows)) == 0
}
