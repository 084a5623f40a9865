//go:build !purego

package fastlanes

import "golang.org/x/sys/cpu"

func unpack(dst, src []byte, steps []step) {
	if cpu.X86.HasAVX2 {
		unpackAVX2(&dst[0], &src[0], steps)
	} else {
		unpackGo(dst, src, steps)
	}
}
