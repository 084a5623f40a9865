//go:build !linux

package store

import "io/fs"

func changeTime(fs.FileInfo) int64 { return 0 }

// AwaitTick waits only on Linux, where the clock of files is known to be coarse.
func (Stamp) AwaitTick() {}
