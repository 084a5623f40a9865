package table

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/blob"
)

// BlobStore is a Snapshot of a format that has blob columns. Without WithBlobs it takes no URI
// outside the table's bases, and its writers follow only references that its readers have made.
type BlobStore interface {
	// WithBlobs returns the same snapshot for an operation.
	WithBlobs(access *blob.Access) Snapshot
}

// WithBlobs is BlobStore.WithBlobs for a snapshot of any format.
func WithBlobs(s Snapshot, access *blob.Access) Snapshot {
	if store, ok := s.(BlobStore); ok && access != nil {
		return store.WithBlobs(access)
	}
	return s
}

// referenceColumns is where the indexes of columns that are read by reference start.
const referenceColumns = 1 << 30

// ByReference returns the index under which a Reader gives the blobs of a column by reference
// (see package blob). For a column without blobs that is its own.
func ByReference(fields []arrow.Field, column int) int {
	if column >= 0 && blob.In(fields[column]) {
		return column + referenceColumns
	}
	return column
}

// AllByReference is ByReference for a list of columns.
func AllByReference(fields []arrow.Field, columns []int) []int {
	columns = slices.Clone(columns)
	for i, c := range columns {
		columns[i] = ByReference(fields, c)
	}
	return columns
}

// ColumnOf is the reverse of ByReference.
func ColumnOf(index int) (column int, byReference bool) {
	if index >= referenceColumns {
		return index - referenceColumns, true
	}
	return index, false
}

// Redirections maps those columns that a usage allows to their indexes of ByReference.
func Redirections(usage *blob.Usage) map[int]int {
	indexes := map[int]int{}
	for _, c := range usage.ByReference() {
		if index := ByReference(usage.Fields, c); index != c {
			indexes[c] = index
		}
	}
	return indexes
}
