// Package sql parses MERGE statements, their clauses and their expressions. It
// knows no column: names are resolved and types checked when a tree is bound.
package sql

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/lakegraft/graft/internal/base/fault"
)

// Statement is a MERGE INTO.
type Statement struct {
	Target, Source Relation
	On             *Node
	Clauses        []Clause
	// Select and Where are the texts of a source that is a subquery.
	Select, Where string
}

// Relation is a table or source, and the name by which expressions know it.
type Relation struct{ Location, Alias string }

// Kind says which rows a clause is for.
type Kind uint8

// The kinds of clause.
const (
	Matched Kind = iota
	NotMatched
	NotMatchedBySource
)

func (k Kind) String() string {
	return [...]string{"MATCHED", "NOT MATCHED", "NOT MATCHED BY SOURCE"}[k]
}

// Action is what a clause does.
type Action uint8

// The actions.
const (
	Nothing Action = iota
	Update
	Delete
	Insert
	Fail
)

// Clause is one WHEN.
type Clause struct {
	Kind      Kind
	Condition *Node // nil for none
	Action    Action
	// All marks UPDATE SET * and INSERT *.
	All bool
	// Assignments have no paths in an INSERT without a column list.
	Assignments []Assignment
	Message     string // of ERROR
	Place       Place
}

// Assignment gives a value to a column, or to a child of a struct column.
type Assignment struct {
	Path  []string
	Value *Node
	Place Place
}

// Op says what a Node is.
type Op uint8

// The forms of expression, with the fields of Node that each uses.
const (
	Name     Op = iota // Path
	Null               //
	Bool               // Text is "true" or "false"
	Number             // Text as written, with any minus sign
	String             // Text
	Interval           // Text is the quantity and its units, as in "1 day 2 hours"
	List               // Args are the items of [a, b]
	Child              // Args[0].Text, for an operand that is no plain name
	Negate             // -Args[0]
	Binary             // Text is one of + - * / // % || = <> < <= > >=
	And                // two or more Args
	Or                 // two or more Args
	Not                // also wraps the negated forms of what follows
	IsNull             // Args[0]
	Same               // Args[0] IS NOT DISTINCT FROM Args[1]
	In                 // Args[0] IN (Args[1:])
	Between            // Args[0] BETWEEN Args[1] AND Args[2]
	Like               // Text is "like" or "ilike"; Args are value, pattern and perhaps escape
	Case               // Args are condition, result, ... and last the ELSE result
	Cast               // Args[0] to Type; DATE '...' and its kin are casts of a String
	Call               // Text is the function's name in lower case
)

// TypedLiteral is the Text of a Cast that was written as in DATE '2025-03-04'.
const TypedLiteral = "literal"

// Node is an expression.
type Node struct {
	Op    Op
	Text  string
	Path  []string
	Args  []*Node
	Type  *Type
	Place Place
	depth int
}

// Type is a type as written.
type Type struct {
	Name      string // lower case, words joined by one space
	Arguments []int  // in parentheses
	Lists     []int  // one for each [n] that follows, -1 for []
}

// Place is a stretch of the text that was parsed.
type Place struct {
	Text string
	// At is where a caret points.
	Start, At, End int
}

// String returns the stretch on one line.
func (p Place) String() string {
	return printable(strings.Join(strings.Fields(p.Text[p.Start:p.End]), " "))
}

// Brief is String, cut to a length that suits a message.
func (p Place) Brief() string {
	const longest = 120
	if runes := []rune(p.String()); len(runes) > longest {
		return string(runes[:longest]) + "..."
	}
	return p.String()
}

func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, s)
}

// Errorf returns an input error that shows the line of p with a caret under it.
func (p Place) Errorf(format string, args ...any) error {
	if p.Text == "" {
		return fault.Input(format, args...)
	}
	const reach = 60 // characters shown on each side of the caret
	before := []rune(p.Text[strings.LastIndexByte(p.Text[:p.At], '\n')+1 : p.At])
	rest, _, _ := strings.Cut(p.Text[p.At:], "\n")
	after := []rune(rest)
	where := ""
	if strings.Contains(strings.TrimSpace(p.Text), "\n") {
		where = fmt.Sprintf("line %d: ", 1+strings.Count(p.Text[:p.At], "\n"))
	}
	before, after = before[max(0, len(before)-reach):], after[:min(len(after), reach)]
	line := strings.TrimRight(printable(string(before)+string(after)), " ")
	return fault.Input("%s%w\n  %s\n  %s^", where, fmt.Errorf(fault.Spell(format), args...), line, strings.Repeat(" ", len(before)))
}
