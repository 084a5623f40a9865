package dataset

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// A file of format 2.0 cannot hold a NULL struct. But a column that no file of a
// fragment holds reads as NULL, which is how Lance stores rows from a source that
// lacks the column. graft does the same, so rows share a fragment only if the same
// struct columns are NULL in them.
//
// From release 14 on, Lance fails to compact such a fragment. So graft leaves a
// column out only if an insert omits it or the table has such a fragment already.
// The encoder refuses any other NULL struct.

// structColumns lists the columns that can be NULL only by their absence.
func (s *Snapshot) structColumns() (columns []int) {
	if s.format != file.V2_0 {
		return nil
	}
	for c, field := range s.plain.Fields() {
		if field.Type.ID() == arrow.STRUCT && field.Nullable {
			columns = append(columns, c)
		}
	}
	return columns
}

// AbsentStructs lists those of the structColumns that a fragment lacks.
func (s *Snapshot) AbsentStructs(f *pb.DataFragment) []int {
	return slices.DeleteFunc(s.structColumns(), func(c int) bool { return s.holdsColumn(f, c) })
}

// lackedStructs lists those that any fragment lacks.
func (s *Snapshot) lackedStructs() []int {
	if s.excerpt != nil {
		return s.excerpt.LackedStructs
	}
	return slices.DeleteFunc(s.structColumns(), func(c int) bool {
		return !slices.ContainsFunc(s.Manifest.Fragments, func(f *pb.DataFragment) bool { return !s.holdsColumn(f, c) })
	})
}

// holdsColumn says whether a file of a fragment has any part of a column.
func (s *Snapshot) holdsColumn(f *pb.DataFragment, c int) bool {
	for _, part := range s.FieldTree.Fields[c].Tree() {
		for _, data := range f.Files {
			if slices.Contains(data.Fields, part.ID) {
				return true
			}
		}
	}
	return false
}

// NewRows implements table.Snapshot.
func (s *Snapshot) NewRows(ctx context.Context, limits table.Limits, omitted ...int) (table.Writer, error) {
	lacked := s.lackedStructs()
	optional := slices.DeleteFunc(s.structColumns(), func(c int) bool {
		return !slices.Contains(omitted, c) && !slices.Contains(lacked, c)
	})
	return &rowsWriter{ctx: ctx, snapshot: s, limits: limits, optional: optional}, nil
}

// schemaOf returns the schema of a file that holds just some columns.
func schemaOf(columns []*schema.Field, metadata map[string][]byte) (*schema.Schema, error) {
	var fields []*pb.Field
	for _, top := range columns {
		for _, field := range top.Tree() {
			fields = append(fields, field.Proto())
		}
	}
	return schema.FromProto(fields, metadata)
}

// without returns the elements of a list that are not at the given positions.
func without[T any](list []T, positions []int) (rest []T) {
	for i, element := range list {
		if !slices.Contains(positions, i) {
			rest = append(rest, element)
		}
	}
	return rest
}

// mostOpenFragments bounds the files, and so the buffers, of one rowsWriter.
const mostOpenFragments = 4

// rowsWriter stages new rows. They make one fragment, unless they differ in which of
// the optional columns are NULL: then each such set of columns gets a fragment of its own.
type rowsWriter struct {
	ctx      context.Context
	snapshot *Snapshot
	limits   table.Limits
	optional []int // the columns that a fragment may lack

	open     []*fragmentWriter
	finished []*pb.Staged_Rows
}

// Write implements table.Writer.
func (w *rowsWriter) Write(columns []arrow.Array, ids []uint64) error {
	var absent []int
	for _, c := range w.optional {
		switch columns[c].NullN() {
		case 0:
		case columns[c].Len():
			absent = append(absent, c)
		default:
			return w.split(columns, ids, columns[c])
		}
	}
	if columns[0].Len() == 0 {
		return nil
	}
	if len(absent) == len(columns) {
		absent = nil // a file needs a column, so the encoder must refuse these rows
	}
	fragment, err := w.fragmentWithout(absent)
	if err != nil {
		return err
	}
	return fragment.Write(columns, ids)
}

// split writes the rows in which a struct is set, and then those in which it is NULL.
func (w *rowsWriter) split(columns []arrow.Array, ids []uint64, structs arrow.Array) (err error) {
	for _, null := range []bool{false, true} {
		rows := make([]uint32, 0, structs.Len())
		takenIDs := make([]uint64, 0, len(ids))
		for row := range structs.Len() {
			if structs.IsNull(row) != null {
				continue
			}
			rows = append(rows, uint32(row))
			if len(ids) > 0 {
				takenIDs = append(takenIDs, ids[row])
			}
		}
		taken := make([]arrow.Array, len(columns))
		for c := range columns {
			taken[c], err = column.Take(columns[c], rows)
			if err != nil {
				return err
			}
		}
		if err := w.Write(taken, takenIDs); err != nil {
			return err
		}
	}
	return nil
}

func (w *rowsWriter) fragmentWithout(absent []int) (*fragmentWriter, error) {
	for _, fragment := range w.open {
		if slices.Equal(fragment.absent, absent) {
			return fragment, nil
		}
	}
	if len(w.open) == mostOpenFragments {
		if err := w.finishOldest(); err != nil {
			return nil, err
		}
	}
	data, err := w.snapshot.newFileWriter(w.ctx, w.snapshot.FieldTree, absent, w.limits)
	if err != nil {
		return nil, err
	}
	fragment := &fragmentWriter{fileWriter: data}
	w.open = append(w.open, fragment)
	return fragment, nil
}

func (w *rowsWriter) finishOldest() error {
	rows, err := w.open[0].finishRows()
	if err != nil {
		return err
	}
	w.open = slices.Delete(w.open, 0, 1)
	w.finished = append(w.finished, rows)
	return nil
}

// Close implements table.Writer.
func (w *rowsWriter) Close() (table.Staged, error) {
	for len(w.open) > 0 {
		if err := w.finishOldest(); err != nil {
			return nil, err
		}
	}
	if len(w.finished) == 0 {
		return nil, fault.Input("a new fragment needs at least one row")
	}
	part := &pb.Staged{ReadVersion: w.snapshot.Version(), Part: &pb.Staged_Rows_{Rows: w.finished[0]}, MoreRows: w.finished[1:]}
	w.finished = nil
	return proto.Marshal(part)
}

// Abort implements table.Writer.
func (w *rowsWriter) Abort() {
	for _, fragment := range w.open {
		fragment.Abort()
	}
	for _, rows := range w.finished {
		commit.Discard(w.ctx, w.snapshot.Store, filesOfData(rows.File.Path, rows.Sidecars), nil)
	}
}
