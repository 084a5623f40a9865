package merge

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// Outcome is what a merge did.
type Outcome struct {
	Counts
	ReadVersion, Version uint64
	// Replayed says that Version, an earlier one, has the same commit id.
	Committed, Replayed bool
	Warnings            []string
	Attempts            int
	// IndexVersion is the version that optimized the indexes, or 0.
	IndexVersion uint64
	// AddedColumns were committed before the rows if SchemaFirst is set.
	AddedColumns []string
	SchemaFirst  bool
	// Explanation gives the plan and the reason for each choice.
	Explanation string
}

// coordinator runs one merge. It handles metadata only.
type coordinator struct {
	Options
	table   table.Table
	request *plan.Request
	// read is the snapshot of the attempt, without the columns that it adds.
	read table.Snapshot
	// scope is nil unless the plan has one.
	job, scope *Job
	// fanOut is that of the next scan tasks.
	fanOut int64
	// readsItself says that the source has rows of the table.
	readsItself bool
	// adding names the columns that the merge adds.
	adding []string

	warnings []string
}

// Merge runs a merge on the newest version of t.
func Merge(ctx context.Context, t table.Table, open feed.Opener, request *plan.Request, options Options) (Outcome, error) {
	optimizer, ok := t.(table.Optimizer)
	if !ok && options.OptimizeIndexes != LeaveIndexes {
		return Outcome{}, fault.Unsupported("graft maintains no indexes on a table of this format; leave out --optimize-indexes")
	}
	out, err := mergeRows(ctx, t, open, request, options)
	if err == nil && options.OptimizeIndexes != LeaveIndexes && !options.DryRun {
		err = optimize(ctx, optimizer, options, &out)
	}
	return out, err
}

func mergeRows(ctx context.Context, t table.Table, open feed.Opener, request *plan.Request, options Options) (out Outcome, err error) {
	defer fault.Recover(&err)
	snapshot, err := t.Latest(ctx)
	if err != nil {
		return out, err
	}
	race := &table.Racer{Table: t, Retries: options.Retries}
	var adding []string
	for {
		c := &coordinator{Options: options.withDefaults(snapshot.Traits()), table: t, request: request, fanOut: leastFanOut, adding: adding}
		out, snapshot, err = c.mergeSource(ctx, open, snapshot, race)
		if err != nil || snapshot == nil {
			return out, err
		}
		adding = c.adding
	}
}

// mergeSource reads the source and merges it. If the source is the table itself, and
// another writer has changed that meanwhile, it returns the snapshot to start again from.
func (c *coordinator) mergeSource(ctx context.Context, open feed.Opener, snapshot table.Snapshot, race *table.Racer) (out Outcome, restart table.Snapshot, err error) {
	defer c.Exchange.Close()
	out, err = c.replay(ctx, snapshot)
	if err != nil || out.Replayed {
		return out, nil, err
	}
	source, err := open(ctx, c.request.Hint(snapshot.Schema(), snapshot.Traits()))
	if err != nil {
		return out, nil, err
	}
	defer source.Close()
	c.job = NewJob()
	c.job.Feed, c.job.Exchange = source, c.Exchange
	snapshot, err = c.alignWithSource(ctx, snapshot)
	if err != nil {
		return out, nil, err
	}
	if c.readsItself { // the snapshot may be another now
		out, err = c.replay(ctx, snapshot)
		if err != nil || out.Replayed {
			return out, nil, err
		}
	}
	if err := c.bind(snapshot); err != nil {
		return out, nil, err
	}
	if err := c.readSource(ctx); err != nil {
		return out, nil, err
	}
	out, restart, err = c.commitLoop(ctx, race)
	out.Warnings = c.warnings
	return out, restart, c.locate(ctx, err)
}

// alignWithSource returns the snapshot to merge into. If the source reads the table
// too, both must see one version.
func (c *coordinator) alignWithSource(ctx context.Context, snapshot table.Snapshot) (table.Snapshot, error) {
	located, ok := c.table.(table.Located)
	if !ok {
		return snapshot, nil
	}
	version, found := c.job.Feed.Provenance().VersionOf(ctx, located.Location())
	c.readsItself = found
	if !found || version == snapshot.Version() {
		return snapshot, nil
	}
	return located.Snapshot(ctx, version)
}

// run runs one stage.
func (c *coordinator) run(ctx context.Context, job *Job, label string, tasks []Task) ([]Result, error) {
	if len(tasks) == 0 {
		return nil, ctx.Err()
	}
	done := 0
	c.Progress(label, done, len(tasks))
	return c.Runner.Run(ctx, job, tasks, func() {
		done++
		c.Progress(label, done, len(tasks))
	})
}

