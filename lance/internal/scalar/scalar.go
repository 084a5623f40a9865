// Package scalar reads and writes the files of Lance's BTREE and bitmap indexes.
// A segment of either kind is a set of entries, each a value and a 64-bit id.
// What an id means, and whether its row still exists, is for the caller to know.
//
// A BTREE is two ordinary Lance files. Its pages are runs of batch_size rows,
// and have nothing to do with the pages of a file.
//
//	page_data.lance     values, ids; ascending by value, NULLs first
//	page_lookup.lance   min, max, null_count, page_idx; a row for each page, and
//	                    batch_size in the metadata
//
// A bitmap index is one file, whose rows need not be in order.
//
//	bitmap_page_lookup.lance   keys, bitmaps; a row for each value, NULL included
//
// A bitmap is a u32 count and then, that many times, the u32 upper half of some
// ids, a u32 size, and their lower halves as a portable Roaring bitmap.
//
// Floats are in IEEE 754's total order: the zeros differ, and a NaN is least or
// greatest by its sign.
package scalar

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/file"
)

// Kind is the type of an index.
type Kind uint8

// The kinds of index.
const (
	BTree Kind = iota + 1
	Bitmap
)

const (
	pagesFile   = "page_data.lance"
	lookupFile  = "page_lookup.lance"
	bitmapsFile = "bitmap_page_lookup.lance"
)

// Files names the files of a segment.
func (k Kind) Files() []string {
	if k == BTree {
		return []string{pagesFile, lookupFile}
	}
	return []string{bitmapsFile}
}

// lookupBatchIDs bounds the memory of a lookup, however many rows have one value.
const lookupBatchIDs = 128 << 10

// Segment is an open segment. It is safe for concurrent use.
type Segment interface {
	// Lookup passes visit the ids of at least the entries that q asks for, in batches
	// of at most lookupIDs. A batch may be changed, and lasts for the call.
	Lookup(ctx context.Context, q table.Query, visit func(ids []uint64) error) error
	// AnyIDs says whether test is true of any batch of ids, which it may change.
	// It may call test from several goroutines.
	AnyIDs(ctx context.Context, test func(ids []uint64) bool) (bool, error)

	entries() (stream, error)
}

// Open reads the metadata of a segment whose values have a plain type.
func Open(kind Kind, values arrow.DataType, open func(name string) (*file.Reader, error)) (Segment, error) {
	if kind == BTree {
		return openBTree(typeOf(values), open)
	}
	return openBitmaps(typeOf(values), open)
}

// indexFile is one file of a segment.
type indexFile struct {
	*decode.File
	name string
}

// openFile refuses a file that does not have just the wanted columns.
func openFile(open func(string) (*file.Reader, error), name string, want *arrow.Schema) (f indexFile, err error) {
	reader, err := open(name)
	if err != nil {
		return f, err
	}
	f.File, err = decode.NewFile(reader)
	if err != nil {
		return f, err
	}
	same := func(a, b arrow.Field) bool { return a.Name == b.Name && arrow.TypeEqual(a.Type, b.Type) }
	f.name = reader.Name()
	if !slices.EqualFunc(f.Schema.Plain().Fields(), want.Fields(), same) {
		return f, reader.Unsupported("other columns than an index of this column should have")
	}
	if f.Rows >= 1<<32 {
		return f, reader.Unsupported("2^32 or more rows")
	}
	return f, nil
}

// rowsPerBatch keeps the batches of a column within their bounds, on average.
func (f indexFile) rowsPerBatch(c *decode.Column) int {
	return int(min(batchRows, 1+batchBytes*f.Rows/(c.StoredBytes()+1)))
}

func (f indexFile) damaged(what string) error {
	return fault.Damaged("%s is damaged: %s", f.name, what)
}
