package project

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
)

// use is one mention of a column, or of a child of one.
type use struct {
	path []string
	// result is the column of the result that takes the value unchanged, if any.
	result string
	// computed says that it gets there through a function, such as coalesce.
	computed bool
	// wants is the type that a function or a cast asks for, if any.
	wants arrow.DataType
	// star says that every child is such a result, and tested that only NULL or
	// not matters.
	star, tested bool
}

func (q Query) uses() (uses []use) {
	var visit func(n *sql.Node, how use)
	visit = func(n *sql.Node, how use) {
		how.path = n.Path
		if n.Op == sql.Name {
			uses = append(uses, how)
		}
		for i, arg := range n.Args {
			if expr.ReturnsArgument(n, i) {
				how.computed = true
				visit(arg, how)
			} else {
				visit(arg, use{wants: expr.ArgumentType(n, i), tested: n.Op == sql.IsNull})
			}
		}
	}
	for _, item := range q.items {
		if item.Value == nil {
			uses = append(uses, use{star: true})
		} else {
			visit(item.Value, use{result: item.Name, star: item.Star})
		}
	}
	if q.where != nil {
		visit(q.where, use{})
	}
	return uses
}

// hint is typeHint, but says which names the query or its reader expects.
func (q Query) hint(result feed.Hint) feed.Hint {
	uses, typeOf := q.uses(), q.typeHint(result)
	return func(name string, children ...string) arrow.DataType {
		expects := func(u use) bool {
			if len(u.path) == 0 { // a lone *
				return result.Knows(name)
			}
			return sameName(u.path[0], name)
		}
		t := typeOf(name, children...)
		if t != nil && !slices.ContainsFunc(uses, expects) {
			return feed.Unnamed{DataType: t}
		}
		return t
	}
}

// typeHint types the columns of a text file, and their children, so that a batch's
// types depend on its values as little as they can. What reaches the result
// unchanged is parsed as result says, and what is never used stays text.
func (q Query) typeHint(result feed.Hint) feed.Hint {
	uses := q.uses()
	return func(name string, children ...string) arrow.DataType {
		path := append([]string{name}, children...)
		var given, wanted []arrow.DataType
		used, entered, copied := false, false, false
		for _, u := range uses {
			shared := min(len(path), len(u.path))
			if !slices.EqualFunc(path[:shared], u.path[:shared], sameName) {
				continue
			}
			depth := len(path) - len(u.path) // below what is mentioned
			if u.star && depth > 0 {
				u.result, depth = path[shared], depth-1
				if q.names(u.result) {
					continue
				}
			} else if u.star || depth < 0 {
				entered = true
			}
			used = used || depth <= 0 || !u.tested
			if depth != 0 {
				continue
			}
			copied = copied || u.result != "" && !u.computed
			if u.wants != nil {
				wanted = append(wanted, u.wants)
			} else if u.result != "" && result.Of(u.result) != nil {
				given = append(given, result.Of(u.result))
			}
		}
		types := slices.CompactFunc(given, sameHint)
		switch {
		case !used, len(types) > 1 && !entered:
			return arrow.BinaryTypes.String
		case len(types) == 1 && (!entered || types[0].ID() == arrow.STRUCT):
			return types[0]
		case len(wanted) > 0 && !entered:
			return wanted[0]
		case result == nil && copied && !entered: // for a new table, which needs a type even without values
			return nil
		}
		return arrow.Null
	}
}

func sameHint(a, b arrow.DataType) bool {
	a, _ = feed.Hinted(a)
	b, _ = feed.Hinted(b)
	return arrow.TypeEqual(a, b)
}
