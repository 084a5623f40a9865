// Package backfill computes a column with a function that graft cannot run inside a merge,
// because it is slow, lives in another process, and must not be asked twice.
//
// It takes the table's fragments in groups, of which most are one fragment:
//
//	compute.go     scan the rows that are due, and pass their inputs to the function
//	queue.go       let the scan run ahead, where the function takes several batches at once
//	checkpoint.go  save each batch of values, with the digest of each row's inputs
//	store.go       merge the group's values on their row ids, as one version
//
// The merge updates a row only if it is still due and its inputs still have the digest. That
// alone keeps a value from a row that another writer has changed, or that has taken the id of
// another. A row that was passed over is met again in the next round, which visits the
// fragments that are new or were rewritten. There, as after a crash, a row finds its value
// in the checkpoints by its digest, wherever it now is.
package backfill

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/table"
)

// Function computes one column with a value for each row of a batch. It may work on several
// batches at once. Its methods are called from one goroutine.
type Function interface {
	// Start takes the inputs of a batch, which have the types that the table declares.
	Start(ctx context.Context, inputs arrow.RecordBatch) error
	// Next waits for the values of the oldest batch that it has not yet returned.
	Next(ctx context.Context) (arrow.RecordBatch, error)
}

// Spec says what a backfill does.
type Spec struct {
	Column string
	// Type, if set, is the type and metadata of the column. Otherwise a new column takes those
	// of the first values that have a type.
	Type *arrow.Field
	// Inputs are by default all other columns.
	Inputs []string
	// Where selects the rows. The default is those in which the column is NULL.
	Where    string
	Function Function
	// InFlight is the most batches that have been started and not saved, by default one. Their
	// inputs also stay within half of the memory.
	InFlight int
	// Key identifies the function. Checkpoints that were made under another are not used.
	Key            string
	BatchRows      int
	KeepEmbeddings bool
}

// Result is what a backfill did.
type Result struct {
	// Version is the newest that it committed, or else the newest that it read.
	Version uint64 `json:"version"`
	Commits int    `json:"commits"`
	// Computed counts the rows that were passed to the function, and Reused those whose
	// values were found in checkpoints.
	Computed int64 `json:"num_computed"`
	Reused   int64 `json:"num_reused"`
	Updated  int64 `json:"num_updated"`
	Added    bool  `json:"added_column"`
	// Complete is false if other writers were still adding or changing rows in the last round.
	Complete bool     `json:"complete"`
	Warnings []string `json:"warnings,omitempty"`
}

const (
	// DefaultBatchRows is the default of Spec.BatchRows.
	DefaultBatchRows = 1024
	// mostRounds ends a backfill beside a writer that never rests.
	mostRounds = 8
	// Each commit writes a manifest that lists all fragments. So small fragments are joined
	// into about mostGroups groups, as long as those have at most groupRows rows.
	mostGroups = 100
	groupRows  = table.DefaultFragmentRows
)

// place is a fragment's identity. Paimon's compaction keeps the id of the first that it joins.
type place struct {
	id   uint64
	rows int64
}

func placeOf(f table.Fragment) place { return place{f.ID, f.Rows} }

type backfill struct {
	Spec
	table   table.Table
	options merge.Options
	result  Result
	where   *sql.Node // nil for the rows that are NULL
	inputs  []arrow.Field
	rowID   arrow.Field
	// field is the column, or nil while the table lacks it.
	field       *arrow.Field
	checkpoints *checkpoints
	queue       queue
	visited     map[place]bool
	// moved says that a merge could not replace the column in place.
	moved bool
	// done and total count the rows of the round, for options.Progress.
	done, total int64
}

