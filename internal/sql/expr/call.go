package expr

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/sql"
)

// signature describes a function to the binder.
type signature struct {
	names []string // the first is the usual one
	// parameters has a letter for each: n a number, i an integer, s text, d a date
	// or timestamp, v any value. A function with other letters than v is NULL
	// where an argument is.
	parameters string
	required   int
	variadic   bool // the last parameter repeats
}

var signatures = []signature{
	{[]string{"abs"}, "n", 1, false},
	{[]string{"ceil", "ceiling"}, "n", 1, false},
	{[]string{"coalesce"}, "v", 1, true},
	{[]string{"concat"}, "v", 1, true},
	{[]string{"contains"}, "ss", 2, false},
	{[]string{"current_date", "today"}, "", 0, false},
	{[]string{"date_trunc"}, "sd", 2, false},
	{[]string{"ends_with"}, "ss", 2, false},
	{[]string{"floor"}, "n", 1, false},
	{[]string{"from_epoch"}, "is", 2, false},
	{[]string{"greatest"}, "v", 1, true},
	{[]string{"if"}, "vvv", 3, false},
	{[]string{"ifnull", "nvl"}, "vv", 2, false},
	{[]string{"isnan"}, "n", 1, false},
	{[]string{"least"}, "v", 1, true},
	{[]string{"length", "len", "char_length", "character_length"}, "v", 1, false},
	{[]string{"lower", "lcase"}, "s", 1, false},
	{[]string{"ltrim"}, "ss", 1, false},
	{[]string{"mod"}, "nn", 2, false},
	{[]string{"now"}, "", 0, false},
	{[]string{"nullif"}, "vv", 2, false},
	{[]string{"replace"}, "sss", 3, false},
	{[]string{"round"}, "ni", 1, false},
	{[]string{"rtrim"}, "ss", 1, false},
	{[]string{"starts_with"}, "ss", 2, false},
	{[]string{"substring", "substr"}, "sii", 2, false},
	{[]string{"trim", "btrim"}, "ss", 1, false},
	{[]string{"trunc"}, "ni", 1, false},
	{[]string{"upper", "ucase"}, "s", 1, false},
}

func signatureOf(n *sql.Node) (signature, error) {
	at := slices.IndexFunc(signatures, func(s signature) bool { return slices.Contains(s.names, n.Text) })
	if at < 0 {
		var known []string
		for _, s := range signatures {
			known = append(known, s.names...)
		}
		return signature{}, n.Place.Errorf("there is no function %.60q%s", n.Text, names.Hint(known, n.Text))
	}
	s := signatures[at]
	if len(n.Args) >= s.required && (s.variadic || len(n.Args) <= len(s.parameters)) {
		return s, nil
	}
	count := fmt.Sprint(s.required)
	if s.variadic {
		count += " or more"
	} else if len(s.parameters) > s.required {
		count += fmt.Sprint(" or ", len(s.parameters))
	}
	if count != "1" {
		return s, n.Place.Errorf("%s takes %s arguments, not %d", n.Text, count, len(n.Args))
	}
	return s, n.Place.Errorf("%s takes 1 argument, not %d", n.Text, len(n.Args))
}

// checkArguments refuses a wrong type, and makes each integer parameter an int64.
func checkArguments(n *sql.Node, parameters string, args []Expr) error {
	for i, e := range args {
		kind, wanted := class.Of(e.Type()), ""
		switch letter := parameters[min(i, len(parameters)-1)]; {
		case kind == class.Null:
		case letter == 'n' && !kind.IsNumeric():
			wanted = "a number"
		case letter == 's' && kind != class.Text:
			wanted = "text"
		case letter == 'd' && kind != class.Instant:
			wanted = "a date or timestamp"
		case letter == 'i' && !isInteger(e.Type()):
			wanted = "an integer"
		case letter == 'i':
			args[i] = coerce(n.Args[i].Place, e, int64Type)
		}
		if wanted != "" {
			return n.Args[i].Place.Errorf("%s needs %s here, and this is of type %s; CAST it", n.Text, wanted, e.Type())
		}
	}
	return nil
}

func (b *binder) call(n *sql.Node, want arrow.DataType) (Expr, error) {
	if n.Text == "case" {
		subject, err := b.bind(n.Args[0], nil)
		if err != nil {
			return nil, err
		}
		return b.share(subject, func(subject Expr) (Expr, error) { return b.choice(n, subject, n.Args[1:], want) })
	}
	if n.Text == DigestFunction {
		return b.digest(n)
	}
	s, err := signatureOf(n)
	if err != nil {
		return nil, err
	}
	name := s.names[0]
	switch name {
	case "now":
		return b.now(want), nil
	case "current_date":
		return b.today(), nil
	case "if":
		return b.choice(n, nil, n.Args, want)
	case "coalesce", "ifnull", "greatest", "least":
	default:
		want = nil
	}
	args, err := b.each(n.Args, want)
	if err == nil {
		err = checkArguments(n, s.parameters, args)
	}
	if err != nil {
		return nil, err
	}
	if name == "from_epoch" {
		return fromEpoch(n.Place, args[0], args[1])
	}
	if s.parameters[0] != 'v' && slices.ContainsFunc(args, isUntyped) {
		return nullFrom(arrow.Null, args...), nil
	}
	return b.apply(n.Place, name, args)
}

func (b *binder) apply(place sql.Place, name string, args []Expr) (Expr, error) {
	switch name {
	case "coalesce", "ifnull":
		return choose(place, nil, args)
	case "nullif":
		return b.nullIf(place, args[0], args[1])
	case "greatest":
		return extreme(place, 1, args)
	case "least":
		return extreme(place, -1, args)
	case "abs":
		return abs(place, args[0]), nil
	case "round", "floor", "ceil", "trunc":
		return round(place, name, args)
	case "mod":
		return arithmetic(place, "%", args[0], args[1])
	case "isnan":
		return compare(place, "=", args[0], constantOf(float64Type, math.NaN()))
	case "date_trunc":
		return truncateInstants(place, args[0], args[1])
	case "length":
		return length(place, args[0])
	case "concat":
		return concatenate(place, args, true)
	case "lower":
		return textFunction(place, args[0].Type(), changeCase(unicode.ToLower), args), nil
	case "upper":
		return textFunction(place, args[0].Type(), changeCase(toUpper), args), nil
	case "substring":
		return textFunction(place, args[0].Type(), substring, args), nil
	case "replace":
		return textFunction(place, args[0].Type(), replace, args), nil
	case "starts_with":
		return textTest(bytes.HasPrefix, args), nil
	case "ends_with":
		return textTest(bytes.HasSuffix, args), nil
	case "contains":
		return textTest(bytes.Contains, args), nil
	}
	return textFunction(place, args[0].Type(), trim(name != "rtrim", name != "ltrim"), args), nil
}
