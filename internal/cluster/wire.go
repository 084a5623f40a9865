package cluster

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"slices"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/sql"
)

// Everything is sent as gob, since both ends are the same release of graft.

var registerTasks = sync.OnceFunc(func() {
	for _, kind := range task.TaskKinds() {
		gob.Register(kind)
	}
})

// Encode serialises an Order, an Answer or any other message of this package.
func Encode(message any) ([]byte, error) {
	registerTasks()
	var b bytes.Buffer
	err := gob.NewEncoder(&b).Encode(message)
	return b.Bytes(), err
}

// Decode is the reverse of Encode.
func Decode(data []byte, into any) error {
	registerTasks()
	return fault.Wrap("cannot read a message from another graft process, which must be of the same release", gob.NewDecoder(bytes.NewReader(data)).Decode(into))
}

// portableRequest is a request in which each place holds, instead of the text
// that it points into, that text's number. Gob would repeat it for every node.
type portableRequest struct {
	Request plan.Request
	Texts   []string
	Numbers []int // of each place's text, in the order of mapPlaces
}

func pack(r *plan.Request) (p portableRequest) {
	p.Request = mapPlaces(*r, func(place *sql.Place) {
		n := slices.Index(p.Texts, place.Text)
		if n < 0 {
			n, p.Texts = len(p.Texts), append(p.Texts, place.Text)
		}
		place.Text, p.Numbers = "", append(p.Numbers, n)
	})
	return p
}

// Unpack returns the request as it was.
func (p portableRequest) Unpack() *plan.Request {
	next := 0
	return new(mapPlaces(p.Request, func(place *sql.Place) { place.Text, next = p.Texts[p.Numbers[next]], next+1 }))
}

// mapPlaces returns a deep copy of r in which change has seen every place.
func mapPlaces(r plan.Request, change func(*sql.Place)) plan.Request {
	var node func(*sql.Node) *sql.Node
	node = func(n *sql.Node) *sql.Node {
		if n == nil {
			return nil
		}
		n = new(*n)
		change(&n.Place)
		n.Args = slices.Clone(n.Args)
		for i, arg := range n.Args {
			n.Args[i] = node(arg)
		}
		return n
	}
	r.On, r.Clauses = node(r.On), slices.Clone(r.Clauses)
	for i := range r.Clauses {
		c := &r.Clauses[i]
		change(&c.Place)
		c.Condition, c.Assignments = node(c.Condition), slices.Clone(c.Assignments)
		for k := range c.Assignments {
			change(&c.Assignments[k].Place)
			c.Assignments[k].Value = node(c.Assignments[k].Value)
		}
	}
	return r
}

// Failure is an error that can be sent, and keeps its class.
type Failure struct {
	Message string
	Classes []int
	// Source and Clash stand for the engine's errors of those names.
	Source      *task.SourceError
	Cardinality *task.CardinalityError
}

var classes = []error{fault.ErrInput, fault.ErrUnsupported, fault.ErrDamaged, fault.ErrConflict, fault.ErrUnknown, fault.ErrIncomplete, context.Canceled}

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
	if source, ok := errors.AsType[*task.SourceError](err); ok {
		f.Source = &task.SourceError{Position: source.Position, Dropped: source.Dropped}
	}
	f.Cardinality, _ = errors.AsType[*task.CardinalityError](err)
	return f
}

// Err is the reverse of FailureOf.
func (f *Failure) Err() error {
	switch {
	case f == nil:
		return nil
	case f.Cardinality != nil:
		return f.Cardinality
	case f.Source != nil:
		return &task.SourceError{Position: f.Source.Position, Dropped: f.Source.Dropped, Err: received{f}}
	}
	return received{f}
}

type received struct{ *Failure }

func (r received) Error() string { return r.Message }

func (r received) Is(class error) bool {
	return slices.Contains(r.Classes, slices.Index(classes, class))
}

// Answer is the last word of a coordinator that was sent an Order.
type Answer struct {
	Report  Report
	Failure *Failure
}

// Event is a line that such a coordinator prints: its progress, or its Answer.
type Event struct {
	Submission string `json:"order"`
	Stage      string `json:"stage,omitempty"`
	Done       int    `json:"finished,omitempty"`
	Total      int    `json:"total,omitempty"`
	Answer     []byte `json:"answer,omitempty"`
}