// Run fills the column. After an error, what it has committed and computed stays for another Run.
// Of the options, those apply that bound the resources.
func Run(ctx context.Context, t table.Table, spec Spec, options merge.Options) (Result, error) {
	spec.BatchRows = cmp.Or(spec.BatchRows, DefaultBatchRows)
	options.Memory = cmp.Or(options.Memory, size.DefaultMemory())
	b := &backfill{Spec: spec, table: t, options: options, visited: map[place]bool{}}
	b.queue = queue{mostBatches: max(spec.InFlight, 1), mostBytes: options.Memory / 2}
	err := b.run(ctx)
	return b.result, err
}

func (b *backfill) run(ctx context.Context) error {
	if err := b.bind(ctx); err != nil {
		return err
	}
	for round := 0; ; round++ {
		snapshot, err := b.latest(ctx)
		if err != nil {
			return err
		}
		due := slices.DeleteFunc(slices.Clone(snapshot.Fragments()), func(f table.Fragment) bool { return b.visited[placeOf(f)] })
		b.result.Complete = len(due) == 0
		if b.result.Complete || round == mostRounds {
			return b.finish(ctx)
		}
		if err := b.round(ctx, due); err != nil {
			return err
		}
	}
}

// bind refuses all that can be refused before the function has run.
func (b *backfill) bind(ctx context.Context) (err error) {
	if b.Where != "" {
		b.where, err = sql.ParseExpression(b.Where)
		if err != nil {
			return err
		}
	}
	snapshot, err := b.latest(ctx)
	if err != nil {
		return err
	}
	b.rowID = snapshot.Traits().RowID
	if b.rowID.Name == "" {
		return fault.Unsupported("a backfill finds its rows by their row ids, and this table has none, as a Paimon table without row-tracking.enabled; merge the values on a key instead")
	}
	if err := b.findInputs(snapshot); err != nil {
		return err
	}
	if _, err := b.scanOf(snapshot); err != nil {
		return err
	}
	b.checkpoints = newCheckpoints(b.table.Store(), b.identity())
	switch {
	case b.Type != nil && b.field == nil:
		return b.addColumn(ctx, *b.Type)
	case b.Type != nil && typeTag(b.Type.Type) != typeTag(b.field.Type):
		return fault.Input("column %q is %s, and --type says %s; leave that out, or fill a new column", b.Column, b.field.Type, b.Type.Type)
	case b.field == nil:
		return snapshot.CheckWrite(nil)
	}
	_, err = b.update(ctx, &group{}, merge.LeaveIndexes) // which binds, and changes nothing
	return err
}

// latest returns the newest snapshot, and notes the column if it has it.
func (b *backfill) latest(ctx context.Context) (table.Snapshot, error) {
	snapshot, err := b.table.Latest(ctx)
	if err != nil {
		return nil, err
	}
	if b.result.Commits == 0 {
		b.result.Version = snapshot.Version()
	}
	fields := snapshot.Schema().Fields()
	i, err := names.Find(names.Of(fields), b.Column)
	switch {
	case err != nil:
		return nil, err
	case b.field != nil && (i < 0 || !arrow.TypeEqual(fields[i].Type, b.field.Type)):
		return nil, errAltered(b.Column)
	case i >= 0:
		b.Column, b.field = fields[i].Name, &fields[i]
	}
	return snapshot, nil
}

func errAltered(column string) error {
	return fault.Conflict("another writer dropped column %q or changed its type during the backfill; run it again", column)
}

func (b *backfill) findInputs(snapshot table.Snapshot) error {
	fields := snapshot.Schema().Fields()
	if b.Inputs == nil {
		b.inputs = slices.DeleteFunc(fields, func(f arrow.Field) bool { return f.Name == b.Column })
	}
	for _, name := range b.Inputs {
		i, err := names.Find(names.Of(fields), name)
		switch {
		case err != nil:
			return err
		case i < 0:
			return fault.Input("the table has no column %q%s", name, names.Hint(names.Of(fields), name))
		case fields[i].Name == b.Column:
			return fault.Input("column %q cannot be its own input, since after a crash a new value could not be told from an old one; fill another column", name)
		}
		b.inputs = append(b.inputs, fields[i])
	}
	if len(b.inputs) == 0 {
		return fault.Input("a backfill needs another column as its input")
	}
	return nil
}

