// Package loadjob runs an append or a create on a cluster. The coordinator calls the code that
// does so on one machine (operation.go), with a source whose splits its workers read (source.go, job.go).
package loadjob

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/cluster/portable"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/load"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/rest"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/resolve"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
)

func init() {
	cluster.Register(&appendOperation{}, Report{}, &createOperation{}, &description{})
	cluster.Register(writeTask{}, load.FinishTask{}, &load.Result{}, &load.WriteError{})
}

// Report is what came of an append.
type Report struct {
	load.Outcome
	Traffic cluster.Traffic
}

// IsAskedFor says whether a load is for this package. So is one that limits the tasks of a cluster
// and names none, which is refused here.
func IsAskedFor(r table.Resources) bool { return r.Cluster != nil || r.Workers != 0 || r.Memory != 0 }

func errNoCluster() error {
	return fault.Input("--workers and --memory are for the tasks of a cluster; on one machine the rows stream through every core, so leave them out")
}

type appendOperation struct {
	Source  portable.Source
	Options load.Options
}

// Append is load.Append on r.Cluster.
func Append(ctx context.Context, t table.Table, source feed.Holder, options load.Options, r table.Resources) (_ Report, err error) {
	if r.Cluster == nil {
		return Report{}, errNoCluster()
	}
	op := &appendOperation{Options: options}
	op.Source, err = portable.SourceOf(feed.RecipeOf(source))
	if err != nil {
		return Report{}, err
	}
	op.Options.IngestBlobs, err = absoluteBlobFolder(options.IngestBlobs)
	if err != nil {
		return Report{}, err
	}
	r.Progress = options.Progress
	return cluster.Submit[Report](ctx, t, op, r)
}

// absoluteBlobFolder also refuses a URI with a credential, which must not be sent.
func absoluteBlobFolder(folder string) (string, error) {
	options, err := blob.NewOptions(folder, false)
	return options.IngestFrom, err
}

func (op *appendOperation) Coordinate(ctx context.Context, c *cluster.Coordinator) (any, error) {
	reading, err := portable.OnNode(op.Source.Reading, op.Source.Paths, c.Table, c.Wrap)
	if err != nil {
		return Report{}, err
	}
	source := &sourceOpener{coordinator: c, sent: op.Source, reading: reading}
	options := op.Options
	options.Progress = c.Resources().Progress
	outcome, err := load.Append(ctx, c.Table, source.open, options)
	return Report{outcome, c.Traffic()}, err
}

// createOperation has no secret: the coordinator takes those from its own environment.
type createOperation struct {
	Catalog, Name, Format   string
	CatalogOptions, Storage map[string]string
	Source                  portable.Source
	Options                 registry.CreateOptions
}

// Create is place.Create on r.Cluster.
func Create(ctx context.Context, place registry.Place, format, name string, source feed.Holder, options registry.CreateOptions, r table.Resources) (_ int64, err error) {
	if r.Cluster == nil {
		return 0, errNoCluster()
	}
	op := &createOperation{Catalog: place.Catalog, Name: name, Format: format, Options: options}
	if err := op.makePortable(place); err != nil {
		return 0, err
	}
	op.Source, err = portable.SourceOf(feed.RecipeOf(source))
	if err != nil {
		return 0, err
	}
	op.Options.IngestBlobs, err = absoluteBlobFolder(options.IngestBlobs)
	if err != nil {
		return 0, err
	}
	r.Progress = options.Progress
	return cluster.Submit[int64](ctx, nil, op, r)
}

// AfterCreate returns the error of a step that follows a Create, which must not deny its commit.
func AfterCreate(err error) error {
	if err == nil {
		return nil
	}
	return fault.Incomplete(commit.LaterStepFailed, 1, err.Error())
}

// makePortable does for the place of the new table what cluster.TargetOf does for a table.
func (op *createOperation) makePortable(place registry.Place) (err error) {
	if err := resolve.Check(op.Name); err != nil { // before a password is sent
		return err
	}
	for key, value := range op.Options.Options { // Paimon lets a table have storage options of its own
		if _, refusal := resolve.Portable(map[string]string{key: value}, "the new table"); refusal != nil && resolve.HasStorePrefix(key) {
			return refusal
		}
	}
	if rest.IsURL(op.Catalog) { // which may vend the credentials
		op.CatalogOptions = place.PublicCatalogOptions()
		op.Storage, _ = resolve.Portable(place.Settings.Storage, op.Catalog)
		return rest.CheckURL(op.Catalog)
	}
	location := &op.Name
	if op.Catalog != "" {
		location = &op.Catalog
	}
	if _, isLocal := store.LocalPath(*location); isLocal {
		*location, err = cluster.Absolute(*location)
		return err
	}
	op.Storage, err = resolve.Portable(place.Settings.Storage, *location)
	return cmp.Or(resolve.Check(*location), err)
}

func (op *createOperation) Coordinate(ctx context.Context, c *cluster.Coordinator) (any, error) {
	node, err := registry.OnNode()
	if err != nil {
		return nil, err
	}
	place := node.In(op.Catalog, op.CatalogOptions)
	place.Settings.Storage = op.Storage
	place.Settings.Wrap = c.Wrap
	reading, err := portable.OnNodeFor(cmp.Or(op.Catalog, op.Name), op.Source.Reading, c.Wrap)
	if err != nil {
		return nil, err
	}
	// The source applies the projection itself, so that the workers can do the same.
	options := op.Options
	source := &sourceOpener{coordinator: c, sent: op.Source, reading: reading, format: op.Format}
	source.projection = feed.Projection{Select: options.Select, Where: options.SourceWhere}
	options.Select, options.SourceWhere = "", ""
	options.Progress = c.Resources().Progress
	rows := feed.NewHandle(func(store.Wrapper) feed.Opener { return source.open }, nil)
	created, err := place.Create(ctx, op.Format, op.Name, rows, options)
	if _, byCatalog := rest.AsRefusal(err); byCatalog && errors.Is(err, fs.ErrPermission) && c.Table == nil {
		err = cluster.LacksToken(err)
	}
	return created, err
}
