package plan

import (
	"slices"

	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table"
)

// Some writers pad a CHAR(n) with spaces to its length, and others do not. So a
// merge compares such a column without the spaces at its end, as SQL does.

// isPadded says whether e is such a column of the table.
func (b *binder) isPadded(e expr.Expr) bool {
	ref, ok := expr.AsColumn(e)
	return ok && ref.Side == expr.Target && ref.Index >= 0 && table.RulesOf(b.Target[ref.Index]).Padded
}

// ignorePadding makes a key on such a column match without its padding.
func (b *binder) ignorePadding(k *Key) {
	if b.isPadded(k.Target) {
		k.Target = expr.Unpadded(k.Target)
		k.Source.unpadded = true
	}
}

// Column returns the table column that a key is, with or without its padding.
func (k Key) Column() (expr.Ref, bool) {
	if k.Source.unpadded {
		return expr.Refs(k.Target)[0], true
	}
	return expr.AsColumn(k.Target)
}

// withoutPadding returns a condition in which each comparison with such a column
// trims its operands.
func (b *binder) withoutPadding(n *sql.Node, scope *expr.Scope) *sql.Node {
	// A condition with DataFusion's meaning compares bytes, as pypaimon does.
	if len(n.Args) == 0 || expr.IsDataFusion(n) {
		return n
	}
	isPaddedName := func(arg *sql.Node) bool {
		if arg.Op != sql.Name {
			return false
		}
		e, err := expr.Bind(arg, scope)
		return err == nil && b.isPadded(e)
	}
	compares := n.Op == sql.Same || n.Op == sql.In || n.Op == sql.Between ||
		n.Op == sql.Binary && slices.Contains([]string{"=", "<>", "<", "<=", ">", ">="}, n.Text)
	trims := compares && slices.ContainsFunc(n.Args, isPaddedName)
	changed := *n
	changed.Args = make([]*sql.Node, len(n.Args))
	for i, arg := range n.Args {
		changed.Args[i] = b.withoutPadding(arg, scope)
		if trims {
			space := &sql.Node{Op: sql.String, Text: " ", Place: arg.Place}
			changed.Args[i] = &sql.Node{Op: sql.Call, Text: "rtrim", Args: []*sql.Node{changed.Args[i], space}, Place: arg.Place}
		}
	}
	return &changed
}
