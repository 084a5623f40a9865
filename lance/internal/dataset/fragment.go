package dataset

import (
	"context"
	"errors"
	"io/fs"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/cache"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/rowid"
)

// fragmentReader implements table.Reader. It opens files as columns need them.
type fragmentReader struct {
	ctx      context.Context
	snapshot *Snapshot
	fragment *pb.DataFragment

	places  map[int32]fieldPlace
	files   []*file.Reader
	opened  OpenFiles
	columns map[int]*decode.Column
	numbers map[int]rowNumbers
	deleted *roaring.Bitmap
	limit   int
	// keepsNothing says that Peek has met a column that is too large for the cache.
	keepsNothing bool
}

// fieldPlace is the file of a fragment that holds a field, and its column there.
type fieldPlace struct{ file, column int }

// rowNumbers is a column that no data file holds: addresses, row ids or versions.
type rowNumbers interface {
	At(offsets []uint32) []uint64
}

// Open implements table.Snapshot.
func (s *Snapshot) Open(ctx context.Context, id uint64) (table.Reader, error) {
	f, err := s.fragment(id)
	if err != nil {
		return nil, err
	}
	r := &fragmentReader{ctx: ctx, snapshot: s, fragment: f, files: make([]*file.Reader, len(f.Files))}
	r.columns, r.numbers = map[int]*decode.Column{}, map[int]rowNumbers{}
	r.places, err = s.fieldPlaces(f)
	return r, err
}

// fieldPlaces says where a fragment holds each field, by the id of the field.
func (s *Snapshot) fieldPlaces(f *pb.DataFragment) (map[int32]fieldPlace, error) {
	places := map[int32]fieldPlace{}
	for i, data := range f.Files {
		if _, err := file.VersionOf(data.FileMajorVersion, data.FileMinorVersion); err != nil {
			return nil, fault.Wrap(data.Path, err)
		}
		if len(data.Fields) != len(data.ColumnIndices) {
			return nil, s.damaged(f, "lists a file with more or fewer columns than fields")
		}
		for k, id := range data.Fields {
			if _, twice := places[id]; !twice && id >= 0 && data.ColumnIndices[k] >= 0 {
				places[id] = fieldPlace{i, int(data.ColumnIndices[k])}
			}
		}
	}
	return places, nil
}

func (r *fragmentReader) file(i int) (_ *file.Reader, err error) {
	if r.files[i] == nil {
		data := r.fragment.Files[i]
		r.files[i], err = r.opened.Open(r.ctx, r.snapshot, data.BaseId, DataDir, data.Path, data.FileSizeBytes)
	}
	return r.files[i], err
}

// OpenFiles opens data files and index files, and closes them together.
type OpenFiles []store.File

// Open opens a file that s names, in a folder of the table or of another base. The size
// is 0 if the manifest does not record it.
func (o *OpenFiles) Open(ctx context.Context, s *Snapshot, base *uint32, dir, name string, size uint64) (*file.Reader, error) {
	root, name, err := s.locate(ctx, base, dir, name)
	if err != nil {
		return nil, err
	}
	f, err := root.Open(ctx, name, int64(size))
	if err != nil {
		return nil, missingIsDamage(root, name, err)
	}
	*o = append(*o, f)
	var pages *cache.Cache
	if dir == IndicesDir { // of data files, only Peek keeps anything
		pages = s.Table.Pages
	}
	return file.OpenCached(f, f.Size(), root.Path(name), s.Table.Metadata, pages)
}

// Close closes all the files.
func (o OpenFiles) Close() (err error) {
	for _, f := range o {
		err = errors.Join(err, f.Close())
	}
	return err
}

// missingIsDamage classifies the failure to read a file that a manifest names.
func missingIsDamage(root store.Store, name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Damaged("%s is missing; unless a cleanup has just removed this version, restore it from a backup", root.Path(name))
	}
	return err
}

// column returns the decoder of a column, which gives descriptors in place of blobs.
func (r *fragmentReader) column(index int) (*decode.Column, error) {
	c, _ := table.ColumnOf(index)
	if column := r.columns[c]; column != nil {
		return column, nil
	}
	var failure error
	column, err := decode.NewColumn(r.snapshot.FieldTree.Fields[c], int64(r.fragment.PhysicalRows), func(id int32) (*file.Reader, int, bool) {
		h, ok := r.places[id]
		if !ok || failure != nil {
			return nil, 0, false
		}
		f, err := r.file(h.file)
		if err != nil {
			failure = err
		}
		return f, h.column, err == nil
	})
	if failure != nil {
		return nil, failure
	}
	r.columns[c] = column
	return column, err
}

func (r *fragmentReader) Read(c int, start int64, n int) (arrow.Array, error) {
	return r.read(c, start, n, (*decode.Column).Read)
}

func (r *fragmentReader) read(c int, start int64, n int, how func(*decode.Column, int64, int) (arrow.Array, error)) (arrow.Array, error) {
	if c < 0 {
		return r.Take(c, rowid.Offsets(start, n))
	}
	column, err := r.column(c)
	if err != nil {
		return nil, err
	}
	column.Limit = r.limit
	stored, err := how(column, start, n)
	if err != nil {
		return nil, err
	}
	return r.withBlobs(c, stored)
}

func (r *fragmentReader) Take(c int, offsets []uint32) (a arrow.Array, err error) {
	if c >= 0 {
		column, err := r.column(c)
		if err != nil {
			return nil, err
		}
		column.Limit = r.limit
		stored, err := column.Take(offsets)
		if err != nil {
			return nil, err
		}
		return r.withBlobs(c, stored)
	}
	numbers := r.numbers[c]
	if numbers == nil {
		numbers, err = r.loadNumbers(c)
		if err != nil {
			return nil, err
		}
		r.numbers[c] = numbers
	}
	return column.FromValues(arrow.PrimitiveTypes.Uint64, numbers.At(offsets)), nil
}

func (r *fragmentReader) loadNumbers(c int) (rowNumbers, error) {
	switch c {
	case createdColumn:
		return r.snapshot.createdVersions(r.ctx, r.fragment)
	case updatedColumn:
		return r.snapshot.updatedVersions(r.ctx, r.fragment)
	case AddressColumn:
		return r.snapshot.RowIDs(r.ctx, r.fragment, ByAddress)
	}
	return r.snapshot.RowIDs(r.ctx, r.fragment, ByRowID)
}

func (r *fragmentReader) Limit(bytes int) { r.limit = bytes }

func (r *fragmentReader) Bytes(index int) (int64, error) {
	c, byReference := table.ColumnOf(index)
	column, err := r.column(c)
	if err != nil {
		return 0, err
	}
	if byReference || !r.snapshot.FieldTree.Fields[c].HasBlob() {
		return column.StoredBytes(), nil
	}
	payloads, err := r.payloadBytes(c)
	return column.StoredBytes() + payloads, err
}

func (r *fragmentReader) Deleted() (_ *roaring.Bitmap, err error) {
	if r.deleted == nil {
		r.deleted, err = r.snapshot.ReadDeletions(r.ctx, r.fragment)
	}
	return r.deleted, err
}

func (r *fragmentReader) Close() error {
	for _, column := range r.columns {
		if column != nil {
			column.Release()
		}
	}
	return r.opened.Close()
}
