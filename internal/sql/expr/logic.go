package expr

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

// logic binds AND, OR or NOT, whose operands the given function binds.
func logic(n *sql.Node, condition func(*sql.Node) (Expr, error)) (Expr, error) {
	args, err := bindAll(n.Args, condition)
	if err != nil {
		return nil, err
	}
	if n.Op == sql.Not {
		return not(args[0]), nil
	}
	return join(n.Op == sql.Or, args...), nil
}

func not(e Expr) Expr {
	return infallible(boolean, func(c *call) (arrow.Array, error) { return c.result(invert(c.in[0].truths(c.n))) }, e)
}

const nullTest = "is null"

func isNull(e Expr) Expr {
	return fold(predicate(nullTest, func(c *call) (arrow.Array, error) {
		return column.New(boolean, c.n, nil, invert(c.in[0].validity(c.n))), nil
	}, e))
}

// junction is AND or OR.
type junction struct {
	// decisive is the value of a term that settles the result: true for OR.
	decisive bool
	terms    []Expr
	canFail  bool
}

func join(decisive bool, terms ...Expr) Expr {
	if len(terms) == 1 {
		return terms[0]
	}
	return fold(&junction{decisive, terms, anyCanFail(terms)})
}

// Terms lists the terms that AND joins in a condition, which may be nil.
func Terms(condition Expr) (terms []Expr) {
	if condition == nil {
		return nil
	}
	j, ok := condition.(*junction)
	if !ok || j.decisive {
		return []Expr{condition}
	}
	for _, term := range j.terms {
		terms = append(terms, Terms(term)...)
	}
	return terms
}

func (j *junction) Type() arrow.DataType                { return boolean }
func (j *junction) operands() []Expr                    { return j.terms }
func (j *junction) Eval(rows Rows) (arrow.Array, error) { return j.eval(rows, false) }

// eval, with nullDecides, takes a NULL term as decisive.
func (j *junction) eval(rows Rows, nullDecides bool) (arrow.Array, error) {
	n := rows.Len()
	open, known := column.Bitmap(n, true), column.Bitmap(n, true)
	for _, term := range j.terms {
		left := bitutil.CountSetBits(open, 0, n)
		if left == 0 {
			break
		}
		some, picked := rows, []uint32(nil)
		if left < n && canFail(term) {
			picked = marked(open, n)
			some = narrow(rows, picked)
		}
		v, err := vectorOf(term, some)
		if err != nil && picked != nil {
			return nil, lift(err, picked)
		} else if err != nil {
			return nil, err
		}
		decides, valid := v.truths(some.Len()), v.validity(some.Len())
		if !j.decisive {
			invert(decides)
		}
		if picked != nil {
			decides, valid = spread(decides, picked, n), spread(valid, picked, n)
		}
		for i := range open {
			open[i] &^= decides[i] & valid[i]
			known[i] &= valid[i]
			if nullDecides {
				open[i] &= valid[i]
			}
		}
	}
	for i := range known {
		known[i] |= ^open[i]
	}
	if j.decisive {
		invert(open)
	}
	return column.New(boolean, n, known, open), nil
}

// spread moves bit k to bit rows[k].
func spread(bits []byte, rows []uint32, n int) []byte {
	out := column.Bitmap(n, false)
	for k, row := range rows {
		mark(out, int(row), bitutil.BitIsSet(bits, k))
	}
	return out
}

// truthOf marks the rows for which a condition is true. As NULL is then as good
// as false, it rules a row out of the later terms of an AND.
func truthOf(e Expr, rows Rows) (_ []byte, err error) {
	v := vector{mask: -1}
	if j, ok := e.(*junction); ok {
		v.Array, err = j.eval(rows, !j.decisive)
	} else {
		v, err = vectorOf(e, rows)
	}
	if err != nil {
		return nil, err
	}
	bits := v.truths(rows.Len())
	if v.NullN() > 0 {
		for i, valid := range v.validity(rows.Len()) {
			bits[i] &= valid
		}
	}
	return bits, nil
}
