// Package fault classifies errors. Every error that a user can act on wraps one
// of the sentinels below, which the root package re-exports and the command
// turns into exit codes. The class never shows in the message.
package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
)

// The classes of error.
var (
	ErrInput       = errors.New("bad usage or input")
	ErrUnsupported = errors.New("unsupported feature")
	ErrDamaged     = errors.New("damaged table")
	ErrConflict    = errors.New("conflict with another writer")
	ErrUnknown     = errors.New("commit outcome unknown")
	ErrIncomplete  = errors.New("committed, but a later step failed")
)

// ErrGuess says that a source was opened on a guess that has proved wrong. It reaches no
// user, because feed.Use then starts again without the guess.
var ErrGuess = errors.New("the source is not as its first rows suggested")

type classified struct {
	class error
	cause error
}

func (e *classified) Error() string   { return e.cause.Error() }
func (e *classified) Unwrap() []error { return []error{e.class, e.cause} }

func classify(class error, format string, args []any) error {
	return &classified{class: class, cause: fmt.Errorf(Spell(format), args...)}
}

// Input reports a mistake in what the user asked for or supplied.
func Input(format string, args ...any) error { return classify(ErrInput, format, args) }

// Unsupported refuses, by name, a feature that graft does not implement.
func Unsupported(format string, args ...any) error { return classify(ErrUnsupported, format, args) }

// Damaged reports table files that break their format.
func Damaged(format string, args ...any) error { return classify(ErrDamaged, format, args) }

// Conflict reports that another writer won and nothing was committed.
func Conflict(format string, args ...any) error { return classify(ErrConflict, format, args) }

// Unknown reports a commit that may or may not have taken effect.
func Unknown(format string, args ...any) error { return classify(ErrUnknown, format, args) }

// Incomplete reports the failure of a step that follows a commit.
func Incomplete(format string, args ...any) error { return classify(ErrIncomplete, format, args) }

// Bug is a panic turned into an error.
type Bug struct {
	Value any
	Stack []byte
}

func (b *Bug) Error() string { return fmt.Sprintf("internal error, please report it: %v", b.Value) }

// Recover, when deferred, stores a panic in *err as a *Bug. Every goroutine and
// every public entry point defers it.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = Panicked(value)
	}
}

// Panicked returns the error for a value that was just recovered.
func Panicked(value any) error { return &Bug{Value: value, Stack: debug.Stack()} }

// Wrap puts the name of what failed before an error, which keeps its class.
func Wrap(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

// Absent reports that there is no such table or catalog. The error is also fs.ErrNotExist.
func Absent(format string, args ...any) error {
	return &classified{class: fs.ErrNotExist, cause: Input(format, args...)}
}
