package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/lsm"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// The kinds of record. The second and the last retract a row.
const (
	kindInsert int8 = iota
	kindUpdateBefore
	kindUpdateAfter
	kindDelete
)

// The columns that a file of records has beside the table's, with Paimon's ids.
var (
	sequenceNumberField = schema.Field{ID: 1<<31 - 2, Name: "_SEQUENCE_NUMBER", Type: &schema.Type{Name: "BIGINT", Arrow: arrow.PrimitiveTypes.Int64}}
	valueKindField      = schema.Field{ID: 1<<31 - 3, Name: "_VALUE_KIND", Type: &schema.Type{Name: "TINYINT", Arrow: arrow.PrimitiveTypes.Int8}}
)

// The indexes under which a reader gives those columns.
const (
	sequenceNumberColumn = -100 - iota
	valueKindColumn
)

// recordColumn starts to read one of those columns.
func (r *reader) recordColumn(index int) (*columnReader, error) {
	field := sequenceNumberField
	if index == valueKindColumn {
		field = valueKindField
	}
	file, err := r.open(r.group.anchor)
	if err != nil {
		return nil, err
	}
	found := file.footer.Schema().FieldIndices(field.Name)
	if len(found) != 1 {
		return nil, file.explain(fault.Input("it should have one column %q", field.Name))
	}
	r.columns[index] = &columnReader{field: field, file: file, index: found[0], storedType: field.Type}
	return r.columns[index], nil
}

// input is a sorted run of records that takes part in a merge by key: a data file, or rows
// that are about to be written. It reads their keys a batch at a time.
type input struct {
	snapshot *Snapshot
	index    int
	// Either file and reader are set, or run.
	file   *group
	reader *reader
	run    *runReader
	pace   column.Pace
	// follow, if set, returns the reader as a prefetcher wraps it. That is followed, once it is open.
	follow   func() (table.Reader, error)
	followed table.Reader
	// The current batch is the records from start up to end.
	start, end int64
	ended      bool

	// allWanted and wanted, which may be nil, say whose keys a merge must not pass over.
	allWanted bool
	wanted    *roaring.Bitmap
	// vector has the records that are left out, and is nil if there are none.
	vector *roaring.Bitmap
	// roughSequence says that the file's highest sequence number stands for each of them, so that
	// they need not be read. Their range must lie apart from those of all other files.
	roughSequence bool

	// The rest is of the current batch, once loaded is set. Without kinds, none retracts.
	loaded    bool
	sequences []int64
	kinds     []int8
	// order has the values of sequence.field, and groupOrders those of each sequence group.
	order       lsm.Keys
	groupOrders []lsm.Keys
}

// record is one of an input's current batch.
type record struct {
	*input
	at int
}

func (r record) offset() uint32 { return uint32(r.start) + uint32(r.at) }

func (r record) isLeftOut() bool { return r.vector != nil && r.vector.Contains(r.offset()) }

// The other methods of a record need its input to be loaded.

func (r record) sequence() int64 {
	if r.roughSequence {
		return r.file.anchor.File.MaxSequence
	}
	return r.sequences[r.at]
}

func (r record) kind() int8 {
	if r.kinds == nil {
		return kindInsert
	}
	return r.kinds[r.at]
}

func (r record) retracts() bool { return r.kind()&1 == 1 }

// compareFields orders two records by sequence.field, if the table has that option.
func compareFields(a, b record) int {
	if a.order.Len() == 0 {
		return 0
	}
	return lsm.Compare(&a.order, a.at, &b.order, b.at)
}

// compareAge orders two records of files, the older first. Paimon leaves it to chance which
// of two equal numbers wins. graft goes by the files, so that it always reads the same.
func compareAge(a, b record) int {
	if order := compareFields(a, b); order != 0 {
		return order
	}
	if x, y := a.sequence(), b.sequence(); x != y {
		return cmp.Compare(x, y)
	}
	return cmp.Or(cmp.Compare(b.kind()&1, a.kind()&1), cmp.Compare(b.file.level(), a.file.level()), cmp.Compare(a.file.id, b.file.id))
}

