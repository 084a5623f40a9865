package sql

// Item is one entry of a select list.
type Item struct {
	// Value is nil for a lone *.
	Value *Node
	// Star marks * and struct.*, which have no Name.
	Star bool
	Name string
}

// ParseSelect parses what stands between SELECT and FROM.
func ParseSelect(text string) ([]Item, error) { return parse(text, (*parser).items) }

func (p *parser) items() (items []Item) {
	p.commas(func() { items = append(items, p.item()) })
	return items
}

func (p *parser) item() (item Item) {
	if p.accept("*") {
		return Item{Star: true}
	}
	first, end := p.peek(), 1
	for p.ahead(end).is(".") && !p.ahead(end+1).is("*") {
		end += 2
	}
	item.Star = first.isName() && p.ahead(end).is(".")
	if item.Star {
		path := []string{p.advance().text}
		for p.err == nil && !p.accept(".", "*") {
			p.expect(".")
			path = append(path, p.nameAfterDot())
		}
		item.Value = p.node(Name, first, "")
		item.Value.Path = path
		return item
	}
	item.Value = p.expression()
	if p.accept("AS") {
		item.Name = p.name("a name for the column")
	} else {
		item.Name = ownName(item.Value)
	}
	if item.Name == "" {
		p.fail(first, "this expression needs a name; put AS and one after it")
	}
	return item
}

// ownName is the name of a column or child, which a cast keeps.
func ownName(n *Node) string {
	switch n.Op {
	case Name:
		return n.Path[len(n.Path)-1]
	case Child:
		return n.Text
	case Cast:
		return ownName(n.Args[0])
	}
	return ""
}

// subquery reads the rest of (SELECT items FROM source WHERE condition) alias.
func (p *parser) subquery(s *Statement, what string) {
	first := p.peek()
	p.items()
	s.Select = p.text[first.start:p.since(first.start, first).End]
	p.expect("FROM")
	s.Source = p.location(what)
	if p.accept("WHERE") {
		first = p.peek()
		p.expression()
		s.Where = p.text[first.start:p.since(first.start, first).End]
	}
	if !p.accept(")") {
		p.expected(") after SELECT, FROM and WHERE, which are all that a source can have")
	}
	s.Source.Alias = p.alias()
}
