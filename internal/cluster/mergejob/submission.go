// Package mergejob runs a merge on a cluster. A caller submits it as plain data
// (submission.go), a coordinator carries it out (coordinate.go), and each worker
// rebuilds its job (job.go).
package mergejob

import (
	"context"

	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/cluster/portable"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// Submission is a whole merge, as plain data. It is a cluster.Operation.
type Submission struct {
	Sources    []string
	Reading    files.Options
	Projection feed.Projection
	// Tree, if set, takes the place of the last three.
	Tree    *portableTree
	Request portableRequest
	Options merge.Options
}

// Report is what came of a Submission.
type Report struct {
	merge.Outcome
	Traffic cluster.Traffic
}

// Merge has a cluster run a merge.
func Merge(ctx context.Context, on work.Cluster, t table.Table, recipe *feed.Recipe, projection feed.Projection, request *plan.Request, options merge.Options) (Report, error) {
	source, err := portable.SourceOf(recipe)
	if err != nil {
		return Report{}, err
	}
	return submit(ctx, on, t, &Submission{Sources: source.Paths, Reading: source.Reading, Projection: projection, Request: pack(request), Options: options})
}

func submit(ctx context.Context, on work.Cluster, t table.Table, submission *Submission) (Report, error) {
	o := submission.Options
	return cluster.Submit[Report](ctx, t, submission, table.Resources{Cluster: on, Workers: o.Workers, Memory: o.Memory, Progress: o.Progress})
}
