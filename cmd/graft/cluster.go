package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/ray"
)

// clusterFlags say where a merge's tasks run.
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
