package dataset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/cache"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/fileformat/arrowipc"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/pb"
)

func deletionName(fragment uint64, d *pb.DeletionFile) string {
	extension := "arrow"
	if d.FileType == pb.DeletionFile_BITMAP {
		extension = "bin"
	}
	return fmt.Sprintf("%d-%d-%d.%s", fragment, d.ReadVersion, d.Id, extension)
}

// deletionPath is where graft writes a deletion file, from the table's folder.
func deletionPath(fragment uint64, d *pb.DeletionFile) string {
	return DeletionsDir + "/" + deletionName(fragment, d)
}

// ReadDeletions returns the deleted offsets of a fragment, in a bitmap that is the caller's own.
func (s *Snapshot) ReadDeletions(ctx context.Context, f *pb.DataFragment) (*roaring.Bitmap, error) {
	d := f.DeletionFile
	if d == nil {
		return roaring.New(), nil
	}
	if d.FileType > pb.DeletionFile_BITMAP {
		return nil, fault.Unsupported("%s: fragment %d has a deletion file of kind %d, which graft cannot read", s.name, f.Id, d.FileType)
	}
	root, name, err := s.locate(ctx, d.BaseId, DeletionsDir, deletionName(f.Id, d))
	if err != nil {
		return nil, err
	}
	kept, err := cache.Get(s.Table.Metadata, root.Path(name), func() (*roaring.Bitmap, int64, error) {
		deleted, err := loadDeletions(ctx, root, name, f)
		if err != nil {
			return nil, 0, err
		}
		return deleted, int64(deleted.GetSizeInBytes()), nil
	})
	if err != nil {
		return nil, err
	}
	return kept.Clone(), nil
}

// ReadDeletionsOfEach is ReadDeletions for several fragments, side by side.
func (s *Snapshot) ReadDeletionsOfEach(ctx context.Context, fragments []*pb.DataFragment) ([]*roaring.Bitmap, error) {
	deleted := make([]*roaring.Bitmap, len(fragments))
	err := pool.Run(ctx, store.Requests(), len(fragments), func(ctx context.Context, _, i int) (err error) {
		deleted[i], err = s.ReadDeletions(ctx, fragments[i])
		return err
	})
	return deleted, err
}

func loadDeletions(ctx context.Context, root store.Store, name string, f *pb.DataFragment) (deleted *roaring.Bitmap, err error) {
	d := f.DeletionFile
	data, err := store.ReadFixed(ctx, root, name)
	if err != nil {
		return nil, missingIsDamage(root, name, err)
	}
	if d.FileType == pb.DeletionFile_BITMAP {
		deleted, err = parseBitmap(data)
	} else {
		deleted, err = parseOffsets(ctx, data, f.PhysicalRows)
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err != nil:
	case d.NumDeletedRows != 0 && deleted.GetCardinality() != d.NumDeletedRows:
		err = fmt.Errorf("it has %d offsets where the manifest says %d", deleted.GetCardinality(), d.NumDeletedRows)
	case !deleted.IsEmpty() && uint64(deleted.Maximum()) >= f.PhysicalRows:
		err = errors.New("it has an offset past the fragment's end")
	}
	if err != nil {
		return nil, fault.Damaged("%s is damaged (%s); restore it from a backup", root.Path(name), err.Error())
	}
	return deleted, nil
}

func parseBitmap(data []byte) (b *roaring.Bitmap, err error) {
	defer refusePanic(&err)
	b = roaring.New()
	if _, err := b.FromUnsafeBytes(bytes.Clone(data)); err != nil {
		return nil, err
	}
	return b, b.Validate()
}

// BitmapBytes returns the portable form of a bitmap. Writing to memory cannot fail.
func BitmapBytes(b *roaring.Bitmap) []byte {
	data, _ := b.ToBytes()
	return data
}

// refusePanic guards a call into a library that trusts its input.
func refusePanic(err *error) {
	if recover() != nil {
		*err = errors.New("its structure is broken")
	}
}

func parseOffsets(ctx context.Context, data []byte, rows uint64) (*roaring.Bitmap, error) {
	r, err := arrowipc.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	if s := r.Schema(); s.NumFields() != 1 || column.Width(s.Field(0).Type) != 4 {
		return nil, errors.New("it is not one column of offsets")
	}
	b, seen := roaring.New(), uint64(0)
	for batch, err := range r.Read(ctx, []int{0}) {
		if err != nil {
			return nil, err
		}
		seen += uint64(batch.NumRows())
		if seen > rows || batch.Column(0).NullN() > 0 {
			return nil, errors.New("it has NULLs, or more offsets than the fragment has rows")
		}
		b.AddMany(arrow.GetData[uint32](column.Values(batch.Column(0).Data())))
	}
	return b, nil
}

// writeDeletions stores f's deletions together with more of them, which must all
// be live rows. It returns nil if no row is left.
func (s *Snapshot) writeDeletions(ctx context.Context, f *pb.DataFragment, more *roaring.Bitmap) (*pb.DeletionFile, error) {
	all, err := s.ReadDeletions(ctx, f)
	if err != nil {
		return nil, err
	}
	if err := checkLive(f, all, more); err != nil {
		return nil, err
	}
	all.Or(more)
	if all.GetCardinality() == f.PhysicalRows {
		return nil, nil
	}
	all.RunOptimize()
	d := &pb.DeletionFile{FileType: pb.DeletionFile_BITMAP, ReadVersion: s.Version(), Id: rand.Uint64(), NumDeletedRows: all.GetCardinality()}
	name := deletionPath(f.Id, d)
	if err := store.WriteAll(ctx, s.Store, name, BitmapBytes(all)); err != nil {
		return nil, err
	}
	// The commit and the next merge will ask for it.
	cache.Put(s.Table.Metadata, s.Store.Path(name), all, int64(all.GetSizeInBytes()))
	return d, nil
}

// CheckLive fails unless all offsets are live rows of a fragment.
func (s *Snapshot) CheckLive(ctx context.Context, id uint64, offsets *roaring.Bitmap) error {
	f, err := s.fragment(id)
	if err != nil {
		return err
	}
	deleted, err := s.ReadDeletions(ctx, f)
	if err != nil {
		return err
	}
	return checkLive(f, deleted, offsets)
}

func checkLive(f *pb.DataFragment, deleted, offsets *roaring.Bitmap) error {
	if !offsets.IsEmpty() && uint64(offsets.Maximum()) >= f.PhysicalRows {
		return fault.Input("fragment %d has %d rows, and so no offset %d", f.Id, f.PhysicalRows, offsets.Maximum())
	}
	if deleted.Intersects(offsets) {
		return fault.Input("the row at offset %d of fragment %d is already deleted", roaring.And(deleted, offsets).Minimum(), f.Id)
	}
	return nil
}
