package main

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// progress draws a status line on a terminal, or leaves the status for Python to draw.
func (t *terminal) progress(stage string, done, total int) {
	const interval, width = 100 * time.Millisecond, 20
	// A stage may be long, so Python hears of its start however soon that comes.
	if t.statusPath != "" && (stage != t.stage || time.Since(t.lastDraw) >= interval) {
		t.leaveStatus(fmt.Sprintf("%d %d %s\n", done, total, stage))
		t.stage, t.lastDraw = stage, time.Now()
	}
	if !t.interactive || time.Since(t.lastDraw) < interval {
		return
	}
	filled := width * done / max(total, 1)
	fmt.Fprintf(t.stderr, "\r\x1b[K[%s%s] %s", strings.Repeat("=", filled), strings.Repeat(" ", width-filled), printable(stage))
	if total > 0 { // a wait has nothing to count
		fmt.Fprintf(t.stderr, " %d/%d", done, total)
	}
	t.drawn, t.lastDraw = true, time.Now()
}

// leaveStatus writes over the first line of the status file. Progress is not worth an error.
func (t *terminal) leaveStatus(line string) {
	file, err := os.OpenFile(t.statusPath, os.O_WRONLY, 0)
	if err == nil {
		_, _ = file.WriteAt([]byte(line), 0)
		_ = file.Close()
	}
}

func (t *terminal) clearProgress() {
	if t.drawn {
		fmt.Fprint(t.stderr, "\r\x1b[K")
		t.drawn = false
	}
}
