package dataset

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// rangeWriter writes some columns of one fragment: a data file, and the files of BLOB columns.
type rangeWriter struct {
	rows int64
	// data is nil if no column needs it.
	data *fileWriter
	// columns are those of data, and places says where they are among the given ones.
	columns, places []int
	blobs           []*blobWriter
	blobPlaces      []int
	closed          bool
}

// newRangeWriter leaves out the columns of omitted. Frames of video are always left out, since
// they can only be NULL.
func (s *Snapshot) newRangeWriter(ctx context.Context, partition []byte, bucket int32, given, omitted []int, limits table.Limits) (_ *rangeWriter, err error) {
	w := &rangeWriter{}
	var names []string
	for place, c := range given {
		f := s.schema.Fields[c]
		switch storage := s.schema.Storage(f); {
		case slices.Contains(omitted, c):
		case storage == schema.InBlobFiles:
			w.blobs = append(w.blobs, s.newBlobWriter(ctx, f, partition, bucket))
			w.blobPlaces = append(w.blobPlaces, place)
		case storage == schema.InDataFiles:
			w.columns = append(w.columns, c)
			w.places = append(w.places, place)
			names = append(names, f.Name)
		}
	}
	if len(w.columns) == 0 {
		return w, nil
	}
	w.data, err = s.newFile(ctx, partition, bucket, w.columns, limits)
	if err != nil {
		return nil, err
	}
	if len(names) < len(s.schema.Fields) {
		w.data.Entry.File.Columns = &names
	}
	return w, nil
}

func (w *rangeWriter) write(given []arrow.Array) error {
	start := w.rows
	w.rows += int64(given[0].Len())
	for i, b := range w.blobs {
		if err := b.write(start, given[w.blobPlaces[i]]); err != nil {
			return err
		}
	}
	if w.data == nil {
		return nil
	}
	arrays := make([]arrow.Array, len(w.places))
	for i, place := range w.places {
		arrays[i] = given[place]
	}
	return w.data.write(arrays)
}

// close returns the data file and then the blob files. first is the range's row id, or nil
// for new rows.
func (w *rangeWriter) close(first *int64) (files []stagedFile, _ error) {
	for _, b := range w.blobs {
		parts, err := b.close(first, w.rows)
		if err != nil {
			return nil, err
		}
		files = append(files, parts...)
	}
	if w.data != nil {
		if err := w.data.close(); err != nil {
			return nil, err
		}
		w.data.Entry.File.FirstRowID = first
		files = slices.Insert(files, 0, w.data.stagedFile)
	}
	w.closed = true
	return files, nil
}

// abort removes the files unless close has succeeded.
func (w *rangeWriter) abort() {
	if w.closed {
		return
	}
	if w.data != nil {
		w.data.out.Abort()
	}
	for _, b := range w.blobs {
		b.abort()
	}
}

// columnsWriter writes the new columns of a group.
type columnsWriter struct {
	*rangeWriter
	group   *group
	changed *roaring.Bitmap
	// unnullable has the columns for which hidesNulls holds, by their places.
	unnullable map[int]schema.Field
	old        *reader // of the files that row groups are copied from, if set
}

// ReplaceColumns implements table.Snapshot.
func (s *Snapshot) ReplaceColumns(ctx context.Context, fragment uint64, columns []int, changed *roaring.Bitmap, limits table.Limits) (table.Writer, error) {
	g, err := s.group(fragment)
	if err != nil {
		return nil, err
	}
	w := &columnsWriter{group: g, changed: changed, unnullable: map[int]schema.Field{}}
	w.rangeWriter, err = s.newRangeWriter(ctx, g.anchor.Partition, g.anchor.Bucket, columns, s.schema.Partition, limits)
	if err != nil {
		return nil, err
	}
	for _, b := range w.blobs {
		// The first files of a column get every row, as those of Paimon's own writers do.
		if files := g.blobFiles(b.field.ID); len(files) > 0 {
			b.old = s.newBlobLocator(ctx, g, files)
			b.changed = changed
		}
	}
	if w.data == nil {
		return w, nil
	}
	var names []string
	for i, c := range w.columns {
		f := s.schema.Fields[c]
		names = append(names, f.Name)
		if s.hidesNulls(g, f) {
			w.unnullable[w.places[i]] = f
		}
	}
	w.data.Entry.Buckets = g.anchor.Buckets
	w.data.Entry.File.Columns = &names
	w.keepUnchanged(ctx, s, g, changed)
	return w, nil
}

func (w *columnsWriter) Write(columns []arrow.Array, _ []uint64) error {
	for place, f := range w.unnullable {
		if err := w.checkNoHiddenNull(f, columns[place], w.rows); err != nil {
			return err
		}
	}
	if len(columns) == 0 {
		return nil
	}
	return w.write(columns)
}

func (w *columnsWriter) Close() (table.Staged, error) {
	w.closeOld()
	if w.rows != w.group.rows && (w.data != nil || len(w.blobs) > 0) {
		return nil, fmt.Errorf("%d rows cannot replace the columns of %d", w.rows, w.group.rows)
	}
	files, err := w.close(&w.group.first)
	if err != nil {
		return nil, err
	}
	return staged{Files: files}.encode()
}

func (w *columnsWriter) Abort() {
	w.closeOld()
	w.abort()
}
