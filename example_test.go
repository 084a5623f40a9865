package graft_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

func ExampleMerge() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "example")
	table, _, err := lance.Create(ctx, filepath.Join(dir, "users.lance"), source.FromFiles("examples/users.csv"), lance.CreateOptions{})
	if err != nil {
		log.Fatal(err)
	}

	result, err := graft.Merge(ctx, table, source.FromFiles("examples/feed.csv"), graft.Spec{
		On:         graft.Keys("id"),
		Duplicates: graft.DuplicatesMax("lsn"),
		When: []graft.Clause{
			graft.WhenMatched("s.op = 'D'").Delete(),
			graft.WhenMatched().UpdateAll(),
			graft.WhenNotMatched("s.op <> 'D'").InsertAll(),
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("version %d: %d updated, %d deleted, %d inserted\n", result.Version, result.Updated, result.Deleted, result.Inserted)
	_ = os.RemoveAll(dir)
	// Output: version 2: 1 updated, 1 deleted, 1 inserted
}
