package dataset

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/encode"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/rowid"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// DeleteRows implements table.Snapshot.
func (s *Snapshot) DeleteRows(ctx context.Context, id uint64, offsets *roaring.Bitmap) (table.Staged, error) {
	f, err := s.fragment(id)
	if err != nil {
		return nil, err
	}
	d := &pb.Staged_Deletion{Fragment: id, Offsets: offsetsIfFew(offsets), Base: f.DeletionFile}
	d.File, err = s.writeDeletions(ctx, f, offsets)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(&pb.Staged{ReadVersion: s.Version(), Part: &pb.Staged_Deletion_{Deletion: d}})
}

// offsetsIfFew serialises offsets, or returns nil if there are many. One process holds all
// staged parts of a merge, so their size must not grow with its rows.
func offsetsIfFew(offsets *roaring.Bitmap) []byte {
	if offsets.GetSerializedSizeInBytes() > 512 {
		return nil
	}
	return BitmapBytes(offsets)
}

// deletedBy returns the offsets of a staged deletion from f.
func (s *Snapshot) deletedBy(ctx context.Context, f *pb.DataFragment, d *pb.Staged_Deletion) (*roaring.Bitmap, error) {
	if len(d.Offsets) > 0 {
		return stagedOffsets(f, d.Offsets)
	}
	before, err := s.ReadDeletions(ctx, &pb.DataFragment{Id: f.Id, PhysicalRows: f.PhysicalRows, DeletionFile: d.Base})
	if err != nil {
		return nil, err
	}
	if d.File == nil {
		return roaring.Flip(before, 0, f.PhysicalRows), nil
	}
	after, err := s.ReadDeletions(ctx, &pb.DataFragment{Id: f.Id, PhysicalRows: f.PhysicalRows, DeletionFile: d.File})
	if err != nil {
		return nil, err
	}
	return roaring.AndNot(after, before), nil
}

// fileWriter writes one data file, and its sidecars.
type fileWriter struct {
	snapshot *Snapshot
	name     string
	fields   []*schema.Field
	columns  *arrow.Schema // as the file's pages hold them
	absent   []int         // the positions, among the columns given to write, that the file leaves out
	out      store.Writer
	encoder  *encode.Writer
	blobs    blobWriter
	finished bool
}

// dataFileName starts with binary digits, as Lance's names do, which spreads
// files over the partitions of an object store.
func dataFileName() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // never fails
	return fmt.Sprintf("%08b%08b%08b%x.lance", id[0], id[1], id[2], id[3:])
}

// newFileWriter starts a file for the columns of tree, but for those that are absent.
func (s *Snapshot) newFileWriter(ctx context.Context, tree *schema.Schema, absent []int, limits table.Limits) (_ *fileWriter, err error) {
	if len(absent) > 0 {
		tree, err = schemaOf(without(tree.Fields, absent), tree.Metadata)
		if err != nil {
			return nil, err
		}
	}
	columns := make([]arrow.Field, len(tree.Fields))
	for i, field := range tree.Fields {
		stored, err := field.Stored()
		if err != nil {
			return nil, err
		}
		columns[i] = stored.Plain()
	}
	w := &fileWriter{snapshot: s, name: dataFileName(), fields: tree.Fields, columns: arrow.NewSchema(columns, nil), absent: absent}
	w.out, err = s.Store.Create(ctx, DataDir+"/"+w.name)
	if err != nil {
		return nil, err
	}
	w.encoder, err = encode.NewWriter(w.out, tree, s.format, encode.Options{Workers: limits.Workers, BufferBytes: limits.Bytes})
	if err != nil {
		w.out.Abort()
		return nil, err
	}
	w.blobs = blobWriter{ctx, s, w.encoder, &sidecars{ctx: ctx, store: s.Store, dataFile: w.name}}
	return w, nil
}

func (w *fileWriter) write(columns []arrow.Array) (err error) {
	columns = without(columns, w.absent) // a copy
	for i, field := range w.fields {
		if !field.HasBlob() {
			continue
		}
		columns[i], err = w.blobs.write(columns[i], field)
		if err == nil {
			columns[i], err = cast.To(columns[i], w.columns.Field(i).Type)
		}
		if err != nil {
			return err
		}
	}
	return w.encoder.Write(array.NewRecordBatch(w.columns, columns, int64(columns[0].Len())))
}

// finish makes the file and its sidecars durable, and returns the number of those.
func (w *fileWriter) finish() (_ *pb.DataFile, sidecars uint32, err error) {
	var r encode.Result
	err = w.blobs.sidecars.finish(func() (err error) {
		r, err = w.encoder.Close()
		return err
	})
	// The data file comes last, since Abort cannot remove it once it is closed.
	if err == nil {
		err = w.out.Close()
	}
	if err != nil {
		return nil, 0, err
	}
	w.finished = true
	data := &pb.DataFile{Path: w.name, Fields: r.Fields, ColumnIndices: r.ColumnIndices, FileSizeBytes: uint64(r.Size)}
	data.FileMajorVersion, data.FileMinorVersion = w.snapshot.format.Numbers()
	return data, w.blobs.sidecars.count, nil
}

// Abort implements table.Writer.
func (w *fileWriter) Abort() {
	w.encoder.Abort()
	w.out.Abort()
	if !w.finished {
		w.blobs.sidecars.abort()
	}
}

