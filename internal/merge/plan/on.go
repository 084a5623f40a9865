package plan

import (
	"fmt"
	"slices"

	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
)

func conjuncts(n *sql.Node) (terms []*sql.Node) {
	if n == nil {
		return nil
	}
	if n.Op != sql.And {
		return []*sql.Node{n}
	}
	for _, arg := range n.Args {
		terms = append(terms, conjuncts(arg)...)
	}
	return terms
}

// unwrap removes the two negations of NOT (a IS DISTINCT FROM b).
func unwrap(n *sql.Node) *sql.Node {
	for n.Op == sql.Not && n.Args[0].Op == sql.Not {
		n = n.Args[0].Args[0]
	}
	return n
}

func isEquality(n *sql.Node) bool { return n.Op == sql.Same || n.Op == sql.Binary && n.Text == "=" }

// bindOn sorts the terms of ON into keys and the rest.
func (b *binder) bindOn() error {
	for _, k := range b.request.Keys {
		if err := b.bindNamedKey(k); err != nil {
			return err
		}
	}
	if len(b.Source) == 0 {
		return nil
	}
	for _, term := range conjuncts(b.request.On) {
		isKey, err := b.bindEquality(unwrap(term))
		if err != nil {
			return err
		}
		if isKey {
			continue
		}
		test, err := expr.BindCondition(b.withoutPadding(term, &b.scope), &b.scope)
		if err != nil {
			return err
		}
		b.Residual = append(b.Residual, test)
		b.ResidualText = append(b.ResidualText, term.Place.String())
	}
	if on := b.request.On; on != nil && len(b.Keys) == 0 {
		return on.Place.Errorf("ON needs an equality between the table and the source, such as t.id = s.id, joined to its other terms by AND")
	}
	return nil
}

func (b *binder) bindNamedKey(k KeyNames) error {
	target, err := b.scope.Need(expr.Target, k.Table, sql.Place{})
	if err != nil {
		return fault.Input("key: %w", err)
	}
	if len(b.Source) == 0 {
		return nil
	}
	source, err := b.scope.Need(expr.Source, k.Source, sql.Place{})
	if err != nil {
		return fault.Input("key: %w; a key with two names is written table_column=source_column", err)
	}
	name := b.nameOf(source, "")
	return b.addKey(target, source, name, false, fmt.Sprintf("t.%s = s.%s", b.nameOf(target, ""), name), sql.Place{})
}

// nameOf returns the name of the column that e is, or else other.
func (b *binder) nameOf(e expr.Expr, other string) string {
	ref, ok := expr.AsColumn(e)
	switch {
	case !ok:
		return other
	case ref.Index < 0:
		return b.scope.RowID.Name
	}
	return b.scope.Fields[ref.Side][ref.Index].Name
}

// bindEquality adds a key if term equates something of the table alone with
// something of the source alone.
func (b *binder) bindEquality(term *sql.Node) (bool, error) {
	if !isEquality(term) {
		return false, nil
	}
	var sides [2]expr.Expr
	var sourceText string
	for _, arg := range term.Args {
		e, err := expr.Bind(arg, &b.scope)
		if err != nil {
			return false, err
		}
		refs := expr.Refs(e)
		if len(refs) == 0 || slices.ContainsFunc(refs, func(r expr.Ref) bool { return r.Side != refs[0].Side }) {
			return false, nil
		}
		sides[refs[0].Side] = e
		if refs[0].Side == expr.Source {
			sourceText = b.nameOf(e, arg.Place.String())
		}
	}
	if sides[expr.Target] == nil || sides[expr.Source] == nil {
		return false, nil
	}
	return true, b.addKey(sides[expr.Target], sides[expr.Source], sourceText, term.Op == sql.Same, term.Place.String(), term.Place)
}

func (b *binder) addKey(target, source expr.Expr, name string, nullSafe bool, text string, place sql.Place) error {
	if !keys.Supported(target.Type()) {
		return place.Errorf("key %q is of type %s, and a key cannot be nested or always NULL; match on plain columns", name, target.Type())
	}
	value, err := keyValue(name, source, target.Type())
	if err != nil {
		return place.Errorf("%w", err)
	}
	key := Key{Target: target, Source: value, NullSafe: nullSafe || b.request.NullSafe, Text: text}
	b.ignorePadding(&key)
	b.Keys = append(b.Keys, key)
	return nil
}

// keySource returns the source column that ON equates with a table column, or nil.
func (b *binder) keySource(column int) expr.Expr {
	for _, k := range b.Keys {
		ref, isColumn := k.Column()
		if _, fromColumn := expr.AsColumn(k.Source.from); isColumn && fromColumn && ref.Index == column {
			return k.Source.from
		}
	}
	return nil
}
