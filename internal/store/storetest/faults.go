package storetest

import (
	"errors"
	"os"
	"sync"
)

// ErrInjected is the error of a call that Faults has made fail.
var ErrInjected = errors.New("injected fault")

// FaultKind is what happens at the chosen storage call.
type FaultKind string

// The kinds of fault. A power cut also fails every later call, and loses what was not synced.
const (
	FailsBefore FaultKind = "fails before its effect"
	FailsAfter  FaultKind = "fails after its effect"
	CutBefore   FaultKind = "power cut before its effect"
	CutAfter    FaultKind = "power cut after its effect"
	PanicsAfter FaultKind = "panics after its effect"
)

// Faults injects one fault, at the call with the number At, counted from 1.
type Faults struct {
	Kind FaultKind
	At   int

	mu       sync.Mutex
	calls    int
	unsynced sync.Map // by path
}

// Reached says whether the fault has happened.
func (f *Faults) Reached() bool { return f.calls >= f.At }

func (f *Faults) isCut() bool { return f.Kind == CutBefore || f.Kind == CutAfter }

// Intercept is an Interceptor.
func (f *Faults) Intercept(call Call, effect func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.calls < f.At && f.Kind != FailsBefore && f.Kind != PanicsAfter && !call.Writes() {
		return effect() // a read has no effect, so such a fault is one of those at a write
	}
	f.calls++
	fails := f.calls == f.At || f.calls > f.At && f.isCut()
	if fails && (f.calls > f.At || f.Kind == FailsBefore || f.Kind == CutBefore) {
		return ErrInjected
	}
	switch call.Method {
	case "Create", "Replace":
		f.unsynced.Store(call.Name, true)
	case "Close":
		f.unsynced.Delete(call.Name)
	}
	err := effect()
	if !fails {
		return err
	}
	if f.Kind == PanicsAfter {
		panic(ErrInjected)
	}
	return ErrInjected
}

// Restart empties the files that a power cut caught unsynced.
func (f *Faults) Restart() {
	for path := range f.unsynced.Range {
		if f.isCut() && f.Reached() {
			_ = os.Truncate(path.(string), 0)
		}
	}
}