// fragmentWriter writes one new fragment for a rowsWriter.
type fragmentWriter struct {
	*fileWriter
	carried []uint64 // the stable ids that its first rows keep
	filter  []byte   // of the primary keys of inserted rows
}

func (w *fragmentWriter) Write(columns []arrow.Array, ids []uint64) error {
	switch rows := columns[0].Len(); {
	case w.encoder.Rows()+int64(rows) > math.MaxUint32:
		return fault.Input("a fragment cannot have more than %d rows", uint32(math.MaxUint32))
	case len(ids) == 0 && len(w.snapshot.key) > 0:
		if w.filter == nil {
			w.filter = make([]byte, keyFilterBytes)
		}
		addKeys(w.filter, columns, w.snapshot.key)
	case len(ids) == 0:
	case !w.snapshot.hasStableRowIDs(): // the ids are addresses, which do not move along
		ids = nil
	case len(ids) != rows:
		return fault.Input("%d rows cannot carry %d row ids", rows, len(ids))
	case int64(len(w.carried)) != w.encoder.Rows():
		return fault.Input("rows that carry ids must come before new rows in a fragment")
	}
	if len(ids) > cap(w.carried)-len(w.carried) {
		w.carried = slices.Grow(w.carried, len(w.carried)+len(ids))
	}
	w.carried = append(w.carried, ids...)
	return w.write(columns)
}

func (w *fragmentWriter) finishRows() (_ *pb.Staged_Rows, err error) {
	rows := &pb.Staged_Rows{Rows: uint64(w.encoder.Rows()), CarriedIds: rowid.Encode(w.carried), KeyFilter: w.filter}
	rows.File, rows.Sidecars, err = w.finish()
	return rows, err
}

// columnsWriter writes new values for some columns of a fragment.
type columnsWriter struct {
	*fileWriter
	fragment *pb.DataFragment
	staged   *pb.Staged_Columns
}

// ReplaceColumns implements table.Snapshot.
func (s *Snapshot) ReplaceColumns(ctx context.Context, id uint64, columns []int, changed *roaring.Bitmap, limits table.Limits) (table.Writer, error) {
	f, err := s.fragment(id)
	if err != nil {
		return nil, err
	}
	if err := checkLive(f, roaring.New(), changed); err != nil {
		return nil, err
	}
	w := &columnsWriter{fragment: f, staged: &pb.Staged_Columns{Fragment: id, Offsets: offsetsIfFew(changed)}}
	if s.hasStableRowIDs() { // they go into the manifest
		w.staged.Offsets = BitmapBytes(changed)
	}
	var fields []*schema.Field
	for _, c := range columns {
		w.staged.Fields = append(w.staged.Fields, s.FieldTree.Fields[c].ID)
		fields = append(fields, s.FieldTree.Fields[c])
	}
	tree, err := schemaOf(fields, nil)
	if err != nil {
		return nil, err
	}
	w.fileWriter, err = s.newFileWriter(ctx, tree, nil, limits)
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (w *columnsWriter) Write(columns []arrow.Array, _ []uint64) error { return w.write(columns) }

func (w *columnsWriter) Close() (_ table.Staged, err error) {
	if rows := uint64(w.encoder.Rows()); rows != w.fragment.PhysicalRows {
		return nil, fault.Input("fragment %d has %d rows, deleted ones included, but its new columns have %d", w.fragment.Id, w.fragment.PhysicalRows, rows)
	}
	w.staged.File, w.staged.Sidecars, err = w.finish()
	if err != nil {
		return nil, err
	}
	return proto.Marshal(&pb.Staged{ReadVersion: w.snapshot.Version(), Part: &pb.Staged_Columns_{Columns: w.staged}})
}

// parseStaged checks that data is a staged part, and returns the names of the
// files that it wrote.
func parseStaged(data table.Staged) (part *pb.Staged, names []string, err error) {
	part = &pb.Staged{}
	if proto.Unmarshal(data, part) == nil {
		switch p := part.Part.(type) {
		case *pb.Staged_Deletion_:
			if p.Deletion.File == nil {
				return part, nil, nil
			}
			names = append(names, deletionPath(p.Deletion.Fragment, p.Deletion.File))
		case *pb.Staged_Rows_:
			for _, rows := range newFragmentsOf(part) {
				names = append(names, stagedData(rows.File, rows.Sidecars)...)
			}
		case *pb.Staged_Columns_:
			names = append(names, stagedData(p.Columns.File, p.Columns.Sidecars)...)
		}
	}
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !fs.ValidPath(name) }) {
		return nil, nil, fault.Input("these bytes are not a staged change of a Lance table")
	}
	return part, names, nil
}

// stagedData returns an invalid name for a number of sidecars that no writer would reach.
func stagedData(data *pb.DataFile, sidecars uint32) []string {
	if sidecars > mostSidecars {
		return []string{""}
	}
	return filesOfData(data.GetPath(), sidecars)
}

func newFragmentsOf(part *pb.Staged) []*pb.Staged_Rows {
	return append([]*pb.Staged_Rows{part.GetRows()}, part.MoreRows...)
}

// StagedFiles implements table.Snapshot. It passes over a part that cannot be read.
func (s *Snapshot) StagedFiles(staged []table.Staged) (all []string) {
	for _, data := range staged {
		_, names, _ := parseStaged(data)
		all = append(all, names...)
	}
	return all
}
