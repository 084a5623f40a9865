package expr

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/sql"
)

// pypaimon evaluates the conditions of a merge with DataFusion, whose SQL looks like
// graft's and often means something else: 7 / 2 is 3, 0.1 is a double, -0.0 is less
// than 0.0. The files datafusion*.go bind a condition so that it selects the rows that
// DataFusion 54 selects, or fails. They name what is known to agree, and refuse the rest.

// BindClauseCondition is BindCondition, except that a condition of the form
// datafusion(...) has DataFusion's meaning, and lancedb(...) has LanceDB's. The Python
// package writes those forms.
func BindClauseCondition(n *sql.Node, scope *Scope) (Expr, error) {
	if IsDataFusion(n) {
		return dataFusion{native: &binder{scope: scope}, lance: n.Text == "lancedb", outermost: true}.condition(n.Args[0])
	}
	return BindCondition(n, scope)
}

// IsDataFusion says whether a condition has one of those forms.
func IsDataFusion(n *sql.Node) bool {
	return n.Op == sql.Call && (n.Text == "datafusion" || n.Text == "lancedb") && len(n.Args) == 1
}

// dataFusion binds with DataFusion's meaning, and native with graft's.
type dataFusion struct {
	native *binder
	// lance says that Lance's planner comes first (see datafusion_lance.go).
	lance bool
	// outermost says that only AND, OR and NOT stand around what is being bound.
	outermost bool
}

// differs refuses a part of a condition, which the format describes.
func (d dataFusion) differs(n *sql.Node, format string, args ...any) error {
	peer := "pypaimon"
	if d.lance {
		peer = "LanceDB"
	}
	return n.Place.Errorf("graft cannot evaluate "+format+" as "+peer+" does; rewrite the condition, or pass it as expr(\"...\") to have it read as graft's SQL", args...)
}

func (d dataFusion) condition(n *sql.Node) (Expr, error) {
	e, err := d.bind(n)
	if err != nil {
		return nil, err
	}
	return asCondition(n, e)
}

func (d dataFusion) bind(n *sql.Node) (Expr, error) {
	switch n.Op {
	case sql.Name:
		return d.native.bind(d.qualified(n), nil)
	case sql.Null, sql.Bool, sql.String, sql.Interval:
		return d.native.bind(n, nil)
	case sql.Number:
		return d.number(n)
	case sql.And, sql.Or, sql.Not:
		return logic(n, d.condition)
	}
	inner := d
	inner.outermost = false
	switch n.Op {
	case sql.Call:
		return inner.call(n)
	case sql.Case:
		return inner.choice(n, nil, n.Args)
	}
	args, err := bindAll(n.Args, inner.bind)
	if err != nil {
		return nil, err
	}
	switch n.Op {
	case sql.Child:
		return childNamed(args[0], n.Text, n.Place)
	case sql.Negate:
		return negate(n.Place, args[0])
	case sql.IsNull:
		return isNull(args[0]), nil
	case sql.Cast:
		return d.cast(n, args[0])
	case sql.Like:
		return d.like(n, args)
	case sql.Same, sql.In, sql.Between:
		return d.test(n, args)
	case sql.Binary:
		switch n.Text {
		case "||":
			return d.concatenate(n, args, false)
		case "+", "-", "*", "/", "//", "%":
			if err := d.checkLiterals(n, args); err != nil {
				return nil, err
			}
			return d.arithmetic(n, args[0], args[1])
		}
		return d.test(n, args)
	}
	return nil, d.differs(n, "a list")
}

// number types a literal as an int64 or a double.
func (d dataFusion) number(n *sql.Node) (Expr, error) {
	if whole, err := strconv.ParseInt(n.Text, 10, 64); err == nil {
		return constantOf(int64Type, whole), nil
	}
	value, err := strconv.ParseFloat(n.Text, 64)
	if err != nil || !strings.ContainsAny(n.Text, ".eE") {
		return nil, d.differs(n, "so large a number")
	}
	return constantOf(float64Type, value), nil
}

