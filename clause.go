package graft

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/lakegraft/graft/internal/sql"
)

// Clause is one WHEN of a merge. A mistake in its SQL is reported by Merge.
type Clause struct {
	parsed *sql.Clause
	err    error
}

// When makes a clause from what follows WHEN in SQL, such as
// "MATCHED AND s.op = 'D' THEN DELETE".
func When(text string) Clause {
	parsed, err := sql.ParseClause(text)
	return Clause{&parsed, err}
}

// Rows is the rows that a clause is for. One of its methods makes the clause.
type Rows struct {
	kind       sql.Kind
	conditions []string
}

// WhenMatched selects the table rows that meet a source row and all the
// conditions. These are SQL, in which t is the table and s the source.
func WhenMatched(conditions ...string) Rows { return Rows{sql.Matched, conditions} }

// WhenNotMatched selects the source rows that meet no table row.
func WhenNotMatched(conditions ...string) Rows { return Rows{sql.NotMatched, conditions} }

// WhenNotMatchedBySource selects the table rows that meet no source row.
func WhenNotMatchedBySource(conditions ...string) Rows {
	return Rows{sql.NotMatchedBySource, conditions}
}

// UpdateAll is UPDATE SET *.
func (r Rows) UpdateAll() Clause {
	return r.then("UPDATE SET *", sql.Clause{Action: sql.Update, All: true})
}

// Update assigns SQL expressions to columns. "a.b" is the column of that name if
// there is one, and otherwise the child b of the struct a.
func (r Rows) Update(values map[string]string) Clause {
	var parts []string
	for _, column := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, quoted(column)+" = "+closed(values[column]))
	}
	return r.assign("UPDATE SET "+strings.Join(parts, ", "), sql.Update, values)
}

// InsertAll is INSERT *.
func (r Rows) InsertAll() Clause {
	return r.then("INSERT *", sql.Clause{Action: sql.Insert, All: true})
}

// Insert adds a row with values as in Update, and NULL in the other columns.
func (r Rows) Insert(values map[string]string) Clause {
	columns := slices.Sorted(maps.Keys(values))
	parts := make([]string, len(columns))
	for i, column := range columns {
		columns[i], parts[i] = quoted(column), closed(values[column])
	}
	return r.assign("INSERT ("+strings.Join(columns, ", ")+") VALUES ("+strings.Join(parts, ", ")+")", sql.Insert, values)
}

// Delete is DELETE.
func (r Rows) Delete() Clause { return r.then("DELETE", sql.Clause{Action: sql.Delete}) }

// DoNothing keeps later clauses from the rows.
func (r Rows) DoNothing() Clause { return r.then("DO NOTHING", sql.Clause{}) }

// Fail is ERROR: any such row fails the whole merge. The message may be empty.
func (r Rows) Fail(message string) Clause {
	text := "ERROR"
	if message != "" {
		text += " '" + strings.ReplaceAll(message, "'", "''") + "'"
	}
	return r.then(text, sql.Clause{Action: sql.Fail, Message: message})
}

func (r Rows) assign(text string, action sql.Action, values map[string]string) Clause {
	c := sql.Clause{Action: action}
	for _, column := range slices.Sorted(maps.Keys(values)) {
		value, err := sql.ParseExpression(values[column])
		if err != nil {
			return Clause{err: err}
		}
		c.Assignments = append(c.Assignments, sql.Assignment{Path: []string{column}, Value: value})
	}
	return r.then(text, c)
}

// then completes c. Each piece of SQL is parsed alone, so none can reach into
// another. The joined text serves messages and the history, which finds in it the
// values to leave out, so there too each piece must end where it ends alone.
func (r Rows) then(action string, c sql.Clause) Clause {
	text := r.kind.String()
	var terms []*sql.Node
	for _, condition := range r.conditions {
		if strings.TrimSpace(condition) == "" {
			continue
		}
		term, err := sql.ParseExpression(condition)
		if err != nil {
			return Clause{err: err}
		}
		terms, condition = append(terms, term), closed(condition)
		if term.Op == sql.Or && len(r.conditions) > 1 {
			condition = "(" + condition + ")"
		}
		text += " AND " + condition
	}
	text += " THEN " + action
	c.Kind, c.Place = r.kind, sql.Place{Text: text, End: len(text)}
	if len(terms) == 1 {
		c.Condition = terms[0]
	} else if len(terms) > 1 {
		c.Condition = &sql.Node{Op: sql.And, Args: terms, Place: c.Place}
	}
	return Clause{parsed: &c}
}

// quoted puts a name in quotes unless it is words and dots.
func quoted(name string) string {
	odd := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '.' }
	if !strings.ContainsFunc(name, odd) {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// closed ends any comment on the last line of an expression.
func closed(expression string) string {
	if strings.Contains(expression, "--") {
		return expression + "\n"
	}
	return expression
}
