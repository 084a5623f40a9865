package source_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

func ExampleFromStream() {
	dir, _ := os.MkdirTemp("", "example")
	text := strings.NewReader("id;price\n1;2,50\n2;n/a\n")
	prices := source.FromStream(text, source.Options{Format: "csv", Decimal: "comma", Null: []string{"n/a"}})

	_, rows, err := lance.Create(context.Background(), filepath.Join(dir, "prices.lance"), prices, lance.CreateOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(rows, "rows")
	_ = os.RemoveAll(dir)
	// Output: 2 rows
}
