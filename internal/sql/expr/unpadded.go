package expr

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/sql"
)

// Unpadded is a text without the spaces at its end.
func Unpadded(e Expr) Expr {
	return textFunction(sql.Place{}, e.Type(), trim(false, true), []Expr{e, textConstant(" ")})
}

// UnpadValues is Unpadded for values that are at hand.
func UnpadValues(values arrow.Array) (arrow.Array, error) {
	ref := Ref{Side: slots}
	return Unpadded(Column(ref, values.DataType())).Eval(&extended{n: values.Len(), ref: ref, values: values})
}