// test binds a comparison, IN or BETWEEN.
func (d dataFusion) test(n *sql.Node, args []Expr) (Expr, error) {
	if err := d.checkGrouping(n, args); err != nil {
		return nil, err
	}
	// DataFusion turns a test of floor(x) into a range of x, in which the zeros get mixed up.
	isFloor := func(operand *sql.Node) bool { return operand.Op == sql.Call && operand.Text == "floor" }
	if slices.ContainsFunc(n.Args, isFloor) && slices.ContainsFunc(args, isNegativeZero) {
		return nil, d.differs(n, "a comparison of floor with -0.0")
	}
	args, err := d.fitLiterals(n, args)
	if err == nil {
		args, err = d.forComparison(n, args)
	}
	if err != nil {
		return nil, err
	}
	switch n.Op {
	case sql.In:
		return d.in(n, args[0], args[1:])
	case sql.Between:
		return d.native.between(n.Place, args[0], args[1], args[2])
	case sql.Same:
		return compare(n.Place, same, args[0], args[1])
	}
	return compare(n.Place, n.Text, args[0], args[1])
}

func isNegativeZero(e Expr) bool {
	c, fixed := e.(*constant)
	if !fixed || c.isNull() || class.Of(c.Type()) != class.Float {
		return false
	}
	value := floatsOf(c.value, float64Type)(0)
	return value == 0 && math.Signbit(value)
}

func (d dataFusion) in(n *sql.Node, value Expr, items []Expr) (Expr, error) {
	// DataFusion joins the lists of one column as if they were sets, which loses a NULL.
	isNullConstant := func(e Expr) bool {
		c, ok := e.(*constant)
		return ok && c.isNull()
	}
	if slices.ContainsFunc(items, isNullConstant) {
		return nil, d.differs(n, "a NULL in the list of IN")
	}
	return d.native.in(n, value, items)
}

// checkGrouping refuses a comparison of booleans that DataFusion's parser would group
// in another way. With operands of other types that grouping is an error there.
func (d dataFusion) checkGrouping(n *sql.Node, args []Expr) error {
	if kind := class.Of(args[0].Type()); kind != class.Boolean && kind != class.Null || len(args) != 2 {
		return nil
	}
	left := n.Args[0].Place
	right := n.Args[1].Place
	// It reads a = b IN (c) as (a = b) IN (c).
	if slices.Contains([]sql.Op{sql.In, sql.Between, sql.Like, sql.Not}, n.Args[1].Op) {
		return d.differs(n, "a comparison with the result of IN, BETWEEN, LIKE or NOT")
	}
	// It reads a IS DISTINCT FROM b AND c as a IS DISTINCT FROM (b AND c).
	operator := strings.ToUpper(right.Text[left.End:right.Start])
	rest := strings.TrimSpace(right.Text[right.End:])
	if strings.Contains(operator, "DISTINCT") && !strings.HasPrefix(rest, ")") {
		return d.differs(n, "IS DISTINCT FROM on booleans without parentheses around it")
	}
	return nil
}

// choice binds the WHEN and THEN parts of a CASE, and its ELSE. The WHEN parts are
// compared with subject if there is one.
func (d dataFusion) choice(n *sql.Node, subject Expr, parts []*sql.Node) (Expr, error) {
	var whens, thens []*sql.Node
	for pair := range slices.Chunk(parts, 2) {
		whens = append(whens, pair[:len(pair)-1]...)
		thens = append(thens, pair[len(pair)-1])
	}
	tests, err := d.whens(n, subject, whens)
	if err != nil {
		return nil, err
	}
	values, err := bindAll(thens, d.bind)
	if err == nil {
		values, err = d.coerceAlike(n, values)
	}
	if err != nil {
		return nil, err
	}
	return choose(n.Place, tests, values)
}