// splitsPerWorker bounds the tasks that read the source. Each makes a block at the
// least, and very many small blocks cost more than their rows.
const splitsPerWorker = 128

// readSource reads the source, once and for all attempts.
func (c *coordinator) readSource(ctx context.Context) error {
	j := c.job
	j.Layout = Layout{Seed: rand.Uint64(), Workers: c.tasksPerProcess(), TaskBytes: c.taskBytes(), TempDir: c.TempDir, BatchRows: c.BatchRows}
	if !c.Distributed { // tasks in other processes open a split by its file
		j.Feed = feed.Join(j.Feed, splitsPerWorker*c.Workers)
	}
	var tasks []Task
	for split := 0; split < j.Feed.Splits() && len(j.Plan.Keys) > 0; split++ {
		tasks = append(tasks, &ReadTask{Split: split})
	}
	results, err := c.run(ctx, j, "reading the source", tasks)
	if err != nil {
		return err
	}
	var scopeBlocks []Block
	for _, r := range results {
		j.Blocks, scopeBlocks = append(j.Blocks, r.Blocks...), append(scopeBlocks, r.ScopeBlocks...)
	}
	if len(j.Blocks) == 0 && j.Plan.Has(sql.NotMatchedBySource) && !c.AllowEmptySource {
		if j.Plan.Scope != nil {
			return fault.Input("the source is empty, so --scope has nothing to sync; if that is meant, add --allow-empty-source")
		}
		return fault.Input("the source is empty, so NOT MATCHED BY SOURCE would apply to every row of the table; if that is meant, add --allow-empty-source")
	}
	c.group(j)
	if err := c.resolveGaps(ctx, results); err != nil {
		return err
	}
	if err := c.partition(ctx, j); err != nil || j.Plan.Scope == nil {
		return err
	}
	c.scope = j.scopeJob()
	c.scope.Blocks = scopeBlocks
	c.group(c.scope)
	return c.partition(ctx, c.scope)
}

// resolveGaps plans again, now that it is known which fields the source's rows lack,
// and has the winners among duplicates borrow them.
func (c *coordinator) resolveGaps(ctx context.Context, staged []Result) error {
	j := c.job
	if len(j.Plan.Gaps) == 0 {
		return nil
	}
	j.Presence = make([]plan.Presence, len(j.Plan.Gaps))
	for _, r := range staged {
		for gap, seen := range r.Presence {
			j.Presence[gap].Lacked = j.Presence[gap].Lacked || seen.Lacked
			j.Presence[gap].Had = j.Presence[gap].Had || seen.Had
		}
	}
	if err := c.bind(c.read); err != nil || j.Plan.Coalescing == nil || len(j.Plan.Coalescing.Gaps) == 0 {
		return err
	}
	return c.coalesce(ctx)
}

// group cuts a job's blocks into groups.
func (c *coordinator) group(j *Job) {
	j.Revision++
	j.Resident = !slices.ContainsFunc(j.Blocks, func(b Block) bool { return !b.Tested.Resident || !b.Carried.Resident })
	j.Groups = c.cutBlocks(j, func(b *Block) int64 {
		if j.Resident {
			return 0
		}
		return int64(b.Rows) * b.RowBytes
	})
	for g := range len(j.Groups) - 1 {
		for b := j.Groups[g]; b < j.Groups[g+1]; b++ {
			j.Blocks[b].Group = g
		}
	}
}

// partition cuts a job's keys into partitions.
func (c *coordinator) partition(ctx context.Context, j *Job) error {
	var keyBytes int64
	for _, b := range j.Blocks {
		keyBytes += b.keyTableBytes()
	}
	j.Revision++
	j.Partitions = max(1, c.Partitions)
	if c.Partitions == 0 && keyBytes > c.keyTableBytes() {
		j.Partitions = int(2 + keyBytes/j.TaskBytes)
	}
	return c.partitionKeys(ctx, j)
}

func (b *Block) keyTableBytes() int64 { return int64(b.Rows)*keys.BytesPerKey + b.KeyBytes }

// cutBlocks returns the bounds of runs of blocks that fit a task, and that give
// every worker of a cluster some.
func (c *coordinator) cutBlocks(j *Job, size func(*Block) int64) []int {
	bounds, filled, most := []int{}, int64(0), j.TaskBytes
	if c.Distributed {
		const least, plenty = 16 << 20, 64 // every zone has a piece for each group
		var total int64
		for i := range j.Blocks {
			total += size(&j.Blocks[i])
		}
		most = min(most, max(total/int64(min(max(c.Workers, c.Partitions), plenty))*9/8, least))
	}
	for i := range j.Blocks {
		n := size(&j.Blocks[i])
		if i == 0 || filled+n > most {
			bounds, filled = append(bounds, i), 0
		}
		filled += n
	}
	return append(bounds, len(j.Blocks))
}

