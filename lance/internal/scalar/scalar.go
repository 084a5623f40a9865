package scalar

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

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
	// of at most lookupBatchIDs. A batch may be changed, and lasts for the call.
	Lookup(ctx context.Context, q table.Query, visit func(ids []uint64) error) error
	// AnyIDs says whether test is true of any batch of ids, which it may change.
	// It may call test from several goroutines.
	AnyIDs(ctx context.Context, test func(ids []uint64) bool) (bool, error)

	entries() (stream, error)
}

// Open reads the metadata of a segment whose values have a plain type.
func Open(ctx context.Context, kind Kind, values arrow.DataType, open func(name string) (*file.Reader, error)) (Segment, error) {
	if kind == BTree {
		return openBTree(ctx, typeOf(values), open)
	}
	return openBitmaps(typeOf(values), open)
}

// openFile refuses a file that does not have just the wanted columns.
func openFile(open func(string) (*file.Reader, error), name string, want *arrow.Schema) (*decode.File, error) {
	reader, err := open(name)
	if err != nil {
		return nil, err
	}
	f, err := decode.NewFile(reader)
	if err != nil {
		return nil, err
	}
	same := func(a, b arrow.Field) bool { return a.Name == b.Name && arrow.TypeEqual(a.Type, b.Type) }
	if !slices.EqualFunc(f.Schema.Plain().Fields(), want.Fields(), same) {
		return nil, reader.Unsupported("other columns than an index of this column should have")
	}
	if f.Rows >= 1<<32 {
		return nil, reader.Unsupported("2^32 or more rows")
	}
	return f, nil
}

// rowsPerBatch is how many rows of a column to read at a time, so that a batch has at
// most batchRows rows and, on average, batchBytes bytes.
func rowsPerBatch(f *decode.File, c *decode.Column) int {
	return int(min(batchRows, 1+batchBytes*f.Rows/(c.StoredBytes()+1)))
}
