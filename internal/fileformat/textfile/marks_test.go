package textfile

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestFindMarksAgreesWithPlainGo(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var got, want markPlaces
	for round := range 600 {
		text, rarity := make([]byte, min(round, 300)), 1+r.IntN(12)
		if round%50 == 0 {
			text = make([]byte, markBytes)
		}
		for i := range text {
			text[i] = byte(r.Uint32())
			if r.IntN(rarity) == 0 {
				text[i] = ";\"\r\n"[r.IntN(4)]
			}
		}
		if !slices.Equal(got[:findMarks(&got, text, ';')], want[:findMarksGo(&want, 0, text, 0, ';')]) {
			t.Fatalf("they differ on %q", text)
		}
	}
}

// checkMarks holds splitMarked to split on each record of a text, and counts those that it takes.
func checkMarks(t *testing.T, text []byte) (taken int) {
	in := &lineBuffer{rest: text, total: int64(len(text))}
	marked, plain := newSplitter(',', Options{}), newSplitter(',', Options{})
	for len(in.rest) > 0 {
		wantSize, wantLines, err := plain.split(in.rest, false)
		if size, lines := marked.splitMarked(in); size > 0 {
			taken++
			same := func(a, b field) bool {
				return bytes.Equal(a.value, b.value) && a.quoted == b.quoted && a.escaped == b.escaped
			}
			// Only split waits for the byte after a final LF.
			if size == len(in.rest) && text[len(text)-1] == '\n' {
				wantSize, wantLines, err = plain.split(in.rest, true)
			}
			if err != nil || size != wantSize || lines != wantLines || plain.bareQuote || !slices.EqualFunc(marked.fields, plain.fields, same) {
				t.Fatalf("%.200q gave %d bytes, %d lines and %v, not %d, %d, %v and %v", in.rest, size, lines, marked.fields, wantSize, wantLines, plain.fields, err)
			}
		}
		in.rest = in.rest[max(wantSize, 1):]
	}
	return taken
}

func TestMarksSplitAsBytesDo(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	usual := []string{"", "1", "some text", `""`, `"a,b"`, `"a ""b"""`, `""""`, "\"a\nb\r\nc\r\"", " x "}
	odd := []string{`5" disk`, `"a" `, `"a"b`, ` "a"`, `"`, strings.Repeat("x", markBytes/3)}
	const records = 3000
	for round := range 20 {
		var text []byte
		for range records {
			for column := range 1 + r.IntN(5) {
				cell := usual[r.IntN(len(usual))]
				if round > 0 && r.IntN(300) == 0 {
					cell = odd[r.IntN(len(odd))]
				}
				text = fmt.Append(text, ","[:min(column, 1)], cell)
			}
			text = append(text, []string{"\n", "\r\n", "\r"}[r.IntN(3)]...)
		}
		if taken := checkMarks(t, text); round == 0 && taken < records*95/100 {
			t.Errorf("only %d records were split by their marks", taken)
		}
	}
}

func FuzzMarks(f *testing.F) {
	f.Add([]byte("a,\"b\"\"\r\n\",c\r\n\"\",5\" disk\r\r\n"))
	f.Fuzz(func(t *testing.T, text []byte) { checkMarks(t, text) })
}
