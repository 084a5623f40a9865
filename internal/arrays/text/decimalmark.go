package text

import (
	"bytes"
	"errors"
)

// The reasons for which a number needs to be told its decimal mark.
var (
	ErrMark  = errors.New("has a mark that may be decimal or may group digits")
	ErrComma = errors.New("seems to have a decimal comma")
)

// number reads s in this style. It also returns s as a program would spell it,
// which may lie in scratch. With ErrMark and ErrComma, it returns one reading.
func (st Style) number(scratch, s []byte) (numeral, []byte, error) {
	if st.Decimal == ',' {
		return readNumber(scratch, s, ',')
	}
	n, plain := scanNumeral(s)
	switch {
	case plain && (!st.CommaMayBeDecimal || len(n.fraction) == 0):
		return n, s, nil
	case plain && len(n.fraction) != 3: // the point cannot group digits
		return n, s, st.Column.observe(DecimalPoint, s)
	case st.Decimal == '.':
		return readNumber(scratch, s, '.')
	case !st.HumanWritten:
		return numeral{}, nil, errNumber
	}
	mark, err := st.decimalMarkOf(s)
	n, spelled, notNumber := readNumber(scratch, s, mark)
	if notNumber != nil {
		return n, nil, notNumber
	}
	return n, spelled, err
}

// decimalMarkOf chooses the mark of a number for a style that has none.
func (st Style) decimalMarkOf(s []byte) (mark byte, err error) {
	marks := DecimalMarks(s)
	switch {
	case marks == EitherMark:
		marks, err = st.Column.decimalMark()
		if err != nil {
			return '.', err
		}
		if marks == DecimalPoint {
			return '.', nil
		}
		if marks == DecimalComma && st.CommaMayBeDecimal {
			return ',', nil
		}
		return '.', ErrMark
	case marks == DecimalComma && !st.CommaMayBeDecimal:
		return ',', ErrComma
	case marks == DecimalComma:
		return ',', st.Column.observe(marks, s)
	case marks == DecimalPoint:
		return '.', st.Column.observe(marks, s)
	}
	return '.', nil
}

// DecimalMarks returns the decimal marks under which s is a number, where the other
// mark groups digits. There are none if s has neither a point nor a comma.
func DecimalMarks(s []byte) (marks Convention) {
	s = trim(s)
	if !bytes.ContainsAny(s, ".,") {
		return 0
	}
	var scratch [64]byte
	fits := func(mark, grouping byte) bool {
		n, _, err := readNumber(scratch[:0], s, mark)
		endsInMark := len(n.fraction) == 0 && bytes.IndexByte(s, mark) >= 0
		groupsMantissa := n.scientific && bytes.IndexByte(s, grouping) >= 0
		return err == nil && !endsInMark && !groupsMantissa
	}
	if fits('.', ',') {
		marks |= DecimalPoint
	}
	if fits(',', '.') {
		marks |= DecimalComma
	}
	return marks
}

// readNumber is Style.number for a known decimal mark.
func readNumber(scratch, s []byte, mark byte) (numeral, []byte, error) {
	plain, grouped := ungroup(scratch[:0], s, mark)
	n, valid := scanNumeral(plain)
	if !grouped || !valid {
		return numeral{}, nil, errNumber
	}
	return n, plain, nil
}
