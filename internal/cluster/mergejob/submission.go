// Package mergejob runs a merge on a cluster. A caller submits it as plain data
// (submission.go), a coordinator carries it out (coordinate.go), and each task process
// rebuilds its job (job.go).
package mergejob

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// Submission is a whole merge, as plain data.
type Submission struct {
	// ID names the merge's folder.
	ID         string
	Table      string
	Sources    []string
	Reading    files.Options
	Projection feed.Projection
	Request    portableRequest
	Options    merge.Options
	// Caller reads the messages of the coordinator and of the tasks.
	Caller fault.Caller
}

// Report is what came of a Submission.
type Report struct {
	merge.Outcome
	// BytesRead and BytesWritten leave out the exchange.
	BytesRead, BytesWritten int64
}

// Cluster carries out a submission. Options.Progress is not sent along, but called.
type Cluster func(ctx context.Context, submission *Submission) (Report, error)

// Handle lets a public type carry a Cluster without exporting it. Embed it under
// an unexported alias.
type Handle struct{ run Cluster }

// NewHandle wraps run.
func NewHandle(run Cluster) Handle { return Handle{run} }

func (h Handle) cluster() Cluster { return h.run }

// Holder is any type that embeds a Handle.
type Holder interface{ cluster() Cluster }

// Merge has a cluster run a merge.
func Merge(ctx context.Context, on Holder, t table.Table, recipe *feed.Recipe, projection feed.Projection, request *plan.Request, options merge.Options) (Report, error) {
	if recipe == nil {
		return Report{}, fault.Input("a cluster cannot read a stream or a reader; save the source where its workers can see it")
	}
	if err := cmp.Or(t.CheckPortable(), recipe.Refusal, files.CheckPortable(recipe.Paths)); err != nil {
		return Report{}, err
	}
	submission := &Submission{ID: cluster.NewID(), Projection: projection, Request: pack(request), Options: options, Caller: fault.CurrentCaller()}
	submission.Reading, _ = recipe.Settings.(files.Options)
	paths := slices.Concat([]string{t.Location()}, recipe.Paths)
	for i, path := range paths {
		var err error
		if local, isLocal := store.LocalPath(path); isLocal && path != "" {
			paths[i], err = filepath.Abs(local)
			if err != nil {
				return Report{}, err
			}
		}
	}
	submission.Table, submission.Sources = paths[0], paths[1:]
	return on.cluster()(ctx, submission)
}

// Answer is the last word of a coordinator that was sent a Submission.
type Answer struct {
	Report  Report
	Failure *cluster.Failure
}

// Event is a line that such a coordinator prints: its progress, or its Answer.
type Event struct {
	Submission string `json:"order"`
	Stage      string `json:"stage,omitempty"`
	Done       int    `json:"finished,omitempty"`
	Total      int    `json:"total,omitempty"`
	Answer     []byte `json:"answer,omitempty"`
}
