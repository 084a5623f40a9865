package textfile

import (
	"io"

	"github.com/lakegraft/graft/internal/base/fault"
)

// readAhead reads on a goroutine of its own, a few buffers ahead. Compressed text cannot be
// cut, but this way one core decompresses it while another parses it.
type readAhead struct {
	full chan []byte
	free chan []byte
	quit chan struct{}
	err  error // set before full is closed

	current, rest []byte
}

func newReadAhead(source io.Reader) *readAhead {
	const count = 4
	r := &readAhead{full: make(chan []byte, count), free: make(chan []byte, count), quit: make(chan struct{})}
	for range count {
		r.free <- make([]byte, readSize)
	}
	go r.fill(source)
	return r
}

func (r *readAhead) fill(source io.Reader) {
	defer close(r.full)
	defer fault.Recover(&r.err)
	for r.err == nil {
		select {
		case <-r.quit:
			return
		case buffer := <-r.free:
			// Not io.ReadFull, which would hide whether the source itself was cut short.
			size := 0
			for size < len(buffer) && r.err == nil {
				var n int
				n, r.err = source.Read(buffer[size:])
				size += n
			}
			r.full <- buffer[:size]
		}
	}
}

func (r *readAhead) Read(p []byte) (int, error) {
	if len(r.rest) == 0 {
		if r.current != nil {
			r.free <- r.current[:readSize]
		}
		r.current = <-r.full
		if r.current == nil {
			return 0, r.err
		}
		r.rest = r.current
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// stop waits for the goroutine to end.
func (r *readAhead) stop() {
	close(r.quit)
	for range r.full { //nolint:revive // draining is all there is to do
	}
}
