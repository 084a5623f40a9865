package dataset

import (
	"slices"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

func (r *reader) Openings(columns []int) (needs []store.Need) {
	s := r.snapshot
	if index := r.group.index; index != nil {
		needs = append(needs, store.Need{Bytes: int64(r.group.vector.Length), Find: func() { _, _ = s.deleted(r.ctx, r.group) }})
	}
	listed := map[string]bool{}
	for _, c := range columns {
		c, _ = table.ColumnOf(c)
		if c < 0 || slices.Contains(s.schema.Partition, c) {
			continue
		}
		needs = append(needs, r.blobOpenings(s.schema.Fields[c])...)
		d, at := r.group.fileWith(s.schema.Fields[c].ID)
		if at < 0 || listed[d.File.Name] {
			continue
		}
		listed[d.File.Name] = true
		needs = append(needs, store.Need{Bytes: store.OpeningBytes(d.File.Size), Find: func() {
			f, err := s.openParquet(r.ctx, d)
			if err == nil {
				_ = f.Close()
			}
		}})
	}
	return needs
}

func (r *reader) Needs(c int, rows store.Selection) []store.Need {
	var column *columnReader
	var err error
	switch f, isLineage := r.snapshot.lineageField(c); {
	case !isLineage:
		column, err = r.column(c)
	case storesLineage(r.snapshot.schema) && !r.group.numbersByPosition():
		column, err = r.storedLineage(f)
	default:
		return nil
	}
	if err == nil && column.assembled != nil {
		return column.assembled.needs(rows)
	}
	if err != nil || column.file == nil {
		return nil
	}
	return column.file.footer.Needs(column.file.File, column.index, rows)
}
