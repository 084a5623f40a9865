package textfile

import (
	"github.com/lakegraft/graft/internal/arrays/text"
)

// formulaGuard takes off the apostrophe that graft's writer puts before a formula.
// That writer guards every formula, so a file that also has a bare one is from
// another, and its apostrophes may be text.
type formulaGuard struct {
	file          *file
	pass          *pass // may be nil
	guarded, bare observation
}

func (g *formulaGuard) remove(value []byte, line int64) ([]byte, error) {
	if g.file.options.RawText || !text.IsFormula(value) {
		return value, nil
	}
	first, unguarded, way := &g.bare, value, usual
	if value[0] == text.Guard {
		first, unguarded, way = &g.guarded, value[1:], unusual
	}
	if first.line == 0 {
		*first = observation{line: line, value: text.Quote(value)}
		if err := g.pass.note(topic{file: g.file, kind: formulas}, way); err != nil {
			return nil, err
		}
	}
	if g.guarded.line > 0 && g.bare.line > 0 {
		return nil, g.file.errorf(g.guarded.line, "the apostrophe of %s may guard a formula or be text, since %s on line %d has none; pass --raw-text to keep apostrophes",
			g.guarded.value, g.bare.value, g.bare.line)
	}
	return unguarded, nil
}
