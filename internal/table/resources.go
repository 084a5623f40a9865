package table

import "github.com/lakegraft/graft/internal/work"

// Resources bound the work on indexes and compactions. The zero value works.
type Resources struct {
	// Memory is the most bytes to use. The default is half of the machine's. On a
	// Cluster it is that of each task, by default 2 GiB.
	Memory int64
	// TempDir takes what does not fit. The default is the system's.
	TempDir string
	// Retries is how often to try again when another writer commits first. The
	// default is 100, and a negative number means never.
	Retries int
	// Progress, if set, is called as the work advances.
	Progress func(stage string, done, total int)
	// Cluster, if set, is the *ray.Cluster that does the work.
	Cluster work.Cluster
	// Workers is the most tasks that run at once on the Cluster. The default is its CPUs.
	Workers int

	remote *work.Remote
}

// WithRemote returns the resources of a job's coordinator. It is no method, which users would see.
func WithRemote(r Resources, remote *work.Remote) Resources {
	r.remote = remote
	return r
}

// RemoteOf returns nil, unless this process is the coordinator of a job on a cluster.
func RemoteOf(r Resources) *work.Remote { return r.remote }
