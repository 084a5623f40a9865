package expr

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/sql"
)

// Bind resolves the names of a tree and checks its types.
func Bind(n *sql.Node, scope *Scope) (Expr, error) {
	if n.Op != sql.Name {
		return nil, n.Place.Errorf("only a column can stand here")
	}
	return scope.resolve(n)
}

// BindAs is Bind for a value that will be cast to want, which settles the type
// of a literal.
func BindAs(n *sql.Node, scope *Scope, _ arrow.DataType) (Expr, error) { return Bind(n, scope) }

// BindCondition is Bind for an expression that must be boolean.
func BindCondition(n *sql.Node, scope *Scope) (Expr, error) {
	e, err := BindAs(n, scope, arrow.FixedWidthTypes.Boolean)
	if err == nil && e.Type().ID() != arrow.BOOL {
		return nil, n.Place.Errorf("a condition must be true or false, and this is of type %s", e.Type())
	}
	return e, err
}
