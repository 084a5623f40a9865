package index

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// On a cluster, a build is spread over several rounds of tasks. All but the last write parts:
// folders in the format of a segment, which lie in the cluster's folder and never join the table.
//
//	model    for vectors, one task trains the model or finds it in the old segments
//	rows     each task indexes some neighbouring fragments
//	join     while there are more parts than one task can read at once, each task joins some
//	graphs   for HNSW, each task builds the graphs of some partitions, from all parts and old segments
//	write    one task streams the old segments and the parts into the new segment
//
// The parts keep the order of the fragments, so the entries come as they would on one machine.

const (
	// mostPartRows bounds what a task spills, and what is done again if its worker dies.
	mostPartRows = 16 << 20
	// openPartBytes is about the memory that it takes to stream a part.
	openPartBytes = 8 << 20
	// mostOpenParts keeps a task within the usual limit on open files.
	mostOpenParts = 256
)

// spreader runs the rounds of one plan, up to the last.
type spreader struct {
	*Builder
	workers int
	// last is the task that remains. Each round takes some of its work.
	last writeTask
}

// spread returns the task that writes a plan's segment, after it has had other tasks do what they can.
func (b *Builder) spread(ctx context.Context, plan Plan) (writeTask, error) {
	remote := table.RemoteOf(b.Resources)
	if remote == nil {
		return writeTask{Plan: plan}, nil
	}
	s := &spreader{Builder: b, workers: remote.Workers, last: writeTask{Plan: plan}}
	graphs, err := s.findModel(ctx)
	if err != nil {
		return writeTask{}, err
	}
	graphTasks := min(graphs, s.workers, mostOpenParts)
	if TraitsOf(b.Head, plan.Template).rereadsMovedRows {
		s.reread(b.movedFragments())
	}
	// A single group is left to the last task, unless several tasks need its entries.
	groups := s.groupFragments()
	if len(groups) > 1 || graphTasks > 1 {
		err = s.indexRows(ctx, groups)
	}
	if err == nil {
		err = s.joinParts(ctx)
	}
	if err == nil && graphTasks > 1 {
		err = s.buildGraphs(ctx, graphs, graphTasks)
	}
	return s.last, err
}

// findModel gives all later tasks of a vector index the same model. It returns the number of graphs to build.
func (s *spreader) findModel(ctx context.Context) (graphs int, err error) {
	plan := s.last.Plan
	if _, isVector := kindOf(plan.Template).(vectorKind); !isVector {
		return 0, nil
	}
	found, err := runTask(ctx, s.Builder, "training "+plan.Template.Name, modelTask{plan})
	if err != nil {
		return 0, err
	}
	if found.TooFewVectors {
		return 0, ErrTooFewVectors
	}
	s.last.Share.Model = &found.Model
	s.reread(found.OfOtherModels)
	return found.Graphs, nil
}

// reread has those of some fragments that the old segments cover read from the table instead.
func (s *spreader) reread(fragments *roaring.Bitmap) {
	plan := &s.last.Plan
	plan.Fragments = plan.newFragments()
	var kept []Segment
	for _, old := range plan.Old {
		plan.Fragments.Or(roaring.And(old.Covered, fragments))
		old.Covered = roaring.AndNot(old.Covered, fragments)
		if !old.Covered.IsEmpty() {
			kept = append(kept, old)
		}
	}
	plan.Old = kept
}

func (b *Builder) movedFragments() *roaring.Bitmap {
	moved := roaring.New()
	for id := range b.moves {
		moved.Add(uint32(id))
	}
	return moved
}

// groupFragments cuts the fragments that are to be read into groups of about equal rows, at least
// one for each worker. Fragments that a compaction joins stay together.
func (s *spreader) groupFragments() (groups []*roaring.Bitmap) {
	destination := func(f table.Fragment) uint64 {
		if move, moved := s.moves[f.ID]; moved {
			return move.To >> 32
		}
		return f.ID
	}
	fragments := s.Head.FragmentsIn(s.last.Plan.newFragments())
	if s.moves != nil {
		slices.SortStableFunc(fragments, func(a, b table.Fragment) int { return cmp.Compare(destination(a), destination(b)) })
	}
	groupRows := min(table.LiveRows(fragments)/int64(s.workers)+1, mostPartRows)
	var rows int64
	current := int64(-1)
	for i, f := range fragments {
		// A fragment goes to the group in which its middle row falls.
		live := f.Rows - f.Deleted
		group := (rows + live/2) / groupRows
		if i == 0 || group != current && destination(f) != destination(fragments[i-1]) {
			groups = append(groups, roaring.New())
			current = group
		}
		groups[len(groups)-1].Add(uint32(f.ID))
		rows += live
	}
	return groups
}

// partTask returns a task that writes a part, and has nothing to put in it yet.
func (s *spreader) partTask() writeTask {
	plan := s.last.Plan
	return writeTask{Plan{Template: plan.Template, settings: plan.settings}, share{Partial: true, Model: s.last.Share.Model}}
}

// writeParts runs a round, whose parts replace those of the last task.
func (s *spreader) writeParts(ctx context.Context, stage string, tasks []Task[segmentFiles]) error {
	parts, err := RunTasks(ctx, s.Builder, stage+" "+s.last.Plan.Template.Name, 1, tasks)
	if err != nil {
		return err
	}
	s.last.Share.Parts = nil
	for _, part := range parts {
		s.last.Share.Parts = append(s.last.Share.Parts, *part)
	}
	return nil
}

func (s *spreader) indexRows(ctx context.Context, groups []*roaring.Bitmap) error {
	var tasks []Task[segmentFiles]
	for _, group := range groups {
		task := s.partTask()
		task.Plan.Fragments = group
		tasks = append(tasks, task)
	}
	s.last.Plan.Fragments = nil
	return s.writeParts(ctx, "indexing rows for", tasks)
}

// joinParts leaves no more parts than one task can stream in half of its memory.
func (s *spreader) joinParts(ctx context.Context) error {
	most := int(min(max(2, s.Memory/2/openPartBytes), mostOpenParts))
	for len(s.last.Share.Parts) > most {
		parts := s.last.Share.Parts
		// As many tasks as may be, so that each has little to do.
		perTask := min((len(parts)+most-1)/most, most)
		var tasks []Task[segmentFiles]
		for some := range slices.Chunk(parts, perTask) {
			task := s.partTask()
			task.Share.Parts = some
			tasks = append(tasks, task)
		}
		if err := s.writeParts(ctx, "joining parts of", tasks); err != nil {
			return err
		}
	}
	return nil
}

// buildGraphs shares out so many partitions among n tasks. The last task then only has to copy their parts.
func (s *spreader) buildGraphs(ctx context.Context, partitions, n int) error {
	var tasks []Task[segmentFiles]
	for i := range n {
		task := s.last
		task.Share.Partial = true
		task.Share.Graphs = vector.Range{First: partitions * i / n, End: partitions * (i + 1) / n}
		tasks = append(tasks, task)
	}
	s.last.Plan.Old = nil
	return s.writeParts(ctx, "building graphs of", tasks)
}
