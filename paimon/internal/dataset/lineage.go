package dataset

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// A row's lineage is its id, and the number of the snapshot that last changed it. In a file
// of new rows both follow from the manifest. An append table also has files of rows that
// were copied or updated, and those store the lineage in two more columns.

// sequenceColumn is the index under which a reader gives _SEQUENCE_NUMBER.
const sequenceColumn = table.RowID - 1

// storesLineage says whether a table's files may have those columns.
func storesLineage(s *schema.Schema) bool { return s.Kind() == schema.Append && s.TracksRows() }

// withLineage returns the snapshot through which whole rows are copied. If files may store
// the lineage, that is in its last two columns.
func (s *Snapshot) withLineage() *Snapshot {
	if !storesLineage(s.schema) {
		return s
	}
	return &Snapshot{Table: s.Table, state: s.state, schema: s.schema.WithLineage()}
}

// lineageColumns returns the _WRITE_COLS of a file of all the snapshot's columns. Paimon
// wants them named only if they include the lineage.
func (s *Snapshot) lineageColumns() *[]string {
	if schema.WithID(s.schema.Fields, schema.RowID.ID) < 0 {
		return nil
	}
	var names []string
	for _, f := range s.schema.Fields {
		names = append(names, f.Name)
	}
	return &names
}

// numbersByPosition says whether the id of each row is the first id plus its position.
func (g *group) numbersByPosition() bool {
	return g.anchor.File.FirstRowID != nil && schema.WithID(g.anchor.fields, schema.RowID.ID) < 0
}

// lineageField says which part of the lineage a column index stands for, if any.
func (s *Snapshot) lineageField(c int) (schema.Field, bool) {
	switch {
	case c == table.RowID:
		return schema.RowID, true
	case c == sequenceColumn:
		return schema.SequenceNumber, true
	case c >= len(s.schema.Fields) || !storesLineage(s.schema):
		return schema.Field{}, false
	}
	f := s.schema.Fields[c]
	return f, f.ID == schema.RowID.ID || f.ID == schema.SequenceNumber.ID
}

// storedLineage returns the reader of a stored part of the lineage, which gives NULL if the
// file has none.
func (r *reader) storedLineage(f schema.Field) (_ *columnReader, err error) {
	// The key lies below every index of a column.
	key := -f.ID
	cr := r.columns[key]
	if cr != nil {
		return cr, nil
	}
	cr = &columnReader{field: f, storedType: f.Type, constant: row.Value{Null: true}}
	file, err := r.open(r.group.anchor)
	if err != nil {
		return nil, err
	}
	if found := file.footer.Schema().FieldIndices(f.Name); len(found) > 0 {
		cr.file = file
		cr.index = found[0]
	}
	r.columns[key] = cr
	return cr, nil
}

// lineage returns a part of the lineage of n rows: those at offsets or, without any, those
// from start on.
func (r *reader) lineage(f schema.Field, start int64, n int, offsets []uint32) (arrow.Array, error) {
	s, g := r.snapshot, r.group
	if !s.schema.TracksRows() {
		return nil, &table.NoRowID{File: s.store.Path(s.bucketDir(g.partition, g.anchor.Bucket) + g.anchor.File.Name)}
	}
	values := make([]int64, n)
	switch {
	case f.ID == schema.SequenceNumber.ID:
		values = slices.Repeat([]int64{g.anchor.File.MaxSequence}, n)
	case offsets != nil:
		for i, offset := range offsets {
			values[i] = g.first + int64(offset)
		}
	default:
		for i := range values {
			values[i] = g.first + start + int64(i)
		}
	}
	if !storesLineage(s.schema) || g.numbersByPosition() {
		return int64Array(values), nil
	}
	cr, err := r.storedLineage(f)
	if err != nil {
		return nil, err
	}
	var stored arrow.Array
	if offsets != nil {
		stored, err = cr.take(offsets, g.rows)
	} else {
		stored, err = cr.read(start, n)
	}
	if err != nil || stored.NullN() == 0 {
		return stored, err
	}
	if f.ID == schema.RowID.ID && g.anchor.File.FirstRowID == nil {
		return nil, fault.Unsupported("the data file %s has rows without a row id; use the table without _ROW_ID, or overwrite it with Paimon", g.anchor.File.Name)
	}
	if stored.NullN() < n {
		for i, v := range column.ValuesOf[int64](stored) {
			if stored.IsValid(i) {
				values[i] = v
			}
		}
	}
	return int64Array(values), nil
}

// rowIDExtents returns the range of row ids of each group for which that is known.
func (s *Snapshot) rowIDExtents() extents[int64] {
	ids := extents[int64]{}
	for _, g := range s.groups {
		if g.numbersByPosition() {
			ids[g.id] = extent[int64]{g.first, g.first + g.rows - 1, true, false}
		}
	}
	return ids
}
