package backfill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
)

// batchBytes ends a batch of large inputs, such as images, before it has Spec.BatchRows.
const batchBytes = 64 << 20

// group is some fragments whose values are committed together.
type group struct {
	snapshot  table.Snapshot
	fragments []table.Fragment
	pieces    []*piece
	// rows counts those that are due.
	rows int64
	// reused has those of pieces whose checkpoints were there before.
	reused map[*checkpoint]*piece
}

// pieceRowBytes is the most that a row takes in a piece.
const pieceRowBytes = 12

// piece says which rows of the table take which values of a checkpoint.
type piece struct {
	checkpoint *checkpoint
	rows       []uint32
	ids        []uint64
	// disposable says that the checkpoint is of no use once its values are stored.
	disposable bool
}

// scanOf returns a scan of the rows that are due: their inputs, and then their ids.
func (b *backfill) scanOf(snapshot table.Snapshot) (*scan.Scan, error) {
	var columns []int
	for _, input := range b.inputs {
		found := snapshot.Schema().FieldIndices(input.Name)
		if len(found) == 0 || !arrow.TypeEqual(snapshot.Schema().Field(found[0]).Type, input.Type) {
			return nil, errAltered(input.Name)
		}
		columns = append(columns, found[0])
	}
	condition := b.due()
	if b.field == nil {
		condition = withNull(condition, b.Column)
	}
	return scan.Of(snapshot, append(columns, table.RowID)).Where(condition)
}

// due is the condition on the rows that are to get a value.
func (b *backfill) due() *sql.Node {
	if b.where != nil {
		return b.where
	}
	return node(sql.IsNull, "", targetColumn(b.Column))
}

// withNull returns a copy of a condition that has NULL in place of a column that the table lacks.
func withNull(n *sql.Node, name string) *sql.Node {
	changed := *n
	if n.Op == sql.Name {
		path := n.Path
		if len(path) > 1 && slices.Contains([]string{"t", "target"}, strings.ToLower(path[0])) {
			path = path[1:]
		}
		if i, _ := names.Find([]string{name}, path[0]); i == 0 {
			changed.Op, changed.Path = sql.Null, nil
		}
	}
	changed.Args = nil
	for _, arg := range n.Args {
		changed.Args = append(changed.Args, withNull(arg, name))
	}
	return &changed
}

// scanError is a failure to read the table.
type scanError struct{ error }

func (e scanError) Unwrap() error { return e.error }

// unlessCleanedUp forgives a failed scan if the version is gone. A scan lasts as long as the
// function takes, so a cleanup may remove files under it. The next round reads what replaced them.
func (b *backfill) unlessCleanedUp(ctx context.Context, g *group, err error) error {
	if _, reading := errors.AsType[scanError](err); !reading || ctx.Err() != nil {
		return err
	}
	if err := b.queue.drain(ctx); err != nil { // the batches before the failure are still saved
		return err
	}
	if _, gone := b.table.Log().At(ctx, g.snapshot.Version()); gone != nil && ctx.Err() == nil {
		return nil
	}
	return err
}

// compute finds each row of the group that is due a value in a checkpoint, or passes it to the function.
func (b *backfill) compute(ctx context.Context, g *group) error {
	rows, err := b.scanOf(g.snapshot)
	if err != nil {
		return err
	}
	if err := b.checkpoints.loadFor(ctx, g.fragments); err != nil {
		return err
	}
	for _, f := range g.fragments {
		waiting := &batcher{most: b.BatchRows, use: func(columns []arrow.Array) error { return b.startBatch(ctx, g, f, columns) }}
		for batch, err := range rows.Fragments(ctx, f) {
			if err != nil {
				return scanError{err}
			}
			g.rows += batch.NumRows()
			digests := column.Digests(batch.Columns()[:len(b.inputs)], int(batch.NumRows()))
			rest, err := b.reuse(g, append(slices.Clone(batch.Columns()), digests))
			if err == nil {
				err = waiting.add(rest)
			}
			if err != nil {
				return err
			}
		}
		if err := waiting.flush(); err != nil {
			return err
		}
	}
	return nil
}

// split takes apart the columns that go from the scan to the function. A row id is as wide
// as a uint64 in every format.
func split(columns []arrow.Array) (inputs []arrow.Array, ids []uint64, digests []byte) {
	n := len(columns) - 2
	return columns[:n], column.ValuesOf[uint64](columns[n]), column.Values(columns[n+1].Data())
}

// reuse adds the rows that checkpoints have values for to the group, and returns the others.
func (b *backfill) reuse(g *group, columns []arrow.Array) ([]arrow.Array, error) {
	if b.checkpoints.isEmpty() {
		return columns, nil
	}
	if g.reused == nil {
		g.reused = map[*checkpoint]*piece{}
	}
	_, ids, digests := split(columns)
	var rest []uint32
	var p *piece
	for i, id := range ids {
		found, row := b.checkpoints.claim(column.Digest(digests[i*digestBytes:]))
		if found == nil {
			rest = append(rest, uint32(i))
			continue
		}
		if p == nil || p.checkpoint != found {
			p = g.pieceOf(found)
		}
		p.rows = append(p.rows, row)
		p.ids = append(p.ids, id)
	}
	b.result.Reused += int64(len(ids) - len(rest))
	b.advance(len(ids) - len(rest))
	return column.TakeAll(columns, rest)
}