func (c *coordinator) partitionKeys(ctx context.Context, j *Job) error {
	if j.Partitions == 1 {
		return nil
	}
	var tasks []Task
	bounds := c.cutBlocks(j, (*Block).keyTableBytes)
	for i := range len(bounds) - 1 {
		tasks = append(tasks, &PartitionTask{First: bounds[i], End: bounds[i+1]})
	}
	results, err := c.run(ctx, j, "partitioning keys", tasks)
	j.partitionKeys = make([][]exchange.Ref, j.Partitions)
	for _, r := range results {
		for p, ref := range r.SourceKeys {
			if ref.Rows > 0 {
				j.partitionKeys[p] = append(j.partitionKeys[p], ref)
			}
		}
	}
	for _, b := range j.Blocks {
		j.Exchange.Drop(b.Keys)
	}
	return err
}

// locate words an error about source rows for the user.
func (c *coordinator) locate(ctx context.Context, err error) error {
	if failure, ok := errors.AsType[*SourceError](err); ok {
		where := c.where(failure.Position)
		if dropped := failure.Dropped; dropped != nil {
			where += fmt.Sprintf(" (for which %s is dropped)", c.job.Feed.Locate(dropped.Split, dropped.Row))
		}
		return fmt.Errorf("%s, %w", where, failure.Err)
	}
	if twice, ok := errors.AsType[*CardinalityError](err); ok {
		return fault.Input("%s and %s would both change the table row with the key %s; keep one with --duplicates first, last or max:COLUMN",
			c.where(twice.First), c.where(twice.Second), c.keyText(ctx, twice.First))
	}
	return err
}

func (c *coordinator) duplicateError(ctx context.Context, r *DuplicateKey) error {
	return fault.Input("the key %s is in the source twice, at %s and %s; keep one with --duplicates first, last or max:COLUMN",
		c.keyText(ctx, r.First), c.where(r.First), c.where(r.Second))
}

func (c *coordinator) where(position column.Pick) string {
	origin := c.job.origin(position)
	return c.job.Feed.Locate(origin.Split, origin.Row)
}

func (j *Job) origin(position column.Pick) plan.Origin {
	b := j.Blocks[position.Chunk]
	return plan.Origin{Split: b.Split, Row: b.FirstRow + int64(position.Row)}
}

// keyText shows the key of a source row, or as much as can be read of it.
func (c *coordinator) keyText(ctx context.Context, position column.Pick) string {
	j, block := c.job, int(position.Chunk)
	source, err := j.loadBlocks(ctx, block, block+1, slices.Concat(j.Plan.Tested, j.Plan.Carried))
	var parts []string
	for _, key := range j.Plan.Keys {
		text := "?"
		if err == nil {
			if a, err := key.Source.Eval(&frame{pairs: []pair{{source: position}}, source: source}); err == nil {
				text = cast.Text(a, 0)
			}
		}
		parts = append(parts, key.Source.Name()+" = "+text)
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

// route returns copies of lists from which a task can read the given source
// columns.
func (c *coordinator) route(ctx context.Context, lists []PairList, columns []int) ([]PairList, error) {
	j := c.job
	if !j.needsRoute(columns) {
		return lists, nil
	}
	routed, places := slices.Clone(lists), make([][]*Segment, len(j.Groups))
	for i := range routed {
		routed[i].Segments = slices.Clone(routed[i].Segments)
		for k, segment := range routed[i].Segments {
			if segment.Group >= 0 {
				places[segment.Group] = append(places[segment.Group], &routed[i].Segments[k])
			}
		}
	}
	places = slices.DeleteFunc(places, func(segments []*Segment) bool { return len(segments) == 0 })
	tasks := make([]Task, len(places))
	for i, segments := range places {
		task := &RouteTask{Group: segments[0].Group, Columns: columns}
		for _, segment := range segments {
			task.Segments = append(task.Segments, segment.Ref)
		}
		tasks[i] = task
	}
	results, err := c.run(ctx, j, "routing source rows", tasks)
	for i, r := range results {
		for k, ref := range r.Routed {
			places[i][k].Ref = ref
		}
	}
	return routed, err
}

// moveInputs lists the source columns that moving a row reads.
func (j *Job) moveInputs() []int { return j.Plan.SourceColumns(j.Plan.Inputs(sql.Update)) }
