package dataset

import (
	"context"
	"reflect"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/fileformat/parquet"
	"github.com/lakegraft/graft/internal/store"
)

// keepUnchanged has the file copy the row groups without a changed row.
//
// On an object store a second read of those groups would cost more than encoding them.
func (w *columnsWriter) keepUnchanged(ctx context.Context, s *Snapshot, g *group, changed *roaring.Bitmap) {
	if changed == nil || store.IsRemote(s.store) {
		return
	}
	w.old = s.newReader(ctx, g)
	var originals []parquet.Original
	for _, c := range w.columns {
		old, err := w.old.column(c) // whoever reads the old values meets the same error
		if err != nil || old.file == nil || !reflect.DeepEqual(old.storedType, old.field.Type) {
			return
		}
		originals = append(originals, parquet.Original{File: old.file.footer, Reader: old.file, Column: old.index, Name: old.file.where})
	}
	w.data.parquet.Keep(originals, func(start, end int64) bool { return changed.IntersectsWithInterval(uint64(start), uint64(end)) })
}

func (w *columnsWriter) closeOld() {
	if w.old != nil {
		_ = w.old.Close()
	}
}
