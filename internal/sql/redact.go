package sql

import "strings"

// Redacted returns the stretch on one line, without its comments and with a ?
// for each string and number. A list of such values becomes a single ?.
func (p Place) Redacted() string {
	text := p.Text[p.Start:p.End]
	tokens, err := lex(text)
	if err != nil {
		return "?"
	}
	isValue := func(i int) bool { return tokens[i].kind == stringToken || tokens[i].kind == numberToken }
	var b strings.Builder
	for i := 0; tokens[i].kind != endToken; i++ {
		if i > 0 && tokens[i].start > tokens[i-1].end {
			b.WriteByte(' ')
		}
		if !isValue(i) {
			b.WriteString(text[tokens[i].start:tokens[i].end])
			continue
		}
		b.WriteByte('?')
		for tokens[i+1].is(",") && isValue(i+2) {
			i += 2
		}
	}
	return printable(b.String())
}
