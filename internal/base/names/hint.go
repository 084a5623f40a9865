package names

import "fmt"

// Hint names the entry of list that name may be a misspelling of, as the tail of an
// error message. It is empty if none is near: within one edit for every three letters,
// or longer or shorter by one letter.
func Hint(list []string, name string) string {
	const longest = 256 // bounds the quadratic comparison
	clip := func(s string) []rune {
		letters := []rune(fold(s))
		return letters[:min(len(letters), longest)]
	}
	want := clip(name)
	hint, least := "", longest
	for _, candidate := range list {
		have := clip(candidate)
		edits := distance(want, have)
		allowed := max(len(want), len(have)) / 3
		if len(want)+len(have) == 3 && min(len(want), len(have)) > 0 { // such as "v2" and "v"
			allowed = 1
		}
		if edits < least && edits <= allowed {
			hint, least = fmt.Sprintf("; the nearest is %q", candidate), edits
		}
	}
	return hint
}

// distance counts the edits from a to b. One adds, drops or changes a letter, or swaps
// two neighbours.
func distance(a, b []rune) int {
	// These are three rows of the usual table, for the first i-2, i-1 and i letters of a.
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := old[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(change, old[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
