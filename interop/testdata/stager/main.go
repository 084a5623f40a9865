// Command stager updates the second row of a table through a staged transaction:
//
//	stager move|replace TABLE ROW.arrow
package main

import (
	"context"
	"log"
	"os"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lakegraft/graft/lance"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	tx := must(must(lance.Open(ctx, os.Args[2])).Begin(ctx, 0))
	row := must(ipc.NewReader(must(os.Open(os.Args[3]))))
	if os.Args[1] == "replace" {
		must(tx.Commit(ctx, must(tx.ReplaceColumns(ctx, 0, []uint32{1}, row))))
		return
	}
	deletion, ids, err := tx.DeleteRows(ctx, 0, []uint32{1})
	must(tx.Commit(ctx, must(deletion, err), must(tx.WriteFragment(ctx, row, ids))))
}
