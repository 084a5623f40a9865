package dataset

import (
	"errors"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
)

// keyedReader reads a file of a primary-key table as rows, where its reader gives records.
type keyedReader struct {
	*reader
	// siblings read other files of the section, by their places.
	siblings map[int]*reader
}

func (r *keyedReader) Deleted() (*roaring.Bitmap, error) {
	resolved, err := r.snapshot.resolve(r.ctx, r.group)
	return resolved.dead, err
}

func (r *keyedReader) Read(c int, start int64, n int) (arrow.Array, error) {
	a, err := r.reader.Read(c, start, n)
	if err != nil || !r.snapshot.folds(c) {
		return a, err
	}
	offsets := make([]uint32, n)
	for i := range offsets {
		offsets[i] = uint32(start) + uint32(i)
	}
	return r.fold(c, a, offsets)
}

func (r *keyedReader) Peek(c int, start int64, n int) (arrow.Array, error) {
	return r.Read(c, start, n)
}

func (r *keyedReader) Take(c int, offsets []uint32) (arrow.Array, error) {
	a, err := r.reader.Take(c, offsets)
	if err != nil || !r.snapshot.folds(c) {
		return a, err
	}
	return r.fold(c, a, offsets)
}

func (r *keyedReader) Close() error {
	err := r.reader.Close()
	for _, sibling := range r.siblings {
		err = errors.Join(err, sibling.Close())
	}
	return err
}
