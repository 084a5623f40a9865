package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/feed"
)

// fillBytes bounds what a batch gains from columns that its file lacks.
const fillBytes = 4 << 20

// member is one input of a union.
type member struct {
	name, format string
	feed         feed.Feed
	partitions   []partition
	pin          *pin // nil unless it is a file

	constants []arrow.Array // one row for each partition that the file has no column for
	// sources says where each column of the union comes from: one of the feed's,
	// then one of the constants, or nowhere if -1 or beyond its end.
	sources []int
}

// union is the Feed of several inputs, one after the other.
type union struct {
	schema  *arrow.Schema
	gaps    []feed.Gap
	members []member
	splits  [][2]int // member, and split within it
	closers []io.Closer
	hint    feed.Hint
	texts   texts
	// prefetcher is nil unless some splits are remote.
	prefetcher *prefetcher
	// hasStream says that a member came from a pipe or a reader.
	hasStream bool
}

// unite settles the schema: every column of any member, in order of appearance.
func (u *union) unite() error {
	u.splits, u.gaps = nil, nil
	shapes := map[string]*text.Shape{}
	for _, m := range u.members {
		for _, p := range m.partitions {
			if shapes[p.key] == nil {
				shapes[p.key] = text.NewShape(func(children ...string) bool { return u.hint.Ranks(p.key, children...) })
			}
			if !p.null {
				shapes[p.key].Add([]byte(p.value), text.Style{})
			}
		}
	}
	var fields []arrow.Field
	first := true
	for i := range u.members {
		m := &u.members[i]
		if m.feed.Schema().NumFields() == 0 {
			continue
		}
		own, err := m.fields(shapes, u.hint)
		if err == nil {
			fields, m.sources, err = uniteFields(fields, own, first, u.hint)
		}
		if err != nil {
			return fault.Wrap(m.name, err)
		}
		for split := range m.feed.Splits() {
			u.splits = append(u.splits, [2]int{i, split})
		}
		first = false
	}
	metadata := u.members[0].feed.Schema().Metadata()
	u.schema = arrow.NewSchema(fields, &metadata)
	u.findGaps()
	return nil
}

// fields returns the feed's columns and then those of its folders.
func (m *member) fields(shapes map[string]*text.Shape, hint feed.Hint) ([]arrow.Field, error) {
	fields := m.feed.Schema().Fields()
	m.constants = nil
	for _, p := range m.partitions {
		if i, err := names.Find(names.Of(fields), p.key); i >= 0 || err != nil {
			continue
		}
		t := shapes[p.key].Type()
		if hinted := hintFor(hint, p.key); hinted != nil && text.Parses(hinted) {
			t = hinted
		}
		b := text.NewBuilder(t, text.Style{})
		if p.null || (p.value == "" && !b.Verbatim()) {
			b.AppendNull()
		} else if err := b.Append([]byte(p.value)); err != nil {
			return nil, fault.Input("column %q, from the name of its folder: %v", p.key, err)
		}
		fields, m.constants = append(fields, arrow.Field{Name: p.key, Type: t, Nullable: true}), append(m.constants, b.Finish())
	}
	return fields, nil
}

func hintFor(hint feed.Hint, name string) arrow.DataType {
	if hint.Of(name) == nil || hint.Of(name).ID() == arrow.NULL {
		return nil
	}
	t, _ := feed.Hinted(hint.Of(name))
	return column.Plain(t)
}

func (u *union) Schema() *arrow.Schema { return u.schema }
func (u *union) Splits() int           { return len(u.splits) }

func (u *union) Locate(split int, row int64) string {
	return u.members[u.splits[split][0]].feed.Locate(u.splits[split][1], row)
}

// supply says how a member gives one of the union's columns.
type supply struct {
	// fill, if set, is the one value of a column that the member lacks or has from its folder.
	fill arrow.Array
	// mask, if set, makes the mask of a gap.
	mask maskMaker
	// place is otherwise the column's index in the member's batches.
	place int
}

func (u *union) Read(ctx context.Context, split int, columns []int, limit feed.ReadLimit) batches {
	own := u.memberLimit(split, limit)
	read := u.read(split, 0, columns, limit, func(member feed.Feed, split int, wanted []int) batches {
		return member.Read(ctx, split, wanted, own)
	})
	return u.prefetcher.around(split, columns, read)
}

