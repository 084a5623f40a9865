// Package portable takes a source to a cluster: its paths to the coordinator, and its splits to the workers.
package portable

import (
	"cmp"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/resolve"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/tablebase"
)

// Source is how any process opens a source.
type Source struct {
	Paths   []string
	Reading files.Options
}

// SourceOf refuses a source that only this process can read.
func SourceOf(recipe *feed.Recipe) (source Source, err error) {
	if recipe == nil {
		return source, fault.Input("a cluster cannot read a stream or a reader; save the source where its workers can see it")
	}
	if err := cmp.Or(recipe.Refusal, files.CheckPortable(recipe.Paths)); err != nil {
		return source, err
	}
	reading, isFiles := recipe.Settings.(files.Options)
	if !isFiles {
		reading.Storage = recipe.Storage
	}
	public, refusal := resolve.Portable(reading.Storage, "the source")
	reading.Storage = public
	source = Source{Paths: slices.Clone(recipe.Paths), Reading: reading}
	for i, path := range source.Paths {
		if _, isLocal := store.LocalPath(path); !isLocal && refusal != nil {
			return source, refusal
		}
		source.Paths[i], err = cluster.Absolute(path)
		if err != nil {
			return source, err
		}
	}
	return source, nil
}

// OnNode completes the options for reading some paths with what a job cannot carry.
func OnNode(reading files.Options, paths []string, target table.Table, wrap store.Wrapper) (files.Options, error) {
	reading, err := OnNodeFor(target.Location(), reading, wrap)
	// Python keeps its rows under the table, which may be open only to the credentials of a catalog.
	if !slices.ContainsFunc(paths, func(path string) bool { return !cluster.IsInFolder(target, path) }) {
		stores := tablebase.StoresOf(target)
		reading.Storage = stores.Options
		reading.Stores = func() resolve.Resolver { return stores }
	}
	return reading, err
}

// OnNodeFor is OnNode for a table that does not exist yet. home is as in resolve.Resolver.
func OnNodeFor(home string, reading files.Options, wrap store.Wrapper) (files.Options, error) {
	place, err := registry.OnNode()
	stores := place.Settings.Resolver()
	stores.Home = home
	reading.Stores = func() resolve.Resolver { return stores }
	reading.Table = place.OpenSource
	reading.Wrap = wrap
	return reading, err
}
