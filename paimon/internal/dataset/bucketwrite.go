package dataset

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
)

// The changelog producers that graft writes for.
const (
	optionProducer = "changelog-producer"
	producerNone   = "none"
	producerInput  = "input"
	producerLookup = "lookup"
)

func (s *Snapshot) produces(producer string) bool {
	return s.schema.Is(optionProducer, producer, producerNone)
}

// liftsAtOnce says that new records belong above level 0: with deletion vectors readers
// would not see them there, and with lookup Paimon would write their changelog once more.
func (s *Snapshot) liftsAtOnce() bool {
	return s.schema.Enabled(optionVectors) || s.produces(producerLookup)
}

// topLevel is the level of a tree's oldest run.
func (s *Snapshot) topLevel(t *tree) int32 {
	levels := s.schema.Number("num-levels", s.schema.Number(optionCompactionTrigger, 5)+1)
	top := int32(min(max(levels, 2), math.MaxInt32) - 1)
	for _, g := range t.files {
		top = max(top, g.level())
	}
	return top
}

const optionCompactionTrigger = "num-sorted-run.compaction-trigger"

// bucketWrite is the job that writes one bucket's share of a change.
type bucketWrite struct {
	*Snapshot
	tree   *tree
	files  treeFiles
	dryRun bool
	// marks says that the table has deletion vectors, and logs that a changelog is written.
	marks, logs bool
	merge       treeMerge
	out         staged
}

func (s *Snapshot) writeBucket(ctx context.Context, job keyedJob, with table.Finishing, written *table.Pending) (staged, error) {
	w := &bucketWrite{Snapshot: s, tree: s.tree(job.Tree), dryRun: with.DryRun, marks: s.schema.Enabled(optionVectors), logs: !s.produces(producerNone)}
	w.files = treeFiles{tree: job.Tree, buckets: s.bucketCount(job.Tree.Partition), maxRows: int64(with.MaxRows), limits: with.Limits, written: written}
	w.out.Keyed = &keyedWork{}
	if slices.ContainsFunc(job.Runs, func(run sortedRun) bool { return run.Buckets != w.files.buckets }) {
		return staged{}, fault.Conflict("another writer changed the number of buckets; run it again")
	}
	joining, err := w.chooseLevel()
	if err != nil {
		return staged{}, err
	}
	if err := w.addInputs(ctx, job, joining); err != nil {
		return staged{}, err
	}
	w.merge.spareSequences()
	runs, stop := s.runInputs(ctx, with.Scratch, job.Runs)
	defer stop()
	w.merge.addRuns(runs)
	var data, changelog *treeWriter
	if !w.dryRun {
		data = s.newTreeWriter(ctx, w.files, false)
	}
	if !w.dryRun && w.logs {
		changelog = s.newTreeWriter(ctx, w.files, true)
	}
	if err := w.merge.run(data, changelog, with.Limits.Bytes); err != nil {
		return staged{}, err
	}
	if err := w.checkOutcome(); err != nil || w.dryRun {
		return w.out, err
	}
	w.out.Files = data.done
	if changelog != nil {
		w.out.Keyed.Changelog = changelog.done
	}
	if w.marks {
		err = w.stageVectors(data)
	} else {
		err = w.untie(ctx)
	}
	return w.out, err
}

// chooseLevel sets the level of the new files. If none is free, it returns the files that they
// have to take in.
func (w *bucketWrite) chooseLevel() (joining map[*group]bool, _ error) {
	sizes := map[int32]int64{}
	for _, g := range w.tree.all() {
		sizes[g.level()] += g.anchor.File.Size
	}
	_, waiting := sizes[0]
	switch {
	case waiting && w.marks:
		return nil, w.errWaiting()
	case waiting && w.produces(producerLookup):
		w.logs = false // the compaction that lifts the other records logs these too
		return nil, nil
	case !w.liftsAtOnce() && !w.creating:
		return nil, nil
	}
	// As in Paimon's compaction, the new run goes just below the next older one, and takes in
	// the newest runs if that would be level 0. It goes on while they are of like size.
	const likeSize = 4
	w.files.level = w.topLevel(w.tree)
	var joined int64
	for _, level := range slices.Sorted(maps.Keys(sizes)) {
		if level > 1 && sizes[level] > likeSize*joined {
			w.files.level = level - 1
			break
		}
		joined += sizes[level]
	}
	joining = map[*group]bool{}
	for _, g := range w.tree.files {
		if g.level() <= w.files.level {
			joining[g] = true
		}
	}
	return joining, nil
}

func (w *bucketWrite) errWaiting() error {
	return fault.Unsupported("bucket %d of %s has records in level 0 that wait for a compaction, and would overrule this change; run graft compact first", w.tree.Bucket, w.store.Path(""))
}

