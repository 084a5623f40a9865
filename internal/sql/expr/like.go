package expr

import (
	"bytes"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql"
)

func like(n *sql.Node, args []Expr) (Expr, error) {
	if err := checkArguments(n, "s", args); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(args, isUntyped) {
		return nullFrom(boolean, args...), nil
	}
	folded := n.Text == "ilike"
	if len(args) == 2 {
		args = append(args, textConstant(""))
	}
	return fallible(n.Place, boolean, func(c *call) (arrow.Array, error) {
		values, sources, escapes, bits := c.text(0), c.text(1), c.text(2), column.Bitmap(c.n, false)
		varies := c.in[1].mask|c.in[2].mask != 0
		var p pattern
		var lowered []byte
		for i := range c.n {
			if !c.live(i) {
				continue
			}
			if varies || p.pieces == nil {
				if problem := p.compile(sources(i), escapes(i), folded); problem != "" {
					return c.fail(i, problem, "correct the pattern")
				}
			}
			s := values(i)
			if folded {
				lowered = appendMapped(lowered[:0], s, unicode.ToLower)
				s = lowered
			}
			mark(bits, i, p.matches(s))
		}
		return c.result(bits)
	}, args...), nil
}

// In a compiled pattern the wildcards are bytes that UTF-8 never has.
const (
	anyRun       = 0xfe
	anyCharacter = 0xff
)

// pattern is the pieces between the % signs of a LIKE. The first and the last
// are anchored, and the leftmost match of each other one is always the best, so
// nothing is ever tried twice.
type pattern struct {
	text   []byte
	pieces [][]byte
	// finders has an entry for each piece, made when one with a _ is first sought.
	finders []*finder
}

// compile returns what is wrong with the pattern, if anything.
func (p *pattern) compile(source, escape []byte, folded bool) (problem string) {
	if utf8.RuneCount(escape) > 1 {
		return "has an ESCAPE of more than one character"
	}
	p.text, p.pieces, p.finders = p.text[:0], p.pieces[:0], p.finders[:0]
	for len(source) > 0 {
		escaped := false
		if len(escape) > 0 {
			source, escaped = bytes.CutPrefix(source, escape)
			if len(source) == 0 {
				return "has a pattern that ends in its ESCAPE character"
			}
		}
		r, size := utf8.DecodeRune(source)
		source = source[size:]
		switch {
		case r == '%' && !escaped:
			p.text = append(p.text, anyRun)
		case r == '_' && !escaped:
			p.text = append(p.text, anyCharacter)
		case folded:
			p.text = utf8.AppendRune(p.text, unicode.ToLower(r))
		default:
			p.text = utf8.AppendRune(p.text, r)
		}
	}
	for piece := range bytes.SplitSeq(p.text, []byte{anyRun}) {
		if last := len(p.pieces) - 1; last > 0 && len(p.pieces[last]) == 0 {
			p.pieces[last] = piece // %% is %
			continue
		}
		p.pieces, p.finders = append(p.pieces, piece), append(p.finders, nil)
	}
	return ""
}

func (p *pattern) matches(s []byte) bool {
	last := len(p.pieces) - 1
	s, ok := cutFront(s, p.pieces[0])
	if last == 0 || !ok {
		return ok && len(s) == 0
	}
	s, ok = cutBack(s, p.pieces[last])
	for k := 1; k < last && ok; k++ {
		switch piece := p.pieces[k]; {
		case len(piece) > len(s):
			return false
		case bytes.IndexByte(piece, anyCharacter) < 0:
			_, s, ok = bytes.Cut(s, piece)
		default:
			if p.finders[k] == nil {
				p.finders[k] = newFinder(piece)
			}
			s, ok = p.finders[k].cut(s)
		}
	}
	return ok
}

func cutFront(s, piece []byte) (rest []byte, ok bool) {
	for _, b := range piece {
		switch {
		case len(s) == 0:
			return nil, false
		case b == anyCharacter:
			s = skip(s, 1)
		case b == s[0]:
			s = s[1:]
		default:
			return nil, false
		}
	}
	return s, true
}

func cutBack(s, piece []byte) (rest []byte, ok bool) {
	for _, b := range slices.Backward(piece) {
		size := 1
		if b == anyCharacter {
			_, size = utf8.DecodeLastRune(s)
		}
		if len(s) == 0 || b != anyCharacter && b != s[len(s)-1] {
			return nil, false
		}
		s = s[:len(s)-size]
	}
	return s, true
}

// finder seeks a piece that has a _ in one pass (shift-and). Bit k of the state
// says that the text so far ends in the first k+1 bytes of the piece. A _ is
// entered on a character's first byte and stays set through its other bytes.
type finder struct {
	length int
	// accepts holds, for each byte in turn, the places where the piece has it.
	accepts, state []uint64
}

func newFinder(piece []byte) *finder {
	words := (len(piece) + 63) / 64
	f := &finder{length: len(piece), accepts: make([]uint64, 256*words), state: make([]uint64, words)}
	for k, b := range piece {
		f.accepts[int(b)*words+k/64] |= 1 << (k % 64)
	}
	return f
}

// cut returns what follows the first match.
func (f *finder) cut(s []byte) (rest []byte, ok bool) {
	words := len(f.state)
	wild := f.accepts[anyCharacter*words:]
	clear(f.state)
	for i, b := range s {
		carry, accepts := uint64(1), f.accepts[int(b)*words:]
		for w, old := range f.state {
			moved := old<<1 | carry
			carry = old >> 63
			if utf8.RuneStart(b) {
				f.state[w] = moved & (accepts[w] | wild[w])
			} else {
				f.state[w] = moved&accepts[w] | old&wild[w]
			}
		}
		if f.state[words-1]>>((f.length-1)%64)&1 == 1 && (i+1 == len(s) || utf8.RuneStart(s[i+1])) {
			return s[i+1:], true
		}
	}
	return nil, false
}
