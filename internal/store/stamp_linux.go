package store

import (
	"io/fs"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func changeTime(info fs.FileInfo) int64 {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return 0
	}
	return stat.Ctim.Nano()
}

// AwaitTick returns once any further write must give the file another Stamp. Linux
// takes a file's times from a clock that ticks only every few milliseconds, so this
// waits if the file was written during the current tick.
func (s Stamp) AwaitTick() {
	const longestWait = 20 * time.Millisecond // a time further ahead is from another machine's clock
	for {
		var now unix.Timespec
		err := unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
		ahead := time.Duration(s.Changed - now.Nano())
		if err != nil || ahead < 0 || ahead > longestWait {
			return
		}
		time.Sleep(200 * time.Microsecond)
	}
}
