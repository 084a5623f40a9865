package task

import "github.com/lakegraft/graft/internal/work"

// ReadError is the failure of a ReadTask.
type ReadError struct {
	Split int
	Err   error
}

func (e *ReadError) Error() string { return e.Err.Error() }
func (e *ReadError) Unwrap() error { return e.Err }

var _ work.DetailedError = (*ReadError)(nil)

// WithCause implements work.DetailedError.
func (e *ReadError) WithCause(cause error) work.DetailedError {
	return &ReadError{Split: e.Split, Err: cause}
}
