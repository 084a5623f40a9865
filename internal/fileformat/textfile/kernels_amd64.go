//go:build !purego

package textfile

import "golang.org/x/sys/cpu"

var hasAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasPOPCNT

// findMarks lists the places of the marks in up to markBytes of text, and counts them.
func findMarks(places *markPlaces, text []byte, delimiter byte) int {
	count, whole := 0, 0
	if hasAVX2 && len(text) >= 64 {
		whole = len(text) &^ 63
		count = findMarksAVX2(&places[0], text[:whole], 0x0101010101010101*uint64(delimiter))
	}
	return findMarksGo(places, count, text, whole, delimiter)
}
