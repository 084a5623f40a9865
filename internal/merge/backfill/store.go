package backfill

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
)

// The columns of the source. No table has such names, so a bare name in Spec.Where is the table's.
const (
	idColumn     = "backfill.row"
	digestColumn = "backfill.inputs"
	valueColumn  = "backfill.value"
)

func node(op sql.Op, text string, args ...*sql.Node) *sql.Node {
	return &sql.Node{Op: op, Text: text, Args: args}
}

func targetColumn(name string) *sql.Node { return &sql.Node{Op: sql.Name, Path: []string{"t", name}} }
func sourceColumn(name string) *sql.Node { return &sql.Node{Op: sql.Name, Path: []string{"s", name}} }
func digestOf(args ...*sql.Node) *sql.Node {
	return node(sql.Call, expr.DigestFunction, args...)
}

// store merges the values of a group, and notes which of its fragments need another visit.
func (b *backfill) store(ctx context.Context, g *group) error {
	out, err := b.update(ctx, g, merge.LeaveIndexes)
	if errors.Is(err, errLost) {
		return b.forgetLost(ctx, g)
	}
	if errors.Is(err, fault.ErrInput) {
		return fmt.Errorf("%w\nThe values stay in %s. If one is at fault, change the function or remove that folder", err, b.table.Store().Path(b.checkpoints.folder))
	}
	if err != nil {
		return err
	}
	if out.Committed {
		b.noteMoves(ctx, out.Version)
	}
	passedOver := -out.Updated
	var disposable []*checkpoint
	for _, p := range g.pieces {
		passedOver += int64(len(p.ids))
		if p.disposable {
			disposable = append(disposable, p.checkpoint)
		}
	}
	if passedOver == 0 || !b.noteChanges(ctx, g, out.ReadVersion) {
		b.checkpoints.remove(ctx, disposable)
	}
	return nil
}

// update runs the merge. It leaves out a row that has its value already, so that a run after a
// crash does not write again what the first has committed.
func (b *backfill) update(ctx context.Context, g *group, upkeep merge.IndexUpkeep) (merge.Outcome, error) {
	var inputs []*sql.Node
	for _, f := range b.inputs {
		inputs = append(inputs, targetColumn(f.Name))
	}
	value := sourceColumn(valueColumn)
	differs := node(sql.Binary, "<>", digestOf(targetColumn(b.Column)), digestOf(value))
	if b.where == nil {
		differs = node(sql.Not, "", node(sql.IsNull, "", value))
	}
	sameInputs := node(sql.Binary, "=", digestOf(inputs...), sourceColumn(digestColumn))
	clause := sql.Clause{
		Kind: sql.Matched, Condition: node(sql.And, "", b.due(), differs, sameInputs),
		Action: sql.Update, Assignments: []sql.Assignment{{Path: []string{"t", b.Column}, Value: value}},
	}
	field := column.Nullable(*b.field)
	field.Name = valueColumn
	options := b.options
	options.OptimizeIndexes = upkeep
	options.Fragments = []uint64{}
	for _, f := range g.fragments {
		options.Fragments = append(options.Fragments, f.ID)
	}
	return b.merge(ctx, &source{checkpoints: b.checkpoints, field: field, pieces: g.pieces}, clause, options)
}

// addColumn commits the column, without any value. A merge adds columns only for a source that has
// a row, so the source has one that matches nothing.
func (b *backfill) addColumn(ctx context.Context, field arrow.Field) error {
	if slices.ContainsFunc(leavesOf(field.Type), func(t arrow.DataType) bool { return t.ID() == arrow.NULL }) {
		return fault.Input("the first values of column %q are %s, which does not tell its type; name that with --type", b.Column, field.Type)
	}
	field = column.Nullable(field)
	field.Name = b.Column
	clause := sql.Clause{Kind: sql.Matched, Action: sql.Update, Assignments: []sql.Assignment{{Path: []string{"t", b.Column}, Value: sourceColumn(b.Column)}}}
	options := b.options
	options.Fragments = []uint64{}
	out, err := b.merge(ctx, &source{field: field, pieces: []*piece{nil}}, clause, options)
	if err != nil {
		return err
	}
	b.result.Added = len(out.AddedColumns) > 0
	if _, err := b.latest(ctx); err != nil || b.field != nil {
		return err
	}
	return errAltered(b.Column)
}

func leavesOf(t arrow.DataType) []arrow.DataType {
	leaves := []arrow.DataType{t}
	for _, child := range column.Children(t) {
		leaves = append(leaves, leavesOf(child.Type)...)
	}
	return leaves
}

