package dataset

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/rowid"
)

// CopyFragments copies the live rows of fragments, in order, to a new one that has no id
// yet. The rows keep their stable ids and their versions. It returns the names of the new
// files, which it also notes in written, and passes advance the number of rows in each batch.
func (s *Snapshot) CopyFragments(ctx context.Context, old []table.Fragment, limits table.Limits, written *table.Pending, advance func(int64)) (_ *pb.DataFragment, files []string, err error) {
	w, err := s.newFileWriter(ctx, s.FieldTree, s.AbsentStructs(s.ByID[old[0].ID]), limits)
	if err != nil {
		return nil, nil, err
	}
	defer w.Abort()
	written.Add(DataDir + "/" + w.name)
	columns, n := table.AllColumns(s), len(s.FieldTree.Fields)
	var l lineage
	if s.hasStableRowIDs() {
		columns, l.ids = append(columns, table.RowID, createdColumn, updatedColumn), make([]uint64, 0, table.LiveRows(old))
	}
	for batch, err := range scan.Of(s, columns).ByReference(columns).Fragments(ctx, old...) {
		if err != nil {
			return nil, nil, err
		}
		if err := w.write(batch.Columns()[:n]); err != nil {
			return nil, nil, err
		}
		if s.hasStableRowIDs() {
			l.add(batch.Columns()[n:])
		}
		advance(batch.NumRows())
	}
	data, sidecars, err := w.finish()
	if err != nil {
		return nil, nil, err
	}
	files = filesOfData(data.Path, sidecars)
	written.Add(files[1:]...)
	f := &pb.DataFragment{Files: []*pb.DataFile{data}, PhysicalRows: uint64(table.LiveRows(old))}
	if s.hasStableRowIDs() {
		f.InlineRowIds, f.InlineCreatedAtVersions, f.InlineLastUpdatedAtVersions = rowid.Encode(l.ids), l.versions[0].Encode(), l.versions[1].Encode()
	}
	return f, files, nil
}

// lineage gathers row ids, created versions and last updated versions.
type lineage struct {
	ids      []uint64
	versions [2]rowid.Versions
}

func (l *lineage) add(columns []arrow.Array) {
	l.ids = append(l.ids, columns[0].(*array.Uint64).Values()...)
	for i := range l.versions {
		for rest := columns[1+i].(*array.Uint64).Values(); len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n] == rest[0] {
				n++
			}
			l.versions[i].Append(int64(n), rest[0])
			rest = rest[n:]
		}
	}
}
