package column

import (
	"strings"
	"unsafe"

	"github.com/lakegraft/graft/internal/base/poison"
)

// Allocate returns n bytes of any content, aligned for every Arrow type. Growing
// a strings.Builder is the one way to get memory that Go does not clear first,
// and clearing costs about as much as filling does.
func Allocate(n int) []byte {
	if n == 0 { // Arrow takes any capacity to hold a whole value
		return []byte{}
	}
	var b strings.Builder
	b.Grow((n + 15) &^ 15)
	b.WriteByte(0)
	all := unsafe.Slice(unsafe.StringData(b.String()), b.Cap())
	poison.Fill(all)
	return all[:n]
}
