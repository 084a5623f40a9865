package work

import (
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// Cluster is a cluster as its user holds it: any type that embeds a Handle.
type Cluster interface{ handle() Handle }

// Handle lets a public type carry a cluster without exporting it. Embed it under an unexported alias.
type Handle struct{ submitter any }

func (h Handle) handle() Handle { return h }

// NewHandle is for package cluster, which alone knows the type of a submitter.
func NewHandle(submitter any) Handle { return Handle{submitter} }

// SubmitterOf is the reverse of NewHandle.
func SubmitterOf(c Cluster) any { return c.handle().submitter }

// Remote is a cluster as the coordinator of a job holds it.
type Remote struct {
	// Runner takes only a Job that is also a cluster.Job. Each task has one core.
	Runner
	// Workers is the most tasks that run at once.
	Workers int
	// Folder is for what tasks pass to each other, and is removed when the job ends. Exchange is in it.
	Folder   store.Store
	Exchange exchange.Exchange
}
