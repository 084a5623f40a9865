package paimon_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/paimon"
	"github.com/lakegraft/graft/source"
)

func Example() {
	ctx := context.Background()
	warehouse, err := os.MkdirTemp("", "warehouse")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(warehouse)

	table, _, err := paimon.OpenCatalog(warehouse).Create(ctx, "shop.users", source.FromFiles("../examples/users.csv"), paimon.CreateOptions{})
	if err != nil {
		log.Print(err)
		return
	}
	result, err := graft.Merge(ctx, table, source.FromFiles("../examples/changes.csv"), graft.Spec{On: graft.Keys("id")})
	fmt.Println(result.Version, result.Updated, result.Inserted, err)
	// Output: 2 2 1 <nil>
}
