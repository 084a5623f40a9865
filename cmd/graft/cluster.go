package main

import (
	"encoding/json"
	"os"

	"github.com/spf13/pflag"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/ray"
)

// clusterFlags say where a merge's tasks run.
type clusterFlags struct {
	url, binary string
	// The Python package relays tasks itself, and may have more sources than a
	// command line holds.
	relay      bool
	sourceList string
	caller     callerFlags
}

func (c *clusterFlags) register(f *pflag.FlagSet) {
	f.StringVar(&c.url, "ray", "", "run on the Ray cluster whose dashboard is at `URL`; --memory is then that of each task")
	f.StringVar(&c.binary, "ray-binary", "", "the graft `FILE` to ship, if the cluster has another system or CPU")
	f.BoolVar(&c.relay, "relay", false, "")
	f.StringVar(&c.sourceList, "source-list", "", "")
	f.Lookup("relay").Hidden, f.Lookup("source-list").Hidden = true, true
	c.caller.register(f)
}

// open returns the cluster, or nil for this machine, and the sources.
func (c *clusterFlags) open(sources []string) (_ graft.Cluster, _ []string, err error) {
	if err := c.caller.attend(sources); err != nil {
		return nil, nil, err
	}
	if c.sourceList != "" {
		list, err := os.ReadFile(c.sourceList)
		if err == nil {
			err = json.Unmarshal(list, &sources)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	switch {
	case c.relay:
		return newRelayed(), sources, nil
	case c.url == "" && c.binary != "":
		return nil, nil, fault.Input("--ray-binary goes with --ray URL")
	case c.url == "":
		return nil, sources, nil
	case c.binary == "":
		c.binary, err = os.Executable()
	}
	return ray.NewCluster(c.url, ray.Options{Binary: c.binary}), sources, err
}
