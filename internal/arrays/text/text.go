// Package text is the one place where values become text and text becomes
// values. Casts, the CSV and JSON Lines readers and the writers all use it, so
// whatever a Formatter writes, a Builder of the same type reads back unchanged.
//
// Scalars have the spellings listed in docs/types.md. Lists, structs and maps
// are JSON. All types are plain (see column.Plain).
package text

import (
	"bytes"
	"errors"
	"strconv"
	"unicode/utf8"
	"unsafe"
)

// Style settles spellings that differ by country. The zero Style is for text
// that programs wrote: a decimal point, and no digit grouping.
type Style struct {
	// DateOrder is "dmy", "mdy" or, when unknown, empty.
	DateOrder string
	// Column, which may be nil, holds the values of a column to one convention.
	Column *Column
	// HumanWritten marks text from a file that a person may have saved, whose numbers may
	// have their digits grouped.
	HumanWritten bool
	// Decimal is the decimal mark, '.' or ',', or 0 when unknown. Knowing it
	// permits the other mark between groups of digits.
	Decimal byte
	// CommaMayBeDecimal is for HumanWritten text of unknown Decimal that is not separated by
	// commas. There 1,5 is a fraction, and 1.250 is ambiguous.
	CommaMayBeDecimal bool
	// ValidUTF8 says that the caller has checked the text.
	ValidUTF8 bool
}

// The reasons for which a value is refused. Each completes a sentence that starts with
// the value.
var (
	ErrRange = errors.New("is out of range")
	ErrDigit = errors.New("would lose digits")
	ErrUTF8  = errors.New("is not valid UTF-8")
	ErrClock = errors.New("would lose its time of day")

	errNumber = errors.New("is not a number")
	errBool   = errors.New("is not true or false")
	errLarge  = errors.New("makes the column larger than 2 GiB")
)

// Error is a value that a Builder refused.
type Error struct {
	Path   string // the nested child, such as ".tags[2]", if any
	Value  string // quoted and clipped
	Reason string
	Cause  error // what Reason words
}

func (e *Error) Error() string { return "value " + e.Value + " " + e.Reason }

// Quote shows text in a message: clipped, quoted and safe for a terminal.
func Quote(s []byte) string {
	const longest = 60
	if len(s) <= longest {
		return strconv.Quote(string(s))
	}
	end := longest
	for end > longest-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return strconv.Quote(string(s[:end])) + "..."
}

// view lends s to a function that does not keep it.
func view(s []byte) string { return unsafe.String(unsafe.SliceData(s), len(s)) }

func isDigit(c byte) bool  { return c-'0' < 10 }
func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

// trim drops outer white space, quickly when there is none.
func trim(s []byte) []byte {
	if len(s) > 0 && s[0]-'!' < 94 && s[len(s)-1]-'!' < 94 {
		return s
	}
	return bytes.TrimSpace(s)
}

func isWord(s []byte, words ...string) bool {
	for _, w := range words {
		if len(s) == len(w) && bytes.EqualFold(s, []byte(w)) {
			return true
		}
	}
	return false
}

func parseBool(s []byte) (bool, error) {
	switch {
	case isWord(s, "true", "1", "t", "yes", "y", "on"):
		return true, nil
	case isWord(s, "false", "0", "f", "no", "n", "off"):
		return false, nil
	}
	return false, errBool
}