// identity lists what two backfills must share to share checkpoints. Those of different rows
// do not, so that neither removes the other's.
func (b *backfill) identity() []string {
	parts := []string{b.Key, b.Column, b.Where}
	for _, f := range b.inputs {
		parts = append(parts, f.Name, typeTag(f.Type))
	}
	return parts
}

func (b *backfill) round(ctx context.Context, due []table.Fragment) error {
	if err := b.checkpoints.survey(ctx, b.field, due, b.options.Memory/4); err != nil {
		return err
	}
	b.done, b.total = 0, table.LiveRows(due)
	for _, fragments := range groupsOf(due) {
		b.advance(0)
		if err := b.fill(ctx, fragments); err != nil {
			return err
		}
	}
	return b.queue.drain(ctx)
}

func groupsOf(fragments []table.Fragment) (groups [][]table.Fragment) {
	most := (len(fragments) + mostGroups - 1) / mostGroups
	for len(fragments) > 0 {
		n, rows := 1, fragments[0].Rows
		for n < min(most, len(fragments)) && rows+fragments[n].Rows <= groupRows {
			rows += fragments[n].Rows
			n++
		}
		groups = append(groups, fragments[:n])
		fragments = fragments[n:]
	}
	return groups
}

func (b *backfill) advance(rows int) {
	b.done += int64(rows)
	if b.options.Progress != nil {
		b.options.Progress("filling "+b.Column, int(b.done), int(b.total))
	}
}

// fill computes and stores the values of those of some fragments that the table still has. It may
// leave the last of that in the queue.
func (b *backfill) fill(ctx context.Context, listed []table.Fragment) error {
	snapshot, err := b.latest(ctx)
	if err != nil {
		return err
	}
	g := &group{snapshot: snapshot, fragments: stillIn(snapshot, listed)}
	if err := b.compute(ctx, g); err != nil {
		return b.unlessCleanedUp(ctx, g, err)
	}
	return b.queue.add(ctx, step{bytes: g.rows * pieceRowBytes, run: func(ctx context.Context) error {
		b.done += table.LiveRows(listed) - g.rows // those that were not due
		return b.endGroup(ctx, g)
	}})
}

// endGroup stores the values of a group, all of which are in checkpoints.
func (b *backfill) endGroup(ctx context.Context, g *group) error {
	for _, f := range g.fragments {
		b.visited[placeOf(f)] = true
	}
	// Without the column, all values so far are NULL.
	if len(g.pieces) == 0 || b.field == nil {
		return nil
	}
	return b.store(ctx, g)
}

func stillIn(snapshot table.Snapshot, listed []table.Fragment) []table.Fragment {
	wanted := map[place]bool{}
	for _, f := range listed {
		wanted[placeOf(f)] = true
	}
	return slices.DeleteFunc(slices.Clone(snapshot.Fragments()), func(f table.Fragment) bool { return !wanted[placeOf(f)] })
}

func (b *backfill) finish(ctx context.Context) error {
	if b.field == nil {
		b.warn(fault.Spell("the column is not added, since the function gave no value that has a type; name one with --type"))
	}
	if _, indexed := b.table.(table.Optimizer); b.moved && indexed {
		if _, err := b.update(ctx, &group{}, merge.FoldIndexes); err != nil {
			return err
		}
	}
	if b.result.Complete {
		b.checkpoints.removeAll(ctx)
	} else {
		b.warn("other writers kept adding or changing rows, and the last of those are not filled; run the backfill again")
	}
	return nil
}

func (b *backfill) warn(warnings ...string) {
	for _, warning := range warnings {
		if !slices.Contains(b.result.Warnings, warning) {
			b.result.Warnings = append(b.result.Warnings, warning)
		}
	}
}
