package table

import (
	"github.com/apache/arrow-go/v18/arrow"
)

// Widenable is a Snapshot to which a commit can add columns.
type Widenable interface {
	// WithColumns returns the same version with further nullable columns after its
	// own, all NULL. It writes nothing, and every process gets the same result.
	//
	// The result's Draft has the columns with the change, or else has them alone and
	// is Interim. A snapshot that has gained just these columns
	// is not Incompatible with the result.
	//
	// extended has, by column, the types of those that gain children (see column.Extend).
	// It is empty if the Traits have NoNewChildren.
	WithColumns(fields []arrow.Field, extended map[int]arrow.DataType) (Snapshot, error)
}