func (d dataFusion) whens(n *sql.Node, subject Expr, whens []*sql.Node) ([]Expr, error) {
	if subject == nil {
		return bindAll(whens, d.condition)
	}
	values, err := bindAll(whens, d.bind)
	if err == nil {
		values, err = d.forComparison(n, append([]Expr{subject}, values...))
	}
	if err != nil {
		return nil, err
	}
	tests := make([]Expr, len(whens))
	for i := range tests {
		tests[i], err = compare(n.Place, "=", values[0], values[i+1])
		if err != nil {
			return nil, err
		}
	}
	return tests, nil
}

func (d dataFusion) arithmetic(n *sql.Node, a, b Expr) (Expr, error) {
	kinds := kindsOf(a, b)
	op := n.Text
	switch {
	case kinds.has(class.Other):
	case kinds.has(class.Null) || op == "//": // DataFusion has no //
		return arithmetic(n.Place, op, a, b)
	case kinds.only(class.Integer):
		if op == "/" {
			op = "//"
		}
		return arithmetic(n.Place, op, a, b)
	case kinds.only(class.Integer, class.Decimal) && op != "/":
		return arithmetic(n.Place, op, a, b)
	case kinds.has(class.Float) && kinds.only(class.Integer, class.Decimal, class.Float) && op != "%": // Go's % loses the sign of a NaN
		t := widestFloat(a, b)
		if !kinds.has(class.Decimal) || t == float64Type {
			return arithmetic(n.Place, op, coerce(n.Place, a, t), coerce(n.Place, b, t))
		}
	case isDate(a.Type()) && isDate(b.Type()):
		return arithmetic(n.Place, op, a, b)
	case class.Of(a.Type()) == class.Instant && (class.Of(b.Type()).IsSpan() || isDate(a.Type()) && kinds.has(class.Integer)):
		// The result has the type of the date or timestamp, and must fit it.
		shifted, err := arithmetic(n.Place, op, a, b)
		if err != nil {
			return nil, err
		}
		return coerce(n.Place, shifted, a.Type()), nil
	}
	return nil, d.differs(n, "%s %s %s", a.Type(), n.Text, b.Type())
}

func (d dataFusion) cast(n *sql.Node, e Expr) (Expr, error) {
	to, err := typeNamed(n.Type, n.Place)
	if err != nil {
		return nil, err
	}
	from := kindsOf(e)
	switch kind := kindOf(to); {
	case from.has(class.Null) && kind != class.Instant:
		return nullFrom(to, e), nil
	case kind == class.Float && from.only(class.Integer, class.Float), to.ID() == arrow.FLOAT64 && from.has(class.Decimal):
		return coerce(n.Place, e, to), nil
	case kind == class.Integer && from.only(class.Integer, class.Decimal, class.Float, class.Boolean, class.Text),
		kind == class.Decimal && to != hugeInt && from.only(class.Integer, class.Decimal),
		kind == class.Text && (from.only(class.Integer, class.Boolean, class.Text) || isDate(e.Type())),
		kind == class.Boolean && from.has(class.Boolean),
		kind == class.Time && from.has(class.Text):
		// These agree on every value that graft converts, since it never rounds.
		return convert(n.Place, e, to), nil
	case isDate(to) && from.has(class.Instant):
		day, err := truncateInstants(n.Place, textConstant("day"), e)
		if err != nil {
			return nil, err
		}
		return convert(n.Place, day, to), nil
	case isDate(to) && from.has(class.Text):
		return convert(n.Place, e, to), nil
	case kind == class.Instant && len(n.Type.Arguments) == 0 && unitOf(to) == arrow.Microsecond && from.only(class.Text, class.Instant):
		if _, fixed := e.(*constant); !fixed { // a constant's unit never counts
			if d.lance { // it may move the cast to the other side of a comparison, where it rounds
				break
			}
			to = timestamp(arrow.Nanosecond, zoneOf(to))
		}
		return convert(n.Place, e, to), nil
	}
	return nil, d.differs(n, "a cast of %s to %s", e.Type(), to)
}
