package cluster

import (
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// Operation is a merge, a compaction or the like, as plain data. Register it and its result.
type Operation interface {
	// Coordinate carries it out. The result reaches the submitter even with an error.
	Coordinate(ctx context.Context, c *Coordinator) (result any, err error)
}

// Submission is an operation with all that a cluster needs to carry it out.
type Submission struct {
	// ID names the operation's folder.
	ID        string
	Table     Target
	Operation Operation
	// Resources have no Cluster. Their Progress is not sent along, but called.
	Resources table.Resources
	// Caller reads the messages of the coordinator and of the tasks.
	Caller fault.Caller

	// table is the submitter's own, and is not sent.
	table table.Table
}

// RemoveFolder is for the submitter of an operation whose coordinator has not lived to do that.
// That of a table which was yet to be made is left to a cleanup.
func (s *Submission) RemoveFolder(ctx context.Context) {
	if s.table != nil {
		Remove(ctx, s.table, s.ID)
	}
}

// Submitter has a coordinator carry out a submission, and returns the operation's result.
type Submitter func(ctx context.Context, submission *Submission) (result any, err error)

// NewHandle makes a cluster of a submitter.
func NewHandle(submit Submitter) work.Handle { return work.NewHandle(submit) }

// Submit runs an operation on r.Cluster. Result is the type that its Coordinate returns.
// An operation that makes its table is given none (see Coordinator.Adopt).
func Submit[Result any](ctx context.Context, t table.Table, operation Operation, r table.Resources) (result Result, err error) {
	if r.Memory < 0 || r.Workers < 0 {
		return result, fault.Input("the memory and the number of workers cannot be negative")
	}
	submit := work.SubmitterOf(r.Cluster).(Submitter)
	r.Cluster = nil
	submission := &Submission{ID: NewID(), Operation: operation, Resources: r, Caller: fault.CurrentCaller(), table: t}
	if t != nil {
		submission.Table, err = TargetOf(t)
		if err != nil {
			return result, err
		}
	}
	answer, err := submit(ctx, submission)
	result, _ = answer.(Result) // there is none if the operation never started
	return result, err
}

// Answer is the last word of a coordinator that was sent a Submission.
type Answer struct {
	Result  any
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
