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
