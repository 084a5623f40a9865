package expr

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

// LanceDB 0.42 has a later DataFusion than pypaimon, behind a planner of Lance's own:
//
//   - A number that is written beside a column takes the column's type, but only in some
//     places of a condition. So f = 0.1 finds the float32 nearest to 0.1.
//   - The two zeros are equal.
//   - Timestamps are compared in the finer of their units, except with some constants.

// qualified returns a name that means to graft what n means to the peer. LanceDB's condition on
// the table alone has no aliases, so there target.x is the child of a struct if the table has one.
func (d dataFusion) qualified(n *sql.Node) *sql.Node {
	scope := d.native.scope
	if found, _ := scope.Find(Target, n.Path[0]); !d.lance || scope.Hidden[Source] == "" || found == nil {
		return n
	}
	full := *n
	full.Path = append([]string{"target"}, n.Path...)
	return &full
}

// fitLiterals returns the operands of a comparison, IN or BETWEEN as Lance has them, or
// refuses those whose type Lance may or may not change.
func (d dataFusion) fitLiterals(n *sql.Node, args []Expr) ([]Expr, error) {
	at := slices.IndexFunc(n.Args, func(operand *sql.Node) bool { return operand.Op == sql.Name })
	if !d.lance || at < 0 {
		return args, nil
	}
	t := args[at].Type()
	fitted := slices.Clone(args)
	for i, operand := range n.Args {
		switch {
		case operand.Op == sql.Call && operand.Text == "now" && t.ID() == arrow.TIMESTAMP:
			fitted[i] = d.native.now(t) // whether its last digits count cannot be told from outside
		case !kindsOf(args[at]).only(class.Integer, class.Decimal, class.Float):
		case hasNumber(operand) && i > at:
			if !agreesInAnyType(operand, args[i], t) {
				return nil, d.differs(operand, "arithmetic on numbers that may take the type of %s", n.Args[at].Place.Brief())
			}
			if class.Of(t) == class.Integer { // fails where LanceDB may overflow
				fitted[i] = convert(operand.Place, args[i], t)
			}
		case isNumber(operand) && t.ID() == arrow.FLOAT32 && args[i].Type().ID() == arrow.FLOAT64:
			if !d.outermost || n.Op == sql.Same || n.Op != sql.Binary && (at > 0 || !allNumbers(n.Args[1:])) {
				if isFloat32(args[i]) {
					continue
				}
				return nil, d.differs(operand, "a number that a float32 cannot hold in this place")
			}
			fitted[i] = convert(operand.Place, args[i], t)
		}
	}
	return fitted, nil
}

// agreesInAnyType says whether arithmetic gives the same result if its numbers have the type t.
func agreesInAnyType(n *sql.Node, bound Expr, t arrow.DataType) bool {
	if class.Of(t) == class.Integer {
		return class.Of(bound.Type()) == class.Integer
	}
	wholeDivision := class.Of(bound.Type()) == class.Integer && (n.Text == "/" || n.Text == "%")
	return t.ID() == arrow.FLOAT64 && !wholeDivision && (bound.Type().ID() == arrow.FLOAT64 || class.Of(bound.Type()) == class.Integer)
}

// checkLiterals refuses arithmetic on a column and numbers that Lance may give the column's type.
func (d dataFusion) checkLiterals(n *sql.Node, args []Expr) error {
	for i, operand := range n.Args {
		if !d.lance || operand.Op != sql.Name || !kindsOf(args[i]).only(class.Integer, class.Decimal, class.Float) {
			continue
		}
		other, t := n.Args[1-i], args[i].Type()
		narrowed := isNumber(other) && t.ID() == arrow.FLOAT32 && args[1-i].Type().ID() == arrow.FLOAT64
		if narrowed || hasNumber(other) && !agreesInAnyType(other, args[1-i], t) {
			return d.differs(n, "arithmetic on numbers that may take the type of %s", operand.Place.Brief())
		}
	}
	return nil
}

// hasNumber says whether n is an operator with a number on either side.
func hasNumber(n *sql.Node) bool { return n.Op == sql.Binary && slices.ContainsFunc(n.Args, isNumber) }

func isNumber(n *sql.Node) bool { return n.Op == sql.Number }

func allNumbers(nodes []*sql.Node) bool {
	return !slices.ContainsFunc(nodes, func(n *sql.Node) bool { return !isNumber(n) })
}

func isFloat32(literal Expr) bool {
	value := column.ValuesOf[float64](literal.(*constant).value)[0]
	return float64(float32(value)) == value
}

// lanceOrder is totalOrder with one zero. It refuses the values on which LanceDB's own plans
// disagree: a NaN with a minus sign is the least number in some and the greatest in others,
// and in a list -0.0 does not always equal 0.0.
func lanceOrder(inList bool) kernel {
	return func(c *call) (arrow.Array, error) {
		read := floatsOf(c.in[0].Array, float64Type)
		places := make([]int64, c.n)
		for i := range places {
			value := read(i)
			if math.Signbit(value) && (math.IsNaN(value) || inList && value == 0) && c.live(i) {
				return c.fail(i, "has no one result in LanceDB", `pass the condition as expr("...") to have it read as graft's SQL`)
			}
			if value != 0 {
				bits := int64(math.Float64bits(value))
				places[i] = bits ^ bits>>63&math.MaxInt64
			}
		}
		return c.result(arrow.GetBytes(places))
	}
}
