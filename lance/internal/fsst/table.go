package fsst

import (
	"encoding/binary"

	"github.com/lakegraft/graft/internal/base/fault"
)

// TableSize is the size of a stored table.
const TableSize = 8 + 256*8 + 256

const (
	magic        = "TSSF"
	escape       = 255
	maxSymbols   = 255
	maxSymbolLen = 8

	// notSymbol is the length of the escape and of unused codes. It lies above
	// the bits of an output position, so one test finds it in a sum of lengths.
	notSymbol = 1 << 32
)

// Offset is a type of value offsets.
type Offset interface {
	~int32 | ~uint32 | ~int64 | ~uint64 | ~int
}

// Table decodes the values of one page.
type Table struct {
	symbols [256]uint64
	lengths [256]uint64
	count   int
	plain   bool
	// short has the symbols too, if each is one byte, or two of which the second
	// is not zero. So it is with hashes and random ids.
	short *[256]uint16
}

// ParseTable reads a stored table.
func ParseTable(stored []byte) (*Table, error) {
	if len(stored) != TableSize || string(stored[4:8]) != magic {
		return nil, fault.Damaged("malformed FSST symbol table")
	}
	t := &Table{count: int(stored[0]), plain: stored[3]&1 == 0}
	if t.plain {
		return t, nil
	}
	for code := range t.lengths {
		t.lengths[code] = notSymbol
	}
	short := new([256]uint16)
	t.short = short
	for code, length := range stored[8+8*t.count:][:t.count] {
		if length == 0 || length > maxSymbolLen {
			return nil, fault.Damaged("FSST symbol of %d bytes", length)
		}
		t.symbols[code] = binary.LittleEndian.Uint64(stored[8+8*code:])
		t.lengths[code] = uint64(length)
		short[code] = uint16(t.symbols[code] & (1<<(8*length) - 1))
		if length > 2 || length == 2 && short[code] < 256 {
			t.short = nil
		}
	}
	return t, nil
}

// symbol is up to eight bytes, the first in the low bits and the rest zero.
type symbol struct {
	bytes  uint64
	length uint8
}

func storeTable(symbols []symbol) []byte {
	stored := make([]byte, TableSize)
	stored[0], stored[3] = byte(len(symbols)), 1
	copy(stored[4:], magic)
	for code, s := range symbols {
		binary.LittleEndian.PutUint64(stored[8+8*code:], s.bytes)
		stored[8+8*len(symbols)+code] = s.length
	}
	return stored
}
