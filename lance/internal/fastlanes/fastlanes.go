package fastlanes

import (
	"math/bits"
	"sync/atomic"
	"unsafe"
)

// BlockLen is the number of values in a block.
const BlockLen = 1024

const rowBytes = 128

type row = [rowBytes / 8]uint64

var order = [8]uint{0, 4, 2, 6, 1, 5, 3, 7}

// PackedSize returns the size in bytes of a block packed to width bits.
func PackedSize(width int) int { return width * rowBytes }

// PackBytes writes the low width bits of a block of little-endian values, whose size
// is 8, 16, 32 or 64 bits. It panics if a slice is too short or width exceeds size.
func PackBytes(dst, src []byte, size, width int) {
	t, w, lanes := shape(size, width)
	if w == 0 {
		return
	}
	for r := range t {
		in := rowAt(src, rowStart(r, t))
		at, shift := locate(r*w, t)
		low := min(w, t-shift)
		out, mask := rowAt(dst, at), ones(low)*lanes
		if shift == 0 {
			shiftDown(out, in, 0, mask)
		} else {
			mergeUp(out, in, shift, mask)
		}
		if low < w {
			shiftDown(rowAt(dst, at+rowBytes), in, low, ones(w-low)*lanes)
		}
	}
}

// UnpackBytes is the reverse of PackBytes. Neither slice need be aligned.
func UnpackBytes(dst, src []byte, size, width int) {
	t, w, _ := shape(size, width)
	_ = dst[t*rowBytes-1] // the assembly checks no bounds
	if w == 0 {
		clear(dst[:t*rowBytes])
		return
	}
	_ = src[w*rowBytes-1]
	unpack(dst, src, stepsFor(size, width))
}

// step makes one row of values from at most two packed rows. It is an array because
// the assembly reads it:
//
//	0  the offset of the row in dst
//	1  the offset of the packed row with the values' low bits
//	2  how far to shift that row down
//	3  the mask to apply after that shift
//	4  the offset of the packed row with the remaining bits
//	5  how far to shift that row up
//	6  the mask to apply before that shift, or 0 if no bits remain
type step = [7]uint64

var knownSteps [4][65]atomic.Pointer[[]step]

func stepsFor(size, width int) []step {
	known := &knownSteps[bits.TrailingZeros(uint(size/8))][width]
	if steps := known.Load(); steps != nil {
		return *steps
	}
	t, w, lanes := shape(size, width)
	steps := make([]step, t)
	for r := range t {
		at, shift := locate(r*w, t)
		low, next := min(w, t-shift), min(at+rowBytes, (w-1)*rowBytes)
		steps[r] = step{uint64(rowStart(r, t)), uint64(at), uint64(shift), ones(low) * lanes, uint64(next), uint64(low), ones(w-low) * lanes}
	}
	known.Store(&steps)
	return steps
}

func unpackGo(dst, src []byte, steps []step) {
	for i := range steps {
		s := &steps[i]
		out := rowAt(dst, uint(s[0]))
		shiftDown(out, rowAt(src, uint(s[1])), uint(s[2]), s[3])
		if s[6] != 0 {
			mergeUp(out, rowAt(src, uint(s[4])), uint(s[5]), s[6])
		}
	}
}

// shape checks the sizes and returns them with a word whose lanes all hold 1.
func shape(size, width int) (t, w uint, lanes uint64) {
	if size != 8 && size != 16 && size != 32 && size != 64 || width < 0 || width > size {
		panic("fastlanes: impossible bit width")
	}
	return uint(size), uint(width), ^uint64(0) / ones(uint(size))
}

// locate returns the packed row (as a byte offset) and the shift of a lane's nth bit.
func locate(n, size uint) (at, shift uint) {
	return n >> bits.TrailingZeros(size) * rowBytes, n & (size - 1)
}

func ones(n uint) uint64 { return 1<<n - 1 }

func rowStart(r, size uint) uint { return (16*order[r/8] + 128*(r%8)) * size / 8 }

func rowAt(b []byte, at uint) *row {
	return (*row)(unsafe.Pointer((*[rowBytes]byte)(b[at:])))
}

// The two kernels are unrolled because the compiler does not unroll loops.

func shiftDown(out, in *row, shift uint, mask uint64) {
	shift &= 63
	out[0] = in[0] >> shift & mask
	out[1] = in[1] >> shift & mask
	out[2] = in[2] >> shift & mask
	out[3] = in[3] >> shift & mask
	out[4] = in[4] >> shift & mask
	out[5] = in[5] >> shift & mask
	out[6] = in[6] >> shift & mask
	out[7] = in[7] >> shift & mask
	out[8] = in[8] >> shift & mask
	out[9] = in[9] >> shift & mask
	out[10] = in[10] >> shift & mask
	out[11] = in[11] >> shift & mask
	out[12] = in[12] >> shift & mask
	out[13] = in[13] >> shift & mask
	out[14] = in[14] >> shift & mask
	out[15] = in[15] >> shift & mask
}

func mergeUp(out, in *row, shift uint, mask uint64) {
	shift &= 63
	out[0] |= in[0] & mask << shift
	out[1] |= in[1] & mask << shift
	out[2] |= in[2] & mask << shift
	out[3] |= in[3] & mask << shift
	out[4] |= in[4] & mask << shift
	out[5] |= in[5] & mask << shift
	out[6] |= in[6] & mask << shift
	out[7] |= in[7] & mask << shift
	out[8] |= in[8] & mask << shift
	out[9] |= in[9] & mask << shift
	out[10] |= in[10] & mask << shift
	out[11] |= in[11] & mask << shift
	out[12] |= in[12] & mask << shift
	out[13] |= in[13] & mask << shift
	out[14] |= in[14] & mask << shift
	out[15] |= in[15] & mask << shift
}
