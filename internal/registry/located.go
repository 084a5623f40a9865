package registry

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/rest"
	"github.com/lakegraft/graft/internal/store/resolve"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/internal/table/tablebase"
)

// OpenAt opens a table by what its PortableLocation was: a path, or a name in a REST catalog.
// The options of p's catalog go to no other.
func (p Place) OpenAt(ctx context.Context, location string) (Table, error) {
	if !rest.IsLocation(location) {
		return Place{Settings: p.Settings}.Open(ctx, location)
	}
	origin, folder, err := rest.ParseLocation(location)
	if err != nil {
		return nil, err
	}
	t, err := p.In(origin.Catalog, origin.Options).Open(ctx, origin.Name)
	if err != nil || folder == "" {
		return t, err
	}
	branched, err := table.BranchedOf(table.Of(t))
	if err != nil {
		return nil, err
	}
	return OpenBranch(ctx, t, branched.BranchIn(folder))
}

// In returns the place of a catalog, or of none. It has p's own catalog options only if it is p's catalog.
func (p Place) In(catalog string, options map[string]string) Place {
	in := Place{Catalog: catalog, Settings: p.Settings}
	in.Settings.Catalog = map[string]string{}
	if rest.SameURL(p.Catalog, catalog) {
		maps.Copy(in.Settings.Catalog, p.Settings.Catalog)
	}
	maps.Copy(in.Settings.Catalog, options)
	return in
}

// PublicCatalogOptions returns those that say where to look for a table. None of them is secret.
func (p Place) PublicCatalogOptions() map[string]string {
	public := maps.Clone(p.Settings.Catalog)
	maps.DeleteFunc(public, func(key, _ string) bool {
		return !slices.ContainsFunc(formats, func(f Format) bool { return slices.Contains(f.PublicCatalogOptions, key) })
	})
	return public
}

// OpenUnmadeAt is OpenAt for a table that a create of another process is filling.
func (p Place) OpenUnmadeAt(ctx context.Context, format, location string) (Table, error) {
	i := slices.Index(Names(), format)
	if i < 0 {
		return nil, fault.Unsupported("this build of graft lacks the format %q", format)
	}
	if !rest.IsLocation(location) {
		return formats[i].OpenUnmade(ctx, Place{Settings: p.Settings}, location)
	}
	origin, _, err := rest.ParseLocation(location)
	if err != nil {
		return nil, err
	}
	return formats[i].OpenUnmade(ctx, p.In(origin.Catalog, origin.Options), origin.Name)
}

// OpenSource opens a location as a source, if it is a table. The version is a table.Ref, or
// empty for the newest.
func (p Place) OpenSource(ctx context.Context, location, version string, stores resolve.Resolver) (feed.Opener, bool, error) {
	var t Table
	var err error
	if rest.IsLocation(location) {
		stores.Home = "" // the options are for every table of the catalog
		source := Place{Catalog: p.Catalog, Settings: tablebase.ForSource(stores)}
		source.Settings.Catalog = p.Settings.Catalog
		t, err = source.OpenAt(ctx, location)
	} else {
		t, _, err = Place{Settings: tablebase.ForSource(stores)}.find(ctx, location)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, false, nil
		}
	}
	if err != nil {
		return nil, false, err
	}
	if version == "" {
		return feed.OpenerOf(t, nil), true, nil
	}
	ref, err := table.ParseRef(version)
	if err != nil {
		return nil, false, err
	}
	branch, number, err := ref.Resolve(ctx, table.Of(t))
	if err != nil {
		return nil, false, err
	}
	return scan.Opener(branch, number), true, nil
}
