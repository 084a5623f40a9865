package text

// Convention is a way of writing that differs by country, or a set of them.
type Convention uint8

// The conventions come in pairs of opposites, of which a column may follow only one.
const (
	DecimalPoint Convention = 1 << iota
	DecimalComma
	DayFirst
	MonthFirst

	// EitherMark is the set of both decimal marks.
	EitherMark = DecimalPoint | DecimalComma
)

// Opposite returns the other convention of a pair.
func (c Convention) Opposite() Convention {
	if c&EitherMark != 0 {
		return c ^ EitherMark
	}
	return c ^ (DayFirst | MonthFirst)
}

// String is worded to follow a value that shows the convention.
func (c Convention) String() string {
	switch c {
	case DecimalPoint:
		return "needs a decimal point"
	case DecimalComma:
		return "needs a decimal comma"
	case DayFirst:
		return "is day/month"
	case MonthFirst:
		return "is month/day"
	}
	return "fits either"
}

// Context knows more of a column than the value that is being parsed.
type Context interface {
	// Observe is given the first value that can be read under one convention only. It fails
	// if another value has shown the opposite convention. The path leads to a child of the
	// column, and is empty for the column itself.
	Observe(path string, c Convention, value []byte) error
	// DecimalMark is asked about a value such as 1,234. It returns DecimalPoint or
	// DecimalComma if other values settle that, and otherwise anything else.
	DecimalMark() (Convention, error)
}

// Column links the parser of a column, or of a child of one, to its Context. A nil
// Column, or one without a Context, judges each value alone.
type Column struct {
	context Context
	path    string
	seen    Convention
}

// NewColumn returns a Column for one Builder.
func NewColumn(context Context) *Column { return &Column{context: context} }

func (c *Column) observe(convention Convention, value []byte) error {
	if c == nil || c.seen&convention != 0 {
		return nil
	}
	c.seen |= convention
	if c.context == nil {
		return nil
	}
	return c.context.Observe(c.path, convention, value)
}

func (c *Column) decimalMark() (Convention, error) {
	if c == nil || c.context == nil || c.path != "" {
		return EitherMark, nil
	}
	return c.context.DecimalMark()
}

// child returns the style of the values inside a list or a struct.
func (st Style) child(name string) Style {
	st.CommaMayBeDecimal = false // they are JSON
	if st.Column != nil {
		st.Column = &Column{context: st.Column.context, path: st.Column.path + "." + name}
	}
	return st
}
