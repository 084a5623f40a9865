//go:build !amd64 || purego

package textfile

func findMarks(places *markPlaces, text []byte, delimiter byte) int {
	return findMarksGo(places, 0, text, 0, delimiter)
}
