package lance_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

func exitOn(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// createUsers makes a table of two fragments in a temporary folder.
func createUsers(ctx context.Context) (table *lance.Table, remove func()) {
	dir, err := os.MkdirTemp("", "users")
	exitOn(err)
	rows := source.FromStream(strings.NewReader("id,name\n1,Ada\n2,Bo\n3,Cy\n4,Di\n"), source.Options{Format: "csv"})
	table, _, err = lance.Create(ctx, dir, rows, lance.CreateOptions{MaxRowsPerFile: 2})
	exitOn(err)
	return table, func() { exitOn(os.RemoveAll(dir)) }
}

func ExampleCreate() {
	dir, err := os.MkdirTemp("", "example")
	exitOn(err)
	defer os.RemoveAll(dir)

	rows := source.FromStream(strings.NewReader("id,name\n1,Ada\n2,Bo\n"), source.Options{Format: "csv"})
	_, n, err := lance.Create(context.Background(), filepath.Join(dir, "users.lance"), rows, lance.CreateOptions{})
	exitOn(err)
	fmt.Println(n, "rows")
	// Output: 2 rows
}

func ExampleOpen() {
	ctx := context.Background()
	users, remove := createUsers(ctx)
	defer remove()

	table, err := lance.Open(ctx, users.Path())
	exitOn(err)
	info, err := table.Info(ctx)
	exitOn(err)
	fmt.Printf("version %d has %d rows\n", info.Version, info.Rows)

	_, err = lance.Open(ctx, "missing.lance")
	fmt.Println(errors.Is(err, fs.ErrNotExist))
	// Output:
	// version 1 has 4 rows
	// true
}

func ExampleTable_Scan() {
	ctx := context.Background()
	table, remove := createUsers(ctx)
	defer remove()

	rows, err := table.Scan(ctx, lance.ScanOptions{Columns: []string{"name"}, Where: "id > 2"})
	exitOn(err)
	defer rows.Release()
	for rows.Next() {
		fmt.Println(rows.RecordBatch().Column(0))
	}
	exitOn(rows.Err())
	// Output: ["Cy" "Di"]
}

// The row with id 2 is updated from outside, and keeps its row id.
func ExampleTransaction() {
	ctx := context.Background()
	table, remove := createUsers(ctx) // ids 1 and 2 in fragment 0, 3 and 4 in fragment 1
	defer remove()
	tx, err := table.Begin(ctx, 0)
	exitOn(err)

	// One worker takes the row out of its fragment.
	deletion, rowIDs, err := tx.DeleteRows(ctx, 0, []uint32{1})
	exitOn(err)

	// Another, perhaps in another process, writes its new values under its row id.
	worker, err := table.Begin(ctx, tx.Version())
	exitOn(err)
	schema := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "name", Type: arrow.BinaryTypes.String}}, nil)
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{"id": 2, "name": "Bob"}]`))
	exitOn(err)
	changed, err := array.NewRecordReader(schema, []arrow.RecordBatch{batch})
	exitOn(err)
	defer changed.Release()
	fragment, err := worker.WriteFragment(ctx, changed, rowIDs)
	exitOn(err)

	// Parts are bytes, which the workers send to whoever commits.
	version, err := tx.Commit(ctx, deletion, fragment)
	exitOn(err)

	rows, err := table.Scan(ctx, lance.ScanOptions{Columns: []string{"name", "_rowid"}, Where: "id = 2"})
	exitOn(err)
	defer rows.Release()
	for rows.Next() {
		fmt.Println("version", version, "name", rows.RecordBatch().Column(0), "_rowid", rows.RecordBatch().Column(1))
	}
	exitOn(rows.Err())
	// Output: version 2 name ["Bob"] _rowid [1]
}

func ExampleTable_OpenBranch() {
	ctx := context.Background()
	table, remove := createUsers(ctx)
	defer remove()
	_, err := table.CreateBranch(ctx, "staging", 0)
	exitOn(err)
	staging, err := table.OpenBranch(ctx, "staging")
	exitOn(err)
	rows := source.FromStream(strings.NewReader("id,name\n5,Ed\n"), source.Options{Format: "csv"})
	_, err = graft.Append(ctx, staging, rows, graft.AppendOptions{})
	exitOn(err)
	for _, t := range []*lance.Table{table, staging} {
		info, err := t.Info(ctx)
		exitOn(err)
		fmt.Println(info.Branch, info.Rows)
	}
	// Output:
	// main 4
	// staging 5
}
