// Package poison makes a misuse of memory fail a test.
//
// For speed, graft takes memory without clearing it and uses buffers again. Code that
// leaves a byte unwritten, or keeps a buffer past its time, then mostly finds zeros or
// plausible old values there, and passes its tests. Under the build tag poison, such
// memory holds Pattern instead. Without the tag, the calls compile to nothing.
package poison

import "unsafe"

// Pattern is the value of every poisoned byte. As an offset or a length it is negative,
// and as text it is not UTF-8.
const Pattern = 0xa5

// Fill marks s as holding nothing that may be read. T must not contain pointers.
func Fill[T any](s []T) {
	if Enabled && len(s) > 0 {
		bytes := unsafe.Slice((*byte)(unsafe.Pointer(&s[0])), len(s)*int(unsafe.Sizeof(s[0])))
		bytes[0] = Pattern
		for done := 1; done < len(bytes); {
			done += copy(bytes[done:], bytes[:done])
		}
	}
}

// Reuse returns s[:0], for a buffer whose content has expired. Under the tag it fills
// all of s and returns other memory, so that a stale slice of s shows Pattern and not
// the values that come next.
func Reuse[T any](s []T) []T {
	if Enabled && cap(s) > 0 {
		Fill(s[:cap(s)])
		s = make([]T, cap(s))
		Fill(s)
	}
	return s[:0]
}
