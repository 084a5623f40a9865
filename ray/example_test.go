package ray_test

import (
	"context"
	"fmt"
	"log"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/ray"
	"github.com/lakegraft/graft/source"
)

// This example needs a cluster, so go test only compiles it.
func ExampleNewCluster() {
	ctx := context.Background()
	table, err := lance.Open(ctx, "s3://lake/users.lance")
	if err != nil {
		log.Fatal(err)
	}
	spec := graft.Spec{On: graft.Keys("id")}
	spec.Options.Cluster = ray.NewCluster("http://head:8265", ray.Options{Binary: "dist/graft-linux-amd64"})
	result, err := graft.Merge(ctx, table, source.FromFiles("s3://lake/changes/"), spec)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Version)
}
