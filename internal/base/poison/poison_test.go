package poison

import (
	"slices"
	"testing"
)

func TestOnlyTheTagPoisons(t *testing.T) {
	const word = Pattern<<8 | Pattern
	filled, stale := []uint16{1, 2, 3, 4}, []uint16{1, 2, 3}
	Fill(filled[:3])
	next := append(Reuse(stale[:2]), 7)[:3]
	want := [][]uint16{{1, 2, 3, 4}, {7, 2, 3}, {7, 2, 3}}
	if Enabled {
		want = [][]uint16{{word, word, word, 4}, {word, word, word}, {7, word, word}}
	}
	if got := [][]uint16{filled, stale, next}; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %x, want %x", got, want)
	}
}