func (b *backfill) merge(ctx context.Context, s *source, clause sql.Clause, options merge.Options) (merge.Outcome, error) {
	s.id = b.rowID
	clause.Place = sql.Place{Text: "MATCHED THEN UPDATE (backfill)", End: len("MATCHED THEN UPDATE (backfill)")}
	request := &plan.Request{
		Keys: []plan.KeyNames{{Table: b.rowID.Name, Source: idColumn}}, Clauses: []sql.Clause{clause},
		AddColumns: b.field == nil, KeepEmbeddings: b.KeepEmbeddings, Now: time.Now(),
	}
	options.PreferColumns, options.ChecksRows, options.Progress = true, true, nil
	out, err := merge.Merge(ctx, b.table, func(context.Context, feed.Hint) (feed.Feed, error) { return s, nil }, request, options)
	b.warn(out.Warnings...)
	if out.Committed {
		b.result.Commits++
		b.result.Version = out.Version
		b.result.Updated += out.Updated
	}
	if out.IndexVersion > 0 {
		b.result.Commits++
		b.result.Version = out.IndexVersion
	}
	return out, err
}

// noteMoves marks as visited the fragments to which a version of the backfill's own has moved
// rows. If the versions cannot be read, those fragments get a visit that finds nothing to do.
func (b *backfill) noteMoves(ctx context.Context, version uint64) {
	after, err := b.table.Snapshot(ctx, version)
	if err != nil {
		return
	}
	before, err := b.table.Snapshot(ctx, version-1)
	if err != nil {
		return
	}
	old := map[uint64]bool{}
	for _, f := range before.Fragments() {
		old[f.ID] = true
	}
	for _, f := range after.Fragments() {
		if !old[f.ID] {
			b.visited[placeOf(f)], b.moved = true, true
		}
	}
}

// noteChanges says whether other writers touched the group between its scan and the version that
// its merge read. A row that they moved is in a new fragment, which the next round visits anyway.
// A fragment in which they replaced columns is marked for another visit here.
func (b *backfill) noteChanges(ctx context.Context, g *group, version uint64) (touched bool) {
	matched, err := b.table.Snapshot(ctx, version)
	if err != nil { // most likely a cleanup has removed it
		b.revisit(g)
		return true
	}
	changes, err := matched.Since(ctx, g.snapshot)
	if err != nil || changes.Incompatible {
		b.revisit(g)
		return true
	}
	for _, f := range g.fragments {
		if len(changes.Rewritten[f.ID]) > 0 {
			delete(b.visited, placeOf(f))
		}
		touched = touched || !b.visited[placeOf(f)] || slices.Contains(changes.Removed, f.ID) || slices.Contains(changes.NewDeletions, f.ID)
	}
	return touched
}

func (b *backfill) revisit(g *group) {
	for _, f := range g.fragments {
		delete(b.visited, placeOf(f))
	}
}

// forgetLost removes the group's damaged checkpoints, so that the next round computes their rows again.
func (b *backfill) forgetLost(ctx context.Context, g *group) error {
	b.revisit(g)
	for _, p := range g.pieces {
		_, _, err := b.checkpoints.read(ctx, p.checkpoint)
		if errors.Is(err, errLost) {
			err = b.table.Store().Delete(ctx, b.checkpoints.path(p.checkpoint))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// source is the feed of a merge, with a split for each piece. A nil piece is one row of NULLs.
type source struct {
	checkpoints *checkpoints
	id, field   arrow.Field
	pieces      []*piece
}

func (s *source) Schema() *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{
		{Name: idColumn, Type: s.id.Type, Nullable: true}, {Name: digestColumn, Type: column.DigestType, Nullable: true}, s.field,
	}, nil)
}

func (s *source) Gaps() []feed.Gap            { return nil }
func (s *source) Provenance() feed.Provenance { return feed.Provenance{} }
func (s *source) Splits() int                 { return len(s.pieces) }
func (s *source) Close() error                { return nil }

func (s *source) Locate(split int, row int64) string {
	if s.pieces[split] == nil {
		return "the new column"
	}
	return fmt.Sprintf("the value for row id %d", s.pieces[split].ids[row])
}

func (s *source) Read(ctx context.Context, split int, columns []int, _ feed.ReadLimit) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		all, err := s.columnsOf(ctx, s.pieces[split])
		if err != nil {
			yield(nil, err)
			return
		}
		var fields []arrow.Field
		var arrays []arrow.Array
		for _, c := range columns {
			fields = append(fields, s.Schema().Field(c))
			arrays = append(arrays, all[c])
		}
		yield(array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(all[0].Len())), nil)
	}
}

func (s *source) columnsOf(ctx context.Context, p *piece) ([]arrow.Array, error) {
	if p == nil {
		return []arrow.Array{column.Nulls(s.id.Type, 1), column.Nulls(column.DigestType, 1), column.Nulls(s.field.Type, 1)}, nil
	}
	digests, values, err := s.checkpoints.read(ctx, p.checkpoint)
	if err == nil {
		values, err = cast.To(values, s.field.Type)
	}
	saved := []arrow.Array{digests, values}
	if err == nil && p.rows != nil {
		saved, err = column.TakeAll(saved, p.rows)
	}
	return append([]arrow.Array{column.FromValues(s.id.Type, p.ids)}, saved...), err
}
