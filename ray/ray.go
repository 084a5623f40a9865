// Package ray runs merges, loads and upkeep on a Ray cluster, through Ray's Jobs API:
//
//	spec.Options.Cluster = ray.NewCluster("http://head:8265", ray.Options{Binary: "bin/graft"})
//	result, err := graft.Merge(ctx, table, source.FromFiles("s3://bucket/changes/"), spec)
//
// The cluster needs Ray and its own access to the table and the source, and
// nothing else. No credential is sent to it.
package ray

import (
	"context"

	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/work"
)

type handle = work.Handle

// Cluster is a Ray cluster, for the Cluster field of any options. It holds no resources.
type Cluster struct{ handle }

// Options say how to reach a cluster.
type Options struct {
	// Binary is the path of a graft command of this release, built for the
	// cluster's system and CPU. It is shipped with the job.
	Binary string
	// Token authenticates requests. The default is what Ray's own tools use:
	// RAY_AUTH_TOKEN, the file at RAY_AUTH_TOKEN_PATH or ~/.ray/auth_token, and
	// none if RAY_AUTH_MODE is "disabled".
	Token string
}

// NewCluster returns the cluster whose dashboard is at a URL such as
// http://head:8265. It sends no request.
func NewCluster(url string, options Options) *Cluster {
	return &Cluster{cluster.NewHandle(func(ctx context.Context, submission *cluster.Submission) (any, error) {
		api, err := newAPI(url, options.Token)
		if err != nil {
			return nil, err
		}
		j := &job{api: api, submission: submission, id: "graft-" + submission.ID}
		return j.run(ctx, options.Binary)
	})}
}
