//go:build !purego

package fsst

import (
	"encoding/binary"
	"sync"

	"golang.org/x/sys/cpu"
)

var (
	hasAVX512 = cpu.X86.HasAVX512F && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL && cpu.X86.HasPOPCNT
	hasAVX2   = cpu.X86.HasAVX2 && cpu.X86.HasPOPCNT
)

// layouts has, for each choice of which of eight symbols have a second byte, the
// shuffle that closes the gaps and then the 16-bit position of each symbol.
var layouts = sync.OnceValue(func() *[256][32]byte {
	var all [256][32]byte
	for long := range all {
		at := 0
		for i := range 8 {
			binary.LittleEndian.PutUint16(all[long][16+2*i:], uint16(at))
			for b := range 1 + long>>i&1 {
				all[long][at], at = byte(2*i+b), at+1
			}
		}
	}
	return &all
})

func (t *Table) expandMany(out, src []byte, starts *[blockCodes + 2]uint16, i int, pos uint64) (int, uint64) {
	if n := (len(src) - i) &^ 31; hasAVX512 && t.short != nil && n > 0 {
		used, end := expandAVX512(&out[0], src[i:i+n], &starts[i], pos, t.short, t.count, layouts())
		i, pos = i+used, end
	}
	if n := (len(src) - i) &^ 15; hasAVX2 && t.short != nil && n > 0 {
		used, end := expandAVX2(&out[0], src[i:i+n], &starts[i], pos, t.short, t.count, layouts())
		i, pos = i+used, end
	}
	return t.expandGroups(out, src, starts, i, pos)
}

// pairMany encodes leading pairs of src, and returns how many. starts gets the position in out
// of each, and of their end. out needs a byte for each of src, and sixteen more.
func (e *Encoder) pairMany(out, src []byte, starts *[blockCodes + 2]uint16) (used int) {
	var end uint64
	if n := min(len(src)/2, blockCodes) &^ 15; hasAVX2 && n > 0 {
		used, end = pairsAVX2(&out[:2*n+16][0], &src[0], n, &starts[0], 0, &e.pairs, layouts())
	}
	starts[used] = uint16(end)
	return used
}
