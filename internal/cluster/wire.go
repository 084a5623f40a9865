package cluster

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/work"
)

// Register makes known the types of one kind of job: its Description, tasks, results
// and detailed errors. Everything is sent as gob, since both ends are the same release.
func Register(values ...any) {
	for _, value := range values {
		gob.Register(value)
	}
}

// Encode serialises a message for another process.
func Encode(message any) ([]byte, error) {
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(message)
	return b.Bytes(), err
}

// Decode is the reverse of Encode.
func Decode(data []byte, into any) error {
	return fault.Wrap("cannot read a message from another graft process, which must be of the same release", gob.NewDecoder(bytes.NewReader(data)).Decode(into))
}

// Failure is an error that can be sent, and keeps its class.
type Failure struct {
	Message string
	Classes []int
	// Detail is the work.DetailedError behind it, if any, without its cause.
	Detail work.DetailedError
}

var classes = []error{fault.ErrInput, fault.ErrUnsupported, fault.ErrDamaged, fault.ErrConflict, fault.ErrUnknown, fault.ErrIncomplete, context.Canceled, fault.ErrGuess}

// FailureOf returns nil for no error.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	f := &Failure{Message: err.Error()}
	for i, class := range classes {
		if errors.Is(err, class) {
			f.Classes = append(f.Classes, i)
		}
	}
	if detailed, ok := errors.AsType[work.DetailedError](err); ok {
		f.Detail = detailed.WithCause(nil)
	}
	return f
}

// Err is the reverse of FailureOf.
func (f *Failure) Err() error {
	switch {
	case f == nil:
		return nil
	case f.Detail != nil:
		return f.Detail.WithCause(received{f})
	}
	return received{f}
}

type received struct{ *Failure }

func (r received) Error() string { return r.Message }

func (r received) Is(class error) bool {
	return slices.Contains(r.Classes, slices.Index(classes, class))
}
