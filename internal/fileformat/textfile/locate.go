package textfile

import (
	"fmt"
	"sort"
	"sync"
)

// maxJumps bounds a lineIndex. Where every row takes several lines, a whole index
// would grow with the file.
const maxJumps = 128

// lineIndex knows the lines of the first rows of a file.
type lineIndex struct {
	mu    sync.Mutex
	jumps []jump
}

// jump notes a row that does not lie on the line after the previous row's.
type jump struct{ row, line int64 }

func (x *lineIndex) add(row, line int64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if n := len(x.jumps); n == 0 || (n < maxJumps && x.jumps[n-1].row < row) {
		x.jumps = append(x.jumps, jump{row, line})
	}
}

// lineOf returns 0 for a row that the index does not reach.
func (x *lineIndex) lineOf(row int64) int64 {
	x.mu.Lock()
	defer x.mu.Unlock()
	after := sort.Search(len(x.jumps), func(i int) bool { return x.jumps[i].row > row })
	if after == 0 || after == maxJumps {
		return 0
	}
	last := x.jumps[after-1]
	return last.line + row - last.row
}

func (f *file) Locate(_ int, row int64) string {
	line := f.lines.lineOf(row)
	if line == 0 {
		line = f.findLine(row)
	}
	switch {
	case line == 0:
		return fmt.Sprintf("%s row %d", f.Name, row+1)
	case f.isArray:
		return fmt.Sprintf("%s line %d (row %d of the array)", f.Name, line, row+1)
	}
	return fmt.Sprintf("%s line %d", f.Name, line)
}

// findLine reads the file again up to a row. It returns 0 if that fails, since its
// caller is already reporting an error.
func (f *file) findLine(row int64) (line int64) {
	p, err := f.newPass(f.opened)
	if err != nil {
		return 0
	}
	defer p.close()
	next, err := f.layout.rows(p)
	if err != nil {
		return 0
	}
	for range row + 1 {
		line, _ = next()
		if line == 0 {
			break
		}
	}
	return line
}