// memberLimit returns a limit with the columns of the member that has a split.
func (u *union) memberLimit(split int, limit feed.ReadLimit) feed.ReadLimit {
	m := &u.members[u.splits[split][0]]
	schema, asked := m.feed.Schema(), limit.Blobs.Columns
	limit.Blobs.Columns = nil
	for _, c := range asked {
		if c >= len(m.sources) || m.sources[c] < 0 || m.sources[c] >= schema.NumFields() {
			continue
		}
		// The request was made for the union's field, which may lack a blob that the member has.
		if blob.Fits(schema.Field(m.sources[c]), u.schema.Field(c)) {
			limit.Blobs.Columns = append(limit.Blobs.Columns, m.sources[c])
		}
	}
	return limit
}

// read conforms what readMember yields of a split, which starts at the row first.
func (u *union) read(split int, first int64, columns []int, limit feed.ReadLimit, readMember func(member feed.Feed, split int, wanted []int) batches) batches {
	m := &u.members[u.splits[split][0]]
	own := m.feed.Schema().NumFields()
	fields := make([]arrow.Field, len(columns))
	supplies := make([]supply, len(columns))
	var wanted []int
	var fillSize int64
	for i, c := range columns {
		fields[i] = feed.FieldOf(u.schema, c)
		s := &supplies[i]
		switch {
		case c >= u.schema.NumFields():
			s.mask = m.maskOf(u.schema, u.gaps[c-u.schema.NumFields()], &wanted)
		case c >= len(m.sources) || m.sources[c] < 0:
			s.fill = column.Nulls(fields[i].Type, 1)
		case m.sources[c] >= own:
			s.fill = m.constants[m.sources[c]-own]
		default:
			s.place = placeIn(&wanted, m.sources[c])
		}
		if s.fill != nil {
			fillSize += column.Size(s.fill)
		}
	}
	schema, most := arrow.NewSchema(fields, nil), max(fillBytes/(fillSize+1), 1)
	return func(yield func(arrow.RecordBatch, error) bool) {
		row := first
		convert := func(values arrow.Array, field arrow.Field) (arrow.Array, error) {
			if limit.Uncast {
				return values, nil
			}
			converted, err := cast.To(values, field.Type)
			refused, isRefused := errors.AsType[*cast.Error](err)
			switch {
			case !isRefused:
				return converted, err
			case limit.Reject != nil:
				return castRejecting(values, field, func(i int, why feed.Rejection) error { return limit.Reject(row+int64(i), why) })
			}
			return nil, fmt.Errorf("%s, column %q: %w, the type that suits the other files", u.Locate(split, row+int64(refused.Row)), field.Name, err)
		}
		for batch, err := range feed.InParts(readMember(m.feed, u.splits[split][1], wanted), most) {
			if err == nil {
				batch, err = conform(batch, schema, supplies, convert)
			}
			if !yield(batch, err) || err != nil {
				return
			}
			row += batch.NumRows()
		}
	}
}

// placeIn returns the index of a column in wanted, to which it adds it if need be.
func placeIn(wanted *[]int, column int) int {
	if place := slices.Index(*wanted, column); place >= 0 {
		return place
	}
	*wanted = append(*wanted, column)
	return len(*wanted) - 1
}

// conform gives a member's batch the union's columns and types.
func conform(batch arrow.RecordBatch, schema *arrow.Schema, supplies []supply, convert func(arrow.Array, arrow.Field) (arrow.Array, error)) (arrow.RecordBatch, error) {
	rows := int(batch.NumRows())
	arrays := make([]arrow.Array, len(supplies))
	for i, s := range supplies {
		var err error
		field := schema.Field(i)
		switch {
		case s.mask != nil:
			arrays[i] = s.mask(batch)
		case s.fill == nil:
			arrays[i] = batch.Column(s.place)
		case s.fill.NullN() > 0:
			arrays[i] = column.Nulls(field.Type, rows)
		default:
			arrays[i], err = column.Take(s.fill, make([]uint32, rows))
		}
		if err == nil {
			arrays[i], err = convert(arrays[i], field)
		}
		if err != nil {
			return nil, err
		}
		if !arrow.TypeEqual(arrays[i].DataType(), field.Type) { // as ReadLimit.Uncast asks
			fields := schema.Fields()
			fields[i].Type = arrays[i].DataType()
			schema = arrow.NewSchema(fields, nil)
		}
	}
	return array.NewRecordBatch(schema, arrays, int64(rows)), nil
}
