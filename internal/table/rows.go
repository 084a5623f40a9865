package table

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// RowBytes estimates the size in memory of one row of some columns of a fragment.
func RowBytes(r Reader, fields []arrow.Field, fragmentRows int64, columns []int) (int64, error) {
	var stored, least int64
	for _, c := range columns {
		if c < 0 {
			continue
		}
		size, err := r.Bytes(c)
		if err != nil {
			return 0, err
		}
		c, _ = ColumnOf(c)
		stored, least = stored+size, least+column.Size(column.Nulls(fields[c].Type, 1))
	}
	return max(stored/max(fragmentRows, 1), least), nil
}

// NoRowID is the error of a Reader that is asked for row ids which its table lacks.
type NoRowID struct {
	// File holds the rows of the fragment, in their order.
	File string
}

func (e *NoRowID) Error() string { return "the rows of " + e.File + " have no ids" }

// Blame names the row of a fragment that caused an error.
func Blame(r Reader, offset uint32, cause error) error {
	id, err := r.Take(RowID, []uint32{offset})
	if none, ok := errors.AsType[*NoRowID](err); ok {
		return fmt.Errorf("row %d of the table's file %s, %w", offset+1, none.File, cause)
	}
	if err != nil {
		return cause
	}
	return fmt.Errorf("the table row with row id %s, %w", id.ValueStr(0), cause)
}
