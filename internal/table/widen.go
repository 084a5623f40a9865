package table

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
)

// Widenable is a Snapshot to which a commit can add columns.
type Widenable interface {
	// WithColumns returns the same version with further nullable columns after its
	// own, all NULL. It writes nothing, and every process gets the same result.
	//
	// The result's Commit publishes the columns with the change, or else alone, and
	// then fails with ErrSchemaOnly. A snapshot that has gained just these columns
	// is not Incompatible with the result.
	WithColumns(fields []arrow.Field) (Snapshot, error)
}

// ErrSchemaOnly means that a commit has published its new columns, and that the
// change is still to be committed, on a newer snapshot.
var ErrSchemaOnly = errors.New("only the new columns were committed")
