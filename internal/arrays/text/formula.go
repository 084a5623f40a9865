package text

import (
	"bytes"
	"regexp"
	"strings"
	"unicode/utf8"
)

// A spreadsheet runs a cell of a CSV file that starts like a formula, quoted or
// not. An apostrophe in front, the guard, makes it text. So that a reader can undo
// this exactly, a formula that already has apostrophes in front gets one more:
//
//	=1+1   is written as  '=1+1
//	'=1+1  is written as  ''=1+1
//	'text  is written as  'text

// Guard is the character that goes in front of a formula.
const Guard = '\''

// formulaStarts marks the first bytes of formulas. 0xef is that of the wide forms.
var formulaStarts = [256]bool{Guard: true, ' ': true, '\t': true, '\r': true, '\n': true, '+': true, '-': true, '=': true, '@': true, 0xef: true}

// MayBeFormula is false if no text with that first byte IsFormula.
func MayBeFormula(first byte) bool { return formulaStarts[first] }

// IsFormula reports whether s, after any apostrophes, would be run as a formula.
// Numbers and phone numbers, which can call nothing, do not count.
func IsFormula(s []byte) bool {
	if len(s) == 0 || !MayBeFormula(s[0]) {
		return false
	}
	s = bytes.TrimLeft(s, string(Guard))
	s = bytes.TrimLeft(s, " \t\r\n") // which some spreadsheets drop first
	first, size := utf8.DecodeRune(s)
	if first == '+' || first == '-' {
		return !isSignedValue(s[size:])
	}
	return strings.ContainsRune("=@＝＋－＠", first) // East Asian editions take the wide forms too
}

// otherSignedValues are the spellings with letters that graft gives to negative
// floats, durations and timestamps. Read back as text, they must not count as
// formulas that lack their guard.
var otherSignedValues = regexp.MustCompile(`^([0-9.,]+[eE][-+]?[0-9]+|Infinity|[0-9]+[mun]?s|[-0-9]+T[0-9:.]+Z?)$`)

// isSignedValue reports whether what follows a sign is a number or a phone number.
func isSignedValue(s []byte) bool {
	return len(bytes.TrimLeft(s, "0123456789 ().,:/%-")) == 0 || otherSignedValues.Match(s)
}
