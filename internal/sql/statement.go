package sql

import (
	"cmp"
	"strings"
)

// ParseStatement parses a whole MERGE INTO.
func ParseStatement(text string) (Statement, error) { return parse(text, (*parser).statement) }

// ParseClause parses what follows WHEN. The word itself may be there too.
func ParseClause(text string) (Clause, error) {
	return parse(text, func(p *parser) Clause {
		p.accept("WHEN")
		return p.clause()
	})
}

func (p *parser) statement() (s Statement) {
	p.expect("MERGE", "INTO")
	s.Target = p.relation("the table's path in single quotes")
	p.expect("USING")
	source := p.peek()
	if what := "the source's path in single quotes"; p.accept("(", "SELECT") {
		p.subquery(&s, what)
	} else {
		s.Source = p.relation(what)
	}
	if s.Source.Alias != "" && strings.EqualFold(s.Source.Alias, s.Target.Alias) {
		p.fail(source, "the table and the source are both called %q; give them different aliases", s.Source.Alias)
	}
	if p.accept("USING", "(") {
		s.On = p.usingColumns(s)
	} else {
		p.expect("ON")
		s.On = p.expression()
	}
	p.expect("WHEN")
	for more := true; more; more = p.accept("WHEN") {
		s.Clauses = append(s.Clauses, p.clause())
	}
	return s
}

// relation reads a location and its alias. An unquoted name is its own alias.
func (p *parser) relation(what string) Relation {
	r := p.location(what)
	r.Alias = cmp.Or(p.alias(), r.Alias)
	return r
}

func (p *parser) location(what string) (r Relation) {
	if p.peek().kind == stringToken {
		r.Location = p.advance().text
	} else {
		path := p.path(what)
		r.Location = strings.Join(path, ".")
		if len(path) == 1 {
			r.Alias = path[0]
		}
	}
	return r
}

func (p *parser) alias() string {
	if p.accept("AS") || p.peek().isName() {
		return p.name("an alias")
	}
	return ""
}

// usingColumns reads the rest of USING (a, b), which equates columns by name.
func (p *parser) usingColumns(s Statement) *Node {
	target := cmp.Or(s.Target.Alias, "target")
	source := cmp.Or(s.Source.Alias, "source")
	on := &Node{Op: And}
	p.commas(func() {
		first := p.peek()
		name := p.name("a column")
		place := p.since(first.start, first)
		on.Args = append(on.Args, &Node{Op: Binary, Text: "=", Place: place, Args: []*Node{
			{Op: Name, Path: []string{target, name}, Place: place},
			{Op: Name, Path: []string{source, name}, Place: place},
		}})
	})
	p.expect(")")
	on.Place = on.Args[0].Place
	return on
}

func (p *parser) clause() (c Clause) {
	first := p.peek()
	switch {
	case p.accept("MATCHED"):
	case p.accept("NOT", "MATCHED", "BY", "SOURCE"):
		c.Kind = NotMatchedBySource
	case p.accept("NOT", "MATCHED", "BY", "TARGET"), p.accept("NOT", "MATCHED"):
		c.Kind = NotMatched
	default:
		p.expected("MATCHED, NOT MATCHED or NOT MATCHED BY SOURCE")
	}
	if p.accept("AND") {
		c.Condition = p.expression()
	}
	p.expect("THEN")
	switch {
	case p.accept("DELETE"):
		c.Action = Delete
	case p.accept("DO", "NOTHING"):
	case p.accept("ERROR"):
		c.Action = Fail
		if p.peek().kind == stringToken {
			c.Message = p.advance().text
		}
	case p.accept("UPDATE"):
		p.update(&c)
	case p.accept("INSERT"):
		p.insert(&c)
	default:
		p.expected("UPDATE, DELETE, INSERT, DO NOTHING or ERROR")
	}
	c.Place = p.since(first.start, first)
	return c
}

func (p *parser) update(c *Clause) {
	c.Action = Update
	c.All = p.accept("SET", "*") || p.accept("BY", "NAME")
	if c.All {
		return
	}
	p.expect("SET")
	p.commas(func() {
		a := p.assigned()
		p.expect("=")
		a.Value = p.expression()
		c.Assignments = append(c.Assignments, a)
	})
}

func (p *parser) assigned() Assignment {
	first := p.peek()
	path := p.path("a column")
	return Assignment{Path: path, Place: p.since(first.start, first)}
}

func (p *parser) insert(c *Clause) {
	c.Action = Insert
	c.All = p.accept("*") || p.accept("BY", "NAME")
	if c.All {
		return
	}
	if p.accept("(") {
		p.commas(func() { c.Assignments = append(c.Assignments, p.assigned()) })
		p.expect(")")
	} else if !p.peek().is("VALUES") {
		p.expected("*, a list of columns or VALUES")
	}
	keyword := p.peek()
	p.expect("VALUES", "(")
	values := p.expressions()
	p.expect(")")
	if c.Assignments == nil {
		for _, v := range values {
			c.Assignments = append(c.Assignments, Assignment{Place: v.Place})
		}
	}
	if len(values) != len(c.Assignments) {
		p.fail(keyword, "INSERT names %d columns but has %d values", len(c.Assignments), len(values))
		return
	}
	for i, v := range values {
		c.Assignments[i].Value = v
	}
}
