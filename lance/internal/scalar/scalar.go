package scalar

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// Kind is the type of an index.
type Kind uint8

// The kinds of index.
const (
	BTree Kind = iota + 1
	Bitmap
	Labels   // Lance's LABEL_LIST
	Trigrams // Lance's NGRAM
)

const (
	pagesFile    = "page_data.lance"
	lookupFile   = "page_lookup.lance"
	bitmapsFile  = "bitmap_page_lookup.lance"
	trigramsFile = "ngram_postings.lance"
)

// Files names the files of a segment.
func (k Kind) Files() []string {
	switch k {
	case BTree:
		return []string{pagesFile, lookupFile}
	case Trigrams:
		return []string{trigramsFile}
	default:
		return []string{bitmapsFile}
	}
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
	// nullLists returns the rows of a label index that are NULL, and whether the segment lists them.
	nullLists() (_ []indexfile.Group, listed bool)
}

// Open reads the metadata of a segment on a column of a plain type that the kind takes.
func Open(ctx context.Context, kind Kind, values arrow.DataType, open indexfile.Opener) (Segment, error) {
	return openKeys(ctx, kind, typeOf(kind.keyTypeOf(values)), open)
}

// openKeys is Open for the type of the entries' keys.
func openKeys(ctx context.Context, kind Kind, t keyType, open indexfile.Opener) (Segment, error) {
	if kind == BTree {
		return openBTree(ctx, t, open)
	}
	return openBitmaps(kind, t, open)
}

// rowsPerBatch is how many rows of a column to read at a time, so that a batch has at
// most batchRows rows and, on average, batchBytes bytes.
func rowsPerBatch(f *decode.File, c *decode.Column) int {
	return int(min(batchRows, 1+batchBytes*f.Rows/(c.StoredBytes()+1)))
}