// The batches of all inputs of a merge together have about so many keys, and so many bytes of them.
const (
	allBatchRows  = 512 << 10
	allBatchBytes = 16 << 20
)

// keyBatchRows is the size of the batches of a file that is one of so many inputs. It takes the
// file's first and last key for typical ones.
func keyBatchRows(file *meta.File, among int) int {
	const mostRows, leastRows, leastBytes = 32 << 10, 256, 16 << 10
	keyBytes := max(1, (len(file.MinKey)+len(file.MaxKey))/2)
	byCount := max(leastRows, allBatchRows/among)
	bySize := 1 + max(leastBytes, allBatchBytes/among)/keyBytes
	return min(mostRows, byCount, bySize)
}

// newInput starts to read a file, as one of so many.
func (s *Snapshot) newInput(ctx context.Context, g *group, among int) (*input, error) {
	in := &input{snapshot: s, file: g, reader: s.newReader(ctx, g), pace: column.NewPace(keyBatchRows(&g.anchor.File, among))}
	in.reader.Limit(column.BatchLimit)
	if g.index == nil {
		return in, nil
	}
	var err error
	in.vector, err = s.deleted(ctx, g)
	return in, err
}

// forMerger describes the input to a merger.
func (in *input) forMerger() (lsm.Input, error) {
	described := lsm.Input{Next: in.next, AllWanted: in.allWanted}
	if in.wanted != nil {
		described.Wanted = in.wantedOfBatch
	}
	s := in.snapshot
	var r keyRange
	var err error
	switch {
	case in.file != nil:
		r, err = s.keyRange(in.file)
	case in.run.Low == nil:
		return described, nil
	default:
		r, err = s.decodeRange(in.run.Low, in.run.High)
	}
	if err != nil {
		return described, err
	}
	columns := make([]arrow.Array, len(s.schema.Key))
	for i, t := range s.schema.Types(s.schema.Key) {
		low, lowErr := r.low[i].Repeat(t, 1)
		high, highErr := r.high[i].Repeat(t, 1)
		if err := cmp.Or(lowErr, highErr); err != nil {
			return described, err
		}
		columns[i], err = column.Concat([]arrow.Array{low, high})
		if err != nil {
			return described, err
		}
	}
	described.Range = lsm.Encode(columns)
	return described, nil
}

func (in *input) wantedOfBatch() []uint32 {
	batch := roaring.New()
	batch.AddRange(uint64(in.start), uint64(in.end))
	batch.And(in.wanted)
	places := batch.ToArray()
	for i := range places {
		places[i] -= uint32(in.start)
	}
	return places
}

// next goes on to the next batch, and returns its keys.
func (in *input) next() (lsm.Keys, error) {
	in.start = in.end
	in.loaded = false
	for {
		if in.file != nil {
			in.end = min(in.file.rows, in.start+int64(in.pace.Rows))
		} else {
			in.end = in.run.endOfBlock(in.start)
		}
		if in.end == in.start {
			in.ended = true
			in.close()
			return lsm.Keys{}, nil
		}
		columns, err := in.read(in.snapshot.schema.Key)
		if in.file != nil && in.pace.Again(err, int(in.end-in.start)) {
			continue
		}
		if err != nil {
			return lsm.Keys{}, err
		}
		for _, a := range columns {
			if a.NullN() > 0 {
				return lsm.Keys{}, in.damaged(errors.New("a primary key is NULL"))
			}
		}
		return lsm.Encode(columns), nil
	}
}

// read returns some table columns of the current batch.
func (in *input) read(columns []int) (arrays []arrow.Array, err error) {
	if in.run != nil {
		return in.run.read(in.start, columns)
	}
	if in.followed == nil && in.follow != nil {
		in.followed, err = in.follow()
	}
	from := cmp.Or[table.Reader](in.followed, in.reader)
	arrays = make([]arrow.Array, len(columns))
	for i := 0; i < len(columns) && err == nil; i++ {
		arrays[i], err = from.Read(columns[i], in.start, int(in.end-in.start))
	}
	return arrays, cmp.Or(err, in.reader.ctx.Err())
}

