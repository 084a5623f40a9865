package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/ray"
)

// clusterFlags say where a command's tasks run.
type clusterFlags struct {
	url, binary string
	// relay says that the Python package relays the tasks itself.
	relay bool
}

func (c *clusterFlags) register(f *pflag.FlagSet) {
	f.StringVar(&c.url, "ray", "", "run on the Ray cluster whose dashboard is at `URL`; --memory is then that of each task")
	f.StringVar(&c.binary, "ray-binary", "", "the graft `FILE` to ship, if the cluster has another system or CPU")
	f.BoolVar(&c.relay, "relay", false, "")
	f.Lookup("relay").Hidden = true
}

// resourceFlags set the Resources of a command of upkeep.
type resourceFlags struct {
	resources *table.Resources
	cluster   clusterFlags
}

func (r *resourceFlags) register(f *pflag.FlagSet, resources *table.Resources) {
	r.resources = resources
	f.SortFlags = false
	registerMemory(f, &resources.Memory, &resources.TempDir)
	registerRetries(f, &resources.Retries)
	r.registerCluster(f)
}

// registerStreaming is register for create and append, which need no --memory on one machine.
func (r *resourceFlags) registerStreaming(f *pflag.FlagSet, tempDir *string) {
	r.resources = &table.Resources{}
	registerMemory(f, &r.resources.Memory, tempDir)
	f.Lookup("memory").Usage = "with --ray, give each task `SIZE`, such as 512MiB"
	r.registerCluster(f)
}

func (r *resourceFlags) registerCluster(f *pflag.FlagSet) {
	r.cluster.register(f)
	f.Var(atLeast{&r.resources.Workers, 1}, "workers", "with --ray, run at most `N` tasks at once (default: the cluster's CPUs)")
}

// complete sets all that the flags do not set directly.
func (r *resourceFlags) complete(term *terminal) error {
	r.resources.Progress = term.progress
	on, err := r.cluster.open()
	switch {
	case err != nil:
		return err
	case on != nil:
		r.resources.Cluster = on
	case r.resources.Workers > 0:
		return fault.Input("--workers goes with --ray URL here; on one machine this command uses every core")
	default:
		term.applyMemory(&r.resources.Memory)
	}
	return nil
}

// open returns the cluster, or nil for this machine.
func (c *clusterFlags) open() (_ graft.Cluster, err error) {
	switch {
	case c.relay:
		return newRelayed(), nil
	case c.url == "" && c.binary != "":
		return nil, fault.Input("--ray-binary goes with --ray URL")
	case c.url == "":
		return nil, nil
	case c.binary == "":
		c.binary, err = os.Executable()
	}
	return ray.NewCluster(c.url, ray.Options{Binary: c.binary}), err
}
