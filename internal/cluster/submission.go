// Package cluster runs the engine's tasks in other processes. It knows no
// scheduler: a relay, which speaks the protocol of relay.go, takes the tasks to
// wherever the graft binary can be run.
//
// Rows never pass through the coordinator or the relay. Tasks exchange them in a
// folder under the table, ExchangeDir/<id>, which the coordinator removes.
package cluster

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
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

// Report is what came of an Order.
type Report struct {
	merge.Outcome
	// BytesRead and BytesWritten leave out the exchange, and what passed through
	// the stores of the caller's own context.
	BytesRead, BytesWritten int64
}

// Cluster carries out an order. Options.Progress is not sent along, but called.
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
	located, ok := t.(table.Located)
	if !ok || recipe == nil {
		return Report{}, fault.Input("a cluster cannot read a stream or a reader; save the source where its workers can see it")
	}
	if err := files.CheckPortable(recipe.Paths); err != nil {
		return Report{}, err
	}
	submission := &Submission{ID: NewID(), Projection: projection, Request: pack(request), Options: options, Caller: fault.CurrentCaller()}
	submission.Reading, _ = recipe.Settings.(files.Options)
	paths := slices.Concat([]string{located.Location()}, recipe.Paths)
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
