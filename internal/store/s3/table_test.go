package s3_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/store/objecttest"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
)

// The environment has no credentials and no endpoint here, so only the options can give them.
func TestTablesOpenedWithStorageOptions(t *testing.T) {
	ctx := t.Context()
	rows := func() graft.Source { return RowsOf(t, KV, `[1,"a"]`, `[2,"b"]`, `[3,"c"]`) }
	for name, create := range map[string]func(lance.OpenOptions) (registry.Table, error){
		"lance": func(o lance.OpenOptions) (registry.Table, error) {
			_, _, err := lance.Create(ctx, "s3://bucket/t", rows(), lance.CreateOptions{OpenOptions: o})
			return lance.OpenWith(ctx, Must("s3://bucket/t", err)(t), o)
		},
		"paimon": func(o paimon.OpenOptions) (registry.Table, error) {
			_, _, err := paimon.Create(ctx, "s3://bucket/t", rows(), paimon.CreateOptions{OpenOptions: o})
			return paimon.OpenWith(ctx, Must("s3://bucket/t", err)(t), o)
		},
		"lance catalog": func(o lance.OpenOptions) (registry.Table, error) {
			catalog := lance.OpenCatalogWith("s3://bucket/house", o)
			_, _, err := catalog.Create(ctx, "t", rows(), lance.CreateOptions{})
			return catalog.Open(ctx, Must("t", err)(t))
		},
		"paimon catalog": func(o paimon.OpenOptions) (registry.Table, error) {
			catalog := paimon.OpenCatalogWith("s3://bucket/house", o)
			_, _, err := catalog.Create(ctx, "db.t", rows(), paimon.CreateOptions{})
			return catalog.Open(ctx, Must("db.t", err)(t))
		},
	} {
		fake := objecttest.S3.Start(t)
		options, requests := fake.Options(), fake.Record()
		f := Fixture{Table: Must(create(lance.OpenOptions{Storage: options}))(t), T: t}
		requests()
		f.Merge(RowsOf(t, KV, `[1,"x"]`), On("k"))
		first := requests()
		f.Merge(RowsOf(t, KV, `[2,"y"]`), On("k"))
		for _, request := range requests() {
			isFile := strings.Contains(request.Key, "/data") || strings.Contains(request.Key, "/manifest/") || strings.Contains(request.Key, "/schema-")
			wrote := slices.Contains(first, objecttest.Call{Op: "Put", Key: request.Key})
			if isFile && !wrote && slices.Contains(first, request) {
				t.Errorf("%s: the second merge repeats %v", name, request)
			}
		}
		f.Expect("", `[1,"x"]`, `[2,"y"]`, `[3,"c"]`)
		f.MustVerify()

		// A table of the same path on another store is another table.
		options = objecttest.S3.Start(t).Options()
		other := Fixture{Table: Must(create(lance.OpenOptions{Storage: options}))(t), T: t}
		other.Merge(f, On("k"))
		other.Expect("", `[1,"x"]`, `[2,"y"]`, `[3,"c"]`)

		spec := On("k")
		spec.Options.Cluster = cluster.NewHandle(func(context.Context, *cluster.Submission) (any, error) {
			return nil, errors.New("it was submitted")
		})
		local := Create(t, rows(), lance.CreateOptions{})
		for _, tables := range [][2]Fixture{{f, local}, {local, f}} {
			if _, err := graft.Merge(ctx, tables[0], tables[1], spec); !errors.Is(err, graft.ErrUnsupported) {
				t.Errorf("%s: on a cluster: %v", name, err)
			}
		}
	}
}