func (w *bucketWrite) addInputs(ctx context.Context, job keyedJob, joining map[*group]bool) error {
	// room is about how often the row of a new key can be updated before it ties.
	const room = 1 << 20
	// stride is more than one commit lowers a bucket's numbers.
	const stride = 1 << 32
	deleted := map[uint64]*roaring.Bitmap{}
	for _, each := range job.Deletions {
		deleted[each.Fragment] = roaring.New()
		if err := deleted[each.Fragment].UnmarshalBinary(each.Offsets); err != nil {
			return err
		}
	}
	m := &w.merge
	m.snapshot = w.Snapshot
	// With deletion vectors, only a streaming reader that has no changelog needs retractions.
	m.writesRetractions = !w.marks || !w.logs
	m.keepsRetractions = !w.marks && len(joining) < len(w.tree.files)
	m.highest = w.tree.highestSequence()
	if len(w.tree.files) == 0 {
		// A writer may be open since before the bucket was emptied, and count on from a number of graft's.
		m.highest = -1 - int64(w.Version())*stride
	}
	var records int64 // at least those that will ask for a fresh number
	for _, g := range w.tree.files {
		if deleted[g.id] != nil {
			records += int64(deleted[g.id].GetCardinality())
		}
		if joining[g] {
			w.out.Keyed.Removed = append(w.out.Keyed.Removed, g.id)
		}
		if err := m.addFile(ctx, g, len(w.tree.files), joining[g], deleted[g.id]); err != nil {
			return err
		}
	}
	for _, run := range job.Runs {
		rows, _ := run.size()
		records += rows
	}
	if !w.creating { // no writer can have a table open that does not exist
		m.fresh = m.highest - room - records
	}
	return nil
}

// checkOutcome refuses what the pass has shown to be unsafe.
func (w *bucketWrite) checkOutcome() error {
	if w.engine.IgnoresRetractions && w.merge.retracted > 0 {
		return fault.Unsupported("an update would change the primary key of a row, which deletes the old key, and the table has the option ignore-delete; leave the key out of SET, or reset that option")
	}
	for i, g := range w.tree.files {
		// The changelog that a later compaction writes needs the tied record.
		if w.produces(producerLookup) && !w.logs && g.level() > 0 && !w.merge.roles[i].tied.IsEmpty() {
			return w.errWaiting()
		}
	}
	return nil
}

// stageVectors marks the records that are no rows any more, and the new retractions.
func (w *bucketWrite) stageVectors(data *treeWriter) (err error) {
	vectors := maps.Clone(data.retractions)
	changed := slices.ContainsFunc(data.done, func(f stagedFile) bool { return *f.Entry.File.DeletedRows > 0 })
	for i, g := range w.tree.files {
		r, in := &w.merge.roles[i], w.merge.inputs[i]
		changed = changed || !r.beaten.IsEmpty() || r.replaced && in.vector != nil
		if in.vector != nil {
			r.beaten.Or(in.vector)
		}
		if !r.replaced {
			vectors[g.anchor.File.Name] = r.beaten
		}
	}
	if !changed {
		return nil
	}
	staged := &treeVectors{Tree: w.tree.treeID, ByFile: map[string][]byte{}}
	w.out.Keyed.Vectors = staged
	for name, vector := range vectors {
		if vector.IsEmpty() {
			continue
		}
		vector.RunOptimize()
		staged.ByFile[name], err = vector.ToBytes()
		if err != nil {
			return err
		}
	}
	return nil
}

// untie writes the files that have tied records anew, without those (see treeMerge).
func (w *bucketWrite) untie(ctx context.Context) error {
	for i, g := range w.tree.files {
		r := &w.merge.roles[i]
		if r.replaced || r.tied.IsEmpty() {
			continue
		}
		leaving := r.tied
		// A streaming reader that has no changelog takes each record of a new file for a change.
		if w.produces(producerNone) {
			resolved, err := w.resolve(ctx, g)
			if err != nil {
				return err
			}
			leaving = roaring.FastOr(r.tied, r.beaten, roaring.AndNot(resolved.dead, resolved.retracting))
		}
		m := treeMerge{snapshot: w.Snapshot, keepsRetractions: true}
		if err := m.addFile(ctx, g, 1, true, nil); err != nil {
			return err
		}
		m.inputs[0].vector = leaving
		files := w.files
		files.level = g.level()
		files.source = sourceCompaction
		files.maxRows = g.rows
		data := w.newTreeWriter(ctx, files, false)
		if err := m.run(data, nil, files.limits.Bytes); err != nil {
			return err
		}
		w.out.Files = append(w.out.Files, data.done...)
		w.out.Keyed.Removed = append(w.out.Keyed.Removed, g.id)
	}
	return nil
}