func (g *group) pieceOf(c *checkpoint) *piece {
	if g.reused[c] == nil {
		g.reused[c] = &piece{checkpoint: c}
		g.pieces = append(g.pieces, g.reused[c])
	}
	return g.reused[c]
}

// startBatch passes a batch to the function, and queues the saving of its values.
func (b *backfill) startBatch(ctx context.Context, g *group, f table.Fragment, columns []arrow.Array) error {
	inputs, ids, digests := split(columns)
	batch := b.declared(g.snapshot, inputs)
	if err := b.Function.Start(ctx, batch); err != nil {
		return err
	}
	ids = slices.Clone(ids)
	save := func(ctx context.Context) error { return b.saveBatch(ctx, g, f, ids, digests) }
	return b.queue.add(ctx, step{run: save, isBatch: true, bytes: column.BatchSize(batch)})
}

// saveBatch waits for the function's next values, and returns once they are durable.
func (b *backfill) saveBatch(ctx context.Context, g *group, f table.Fragment, ids []uint64, digests []byte) error {
	computed, err := b.Function.Next(ctx)
	if err != nil {
		return err
	}
	if computed.NumCols() != 1 || int(computed.NumRows()) != len(ids) {
		return fault.Input("the function returned %d values for %d rows; it must return one for each", computed.NumRows(), len(ids))
	}
	b.result.Computed += int64(len(ids))
	values := computed.Column(0)
	if b.field == nil && values.DataType().ID() != arrow.NULL {
		if err := b.addColumn(ctx, computed.Schema().Field(0)); err != nil {
			return err
		}
	}
	if b.field != nil {
		values, err = b.fit(values, ids)
		if err != nil {
			return err
		}
	}
	saved, err := b.checkpoints.save(ctx, f.ID, ids[0], digests, values)
	if err != nil {
		return fmt.Errorf("saving a checkpoint: %w", err)
	}
	// A row that is still due afterwards needs its checkpoint, or a later run would compute it again.
	g.pieces = append(g.pieces, &piece{checkpoint: saved, ids: ids, disposable: b.where == nil && values.NullN() == 0})
	b.advance(len(ids))
	return nil
}

// declared returns inputs in the types that users see. A column stays plain if its dictionary's
// indices cannot number the values of the batch.
func (b *backfill) declared(snapshot table.Snapshot, inputs []arrow.Array) arrow.RecordBatch {
	fields, columns := slices.Clone(b.inputs), slices.Clone(inputs)
	for i, input := range inputs {
		field := snapshot.Declared().Field(snapshot.Schema().FieldIndices(fields[i].Name)[0])
		if restored, err := column.Restore(input, field.Type); err == nil {
			fields[i], columns[i] = field, restored
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(inputs[0].Len()))
}

// fit casts values to the column's type, so that a bad one fails with its batch and is not saved.
func (b *backfill) fit(values arrow.Array, ids []uint64) (arrow.Array, error) {
	advice := "correct the function"
	if b.result.Added && b.Type == nil {
		advice = fault.Spell("the column took its type from the first values, so drop it and name the right one with --type")
	}
	fitted, err := b.cast(values)
	if refused, ok := errors.AsType[*cast.Error](err); ok {
		return nil, fault.Input("column %q, row id %d: %v; %s", b.Column, ids[refused.Row], refused, advice)
	}
	if err != nil {
		return nil, fault.Input("column %q: %v; %s", b.Column, err, advice)
	}
	for row := 0; !b.field.Nullable && fitted.NullN() > 0; row++ {
		if fitted.IsNull(row) {
			return nil, fault.Input("column %q, row id %d: the function returned NULL, and the column is NOT NULL; correct the function", b.Column, ids[row])
		}
	}
	return fitted, nil
}

// cast takes bytes for the payloads of a blob, as a merge does.
func (b *backfill) cast(values arrow.Array) (arrow.Array, error) {
	if blob.Version(*b.field) > 0 && class.Of(values.DataType()) == class.Binary {
		return new(blob.Rules).Conform(values, *b.field)
	}
	return cast.To(values, b.field.Type)
}

// batcher cuts and joins the batches of a scan into those of the function.
type batcher struct {
	most int
	use  func(columns []arrow.Array) error

	parts [][]arrow.Array
	rows  int
	bytes int64
}

func (b *batcher) add(columns []arrow.Array) error {
	for from, rows := 0, columns[0].Len(); from < rows; {
		to := min(rows, from+b.most-b.rows)
		part := column.SliceAll(columns, from, to)
		b.parts = append(b.parts, part)
		b.rows += to - from
		for _, c := range part {
			b.bytes += column.Size(c)
		}
		if b.rows == b.most || b.bytes >= batchBytes {
			if err := b.flush(); err != nil {
				return err
			}
		}
		from = to
	}
	return nil
}

func (b *batcher) flush() (err error) {
	if b.rows == 0 {
		return nil
	}
	columns := make([]arrow.Array, len(b.parts[0]))
	for c := range columns {
		chunks := make([]arrow.Array, len(b.parts))
		for i, part := range b.parts {
			chunks[i] = part[c]
		}
		columns[c], err = column.Concat(chunks)
		if err != nil {
			return err
		}
	}
	b.parts, b.rows, b.bytes = nil, 0, 0
	return b.use(columns)
}
