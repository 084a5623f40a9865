//go:build !amd64 || purego

package fastlanes

func unpack(dst, src []byte, steps []step) { unpackGo(dst, src, steps) }