// load reads what tells the age and the kind of the current batch's records.
func (in *input) load(allKinds bool) error {
	in.loaded = true
	n := int(in.end - in.start)
	if in.file != nil && !in.roughSequence {
		a, err := in.reader.Read(sequenceNumberColumn, in.start, n)
		if err != nil {
			return err
		}
		in.sequences = column.ValuesOf[int64](a)
	}
	if in.file != nil && (allKinds || in.file.mayRetract()) {
		a, err := in.reader.Read(valueKindColumn, in.start, n)
		if err != nil {
			return err
		}
		in.kinds = column.ValuesOf[int8](a)
	}
	if in.file != nil {
		in.reader.Limit(0) // the size of the batch is settled
		defer in.reader.Limit(column.BatchLimit)
	}
	engine := in.snapshot.engine
	if len(engine.Sequence) > 0 {
		columns, err := in.read(engine.Sequence)
		if err != nil {
			return err
		}
		in.order = lsm.EncodeNullable(columns, engine.Descending)
	}
	in.groupOrders = in.groupOrders[:0]
	for _, g := range engine.Groups {
		columns, err := in.read(g.Sequence)
		if err != nil {
			return err
		}
		in.groupOrders = append(in.groupOrders, lsm.EncodeNullable(columns, false))
	}
	return nil
}

// close frees the file. A later read opens it again.
func (in *input) close() {
	if in.reader != nil {
		_ = cmp.Or[table.Reader](in.followed, in.reader).Close()
	}
}

func (in *input) damaged(cause error) error {
	if in.file == nil {
		return fmt.Errorf("internal error, please report it: in the sorted rows %w", cause)
	}
	e := in.file.anchor
	return in.snapshot.damaged(in.snapshot.bucketDir(in.file.partition, e.Bucket)+e.File.Name, cause)
}

// mergeByKey goes through inputs in the order of their keys. It calls alone for records whose
// keys no other input has, and together, with loaded inputs, for those that share one. It
// passes over most keys that are not wanted, and closes all inputs.
func mergeByKey(inputs []*input, v keyVisitor) error {
	described := make([]lsm.Input, len(inputs))
	for i, in := range inputs {
		defer in.close()
		in.index = i
		var err error
		described[i], err = in.forMerger()
		if err != nil {
			return err
		}
	}
	defer prefetchInputs(inputs, described, v)()
	var records []record
	for merger := lsm.NewMerger(described, v.wantsShared); ; {
		spans, err := merger.Next()
		if disorder, ok := errors.AsType[*lsm.OrderError](err); ok {
			return inputs[disorder.Input].damaged(err)
		}
		if err != nil || len(spans) == 0 {
			return err
		}
		for i := 0; i < len(spans) && err == nil; i++ {
			span := spans[i]
			in := inputs[span.Input]
			if !span.Joined && len(records) == 0 {
				err = v.alone(in, span.From, span.To)
				continue
			}
			if !in.loaded {
				err = in.load(v.allKinds)
			}
			records = append(records, record{in, span.From})
			if !span.Joined && err == nil {
				err = v.together(records)
				records = records[:0]
			}
		}
		if err == nil && v.pause != nil {
			err = v.pause()
		}
		if err != nil {
			return err
		}
	}
}

// keyVisitor is what mergeByKey calls.
type keyVisitor struct {
	// wantsShared asks for every key that two inputs have.
	wantsShared bool
	alone       func(in *input, from, to int) error
	together    func([]record) error
	// pause, if set, comes after every few thousand calls.
	pause func() error
	// readsValues, if set, says whose other columns are likely to be read too.
	readsValues func(*input) bool
	// allKinds tells inserts from updates too, which takes more reading.
	allKinds bool
}

// keyAt returns the key of one row of all columns.
func (s *Snapshot) keyAt(columns []arrow.Array, i int) []byte {
	types := s.schema.Types(s.schema.Key)
	values := make([]row.Value, len(types))
	for k, c := range s.schema.Key {
		values[k] = row.At(columns[c], i, types[k])
	}
	return row.Append(nil, types, values)
}
