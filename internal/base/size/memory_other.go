//go:build !linux

package size

func availableMemory() int64 { return assumedMemory }
