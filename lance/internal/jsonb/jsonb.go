// Package jsonb converts between JSON text and the binary form in which Lance
// stores JSON columns.
//
// All integers are big-endian. A document is a container:
//
//	header    u32: kind in the top three bits, then the number of members
//	entries   u32 each: type in bits 28-30, then the size of the payload
//	payloads  in the order of the entries
//
// An array has an entry for each element. An object has entries for all its
// keys, in byte order, and then for their values. A document that is neither
// is wrapped in a scalar container with one entry. A string's payload is its
// UTF-8, a nested container's is that container, and a number's is a tag byte
// followed by the value.
//
// Text made by AppendText encodes back to the same values. It differs from what
// Lance prints only where Lance loses a value: an infinity is 1e999 and NaN is
// NaN, not null. Likewise a number that a float64 cannot reproduce is stored as
// a decimal where Lance would round it.
package jsonb

// MaxDepth is the deepest nesting that is converted.
const MaxDepth = 512

const (
	headerArray  = 0x80000000
	headerObject = 0x40000000
	headerScalar = 0x20000000
	headerCount  = 1<<29 - 1

	entryNull      = 0x00000000
	entryString    = 0x10000000
	entryNumber    = 0x20000000
	entryFalse     = 0x30000000
	entryTrue      = 0x40000000
	entryContainer = 0x50000000
	entrySize      = 1<<28 - 1
)
