package expr

import (
	"bytes"
	"math"
	"slices"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"
	casing "golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

// nativeFunctions keep graft's meaning: they take no argument, or DataFusion lacks them.
var nativeFunctions = []string{"now", "current_date", "today", "ceiling", "from_epoch", "if", "lcase", "len", "mod", "ucase"}

func (d dataFusion) call(n *sql.Node) (Expr, error) {
	if slices.Contains(nativeFunctions, n.Text) {
		return d.native.call(n, nil)
	}
	if n.Text == "case" {
		subject, err := d.bind(n.Args[0])
		if err != nil {
			return nil, err
		}
		return d.native.share(subject, func(subject Expr) (Expr, error) { return d.choice(n, subject, n.Args[1:]) })
	}
	s, err := signatureOf(n)
	if err != nil {
		return nil, err
	}
	args, err := bindAll(n.Args, d.bind)
	if err == nil {
		err = checkArguments(n, s.parameters, args)
	}
	if err != nil {
		return nil, err
	}
	if s.parameters[0] != 'v' && slices.ContainsFunc(args, isUntyped) {
		return nil, d.differs(n, "%s of NULL", n.Text)
	}
	return d.apply(n, s.names[0], args)
}

func (d dataFusion) apply(n *sql.Node, name string, args []Expr) (Expr, error) {
	first := kindOf(args[0].Type())
	switch name {
	case "coalesce", "ifnull", "greatest", "least", "nullif":
		return d.pick(n, name, args)
	case "ceil", "floor", "round", "trunc":
		return d.round(n, name, args)
	case "abs", "isnan", "starts_with", "ends_with", "contains":
		return d.native.apply(n.Place, name, args)
	case "length":
		if first == class.Text {
			return d.native.apply(n.Place, name, args)
		}
	case "concat":
		return d.concatenate(n, args, true)
	case "lower", "upper":
		return textFunction(n.Place, args[0].Type(), changeCaseInFull(name), args), nil
	case "trim", "ltrim", "rtrim":
		if len(args) == 1 {
			args = append(args, textConstant(" ")) // and no other kind of space
		}
		return d.native.apply(n.Place, name, args)
	case "substring":
		return textFunction(n.Place, args[0].Type(), standardSubstring, args), nil
	case "replace":
		if old, fixed := args[1].(*constant); fixed && len(column.ByteValuesOf(old.value).At(0)) > 0 {
			return d.native.apply(n.Place, name, args)
		}
		return nil, d.differs(n, "replace of a text that may be empty")
	case "date_trunc":
		return d.truncate(n, args[0], args[1])
	}
	return nil, d.differs(n, "%s of %s", n.Text, args[0].Type())
}

// pick binds the functions that return one of their arguments.
func (d dataFusion) pick(n *sql.Node, name string, args []Expr) (Expr, error) {
	args, err := d.coerceAlike(n, args)
	if err != nil {
		return nil, err
	}
	if name == "coalesce" || name == "ifnull" || !kindsOf(args...).has(class.Float) {
		return d.native.apply(n.Place, name, args)
	}
	if name != "nullif" || d.lance {
		return nil, d.differs(n, "%s of floats", name)
	}
	return d.native.share(args[0], func(value Expr) (Expr, error) {
		equal, err := compare(n.Place, "=", infallible(int64Type, totalOrder, value), infallible(int64Type, totalOrder, args[1]))
		if err != nil {
			return nil, err
		}
		return choose(n.Place, []Expr{equal}, []Expr{nullFrom(value.Type()), value})
	})
}

// round binds ceil, floor, round and trunc, which make a double of an integer.
func (d dataFusion) round(n *sql.Node, name string, args []Expr) (Expr, error) {
	switch kindOf(args[0].Type()) {
	case class.Decimal:
		if name != "trunc" {
			return d.native.apply(n.Place, name, args)
		}
	case class.Integer, class.Float:
		if class.Of(args[0].Type()) == class.Integer {
			args[0] = coerce(n.Place, args[0], float64Type)
		}
		if len(args) == 1 && name != "trunc" {
			return d.native.apply(n.Place, name, args)
		}
		digits, fixed := args[len(args)-1].(*constant)
		if name == "round" && fixed && !digits.isNull() && args[0].Type().ID() == arrow.FLOAT64 {
			// Up to this many digits, a power of ten is exact.
			if count := column.ValuesOf[int64](digits.value)[0]; count >= 0 && count <= 22 {
				scale := math.Pow10(int(count))
				return mapFloats(n.Place, args[0], func(x float64) float64 { return math.Round(x*scale) / scale }), nil
			}
		}
	}
	return nil, d.differs(n, "this form of %s on %s", name, args[0].Type())
}

// truncate binds date_trunc, which keeps the type of a timestamp.
func (d dataFusion) truncate(n *sql.Node, unit, e Expr) (Expr, error) {
	if kindOf(e.Type()) != class.Instant {
		return nil, d.differs(n, "date_trunc of %s", e.Type())
	}
	cut, err := truncateInstants(n.Place, unit, e)
	if err != nil {
		return nil, err
	}
	if isDate(e.Type()) {
		return coerce(n.Place, cut, timestamp(arrow.Nanosecond, "")), nil
	}
	return coerce(n.Place, cut, e.Type()), nil
}

func (d dataFusion) concatenate(n *sql.Node, args []Expr, skipNulls bool) (Expr, error) {
	if !kindsOf(args...).only(class.Text, class.Integer) {
		return nil, d.differs(n, "the joining of other values than text and integers")
	}
	return concatenate(n.Place, args, skipNulls)
}

// like binds LIKE and ILIKE, in which a backslash escapes the character after it.
func (d dataFusion) like(n *sql.Node, args []Expr) (Expr, error) {
	if len(args) == 2 {
		args = append(args, textConstant(`\`))
	}
	if n.Text == "ilike" && kindsOf(args...).only(class.Text) && !slices.ContainsFunc(args, isUntyped) {
		exact := *n
		exact.Text = "like"
		for i, e := range args {
			args[i] = textFunction(n.Place, e.Type(), changeCase(foldCase), []Expr{e})
		}
		return like(&exact, args)
	}
	return like(n, args)
}

// foldCase returns the least of the characters that differ from r only in case.
func foldCase(r rune) rune {
	least := r
	for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
		least = min(least, other)
	}
	return least
}

// changeCaseInFull is lower or upper with Unicode's full mappings, by which ß is SS.
func changeCaseInFull(name string) func(*call) writer {
	return func(c *call) writer {
		caser := casing.Lower(language.Und)
		if name == "upper" {
			caser = casing.Upper(language.Und)
		}
		values := c.text(0)
		return func(dst []byte, i int) ([]byte, bool) { return append(dst, caser.Bytes(values(i))...), true }
	}
}

// standardSubstring takes a start below 1 to lie before the text.
func standardSubstring(c *call) writer {
	values, starts, counts := c.text(0), c.characters(1), c.characters(2)
	return func(dst []byte, i int) ([]byte, bool) {
		start := starts(i) - 1
		from := skip(values(i), start)
		after := skip(values(i), max(start, start+counts(i)))
		return append(dst, bytes.TrimSuffix(from, after)...), true
	}
}
