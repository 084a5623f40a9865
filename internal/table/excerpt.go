package table

import (
	"context"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"
)

// An excerpt is the part of a snapshot that some tasks need, in the format's own encoding: the
// schema, the settings and a few fragments. A worker opens it in place of the version, whose
// metadata grows with the table.
//
// The snapshot of an excerpt reads and stages as the whole one does. Whatever the excerpt leaves
// out fails with ErrNotInExcerpt, and so do Draft and Since. Its Fragments are not all of the table's.

// Wanted says what an excerpt is for. Any excerpt can stage new rows.
type Wanted struct {
	// Fragments are to be read or changed. They may repeat, and the snapshot need not have them.
	Fragments []uint64
	// Lookups are the columns whose Index is asked. That takes the row ids of all fragments.
	Lookups []int
	// Bounds are the columns by which a Bounded snapshot is to exclude any of its fragments.
	Bounds []int
	// Jobs are those of a Sorter.
	Jobs []Staged
}

// Excerpter makes excerpts of one snapshot, in a time that does not grow with the fragments that
// they leave out. It is safe for concurrent use.
type Excerpter func(Wanted) ([]byte, error)

// ErrNotInExcerpt marks the use of something that an excerpt leaves out.
var ErrNotInExcerpt = errors.New("internal error, please report it: a task was not given a part of the table that it needs")

// NotInExcerpt returns an ErrNotInExcerpt that names the part.
func NotInExcerpt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrNotInExcerpt, fmt.Sprintf(format, args...))
}

// OmittedIndex stands for an index that an excerpt leaves out.
type OmittedIndex struct{}

// Name implements Index.
func (OmittedIndex) Name() string { return "an index" }

// Covers implements Index.
func (OmittedIndex) Covers(uint64) bool { return false }

// Cost implements Index.
func (OmittedIndex) Cost(int64) int64 { return 0 }

// Lookup implements Index.
func (OmittedIndex) Lookup(context.Context, Query) (map[uint64]*roaring.Bitmap, error) {
	return nil, NotInExcerpt("an index")
}
