package scan

import (
	"context"
	"fmt"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/table"
)

// Opener makes the newest version of a table a source. The name is for messages.
func Opener(t table.Table, name string) feed.Opener {
	return func(ctx context.Context, _ feed.Hint) (feed.Feed, error) {
		snapshot, err := t.Latest(ctx)
		if err != nil {
			return nil, err
		}
		return tableFeed{name, snapshot}, nil
	}
}

// tableFeed is a table as a source, with a split for each fragment.
type tableFeed struct {
	name     string
	snapshot table.Snapshot
}

func (f tableFeed) Schema() *arrow.Schema { return f.snapshot.Schema() }
func (f tableFeed) Splits() int           { return len(f.snapshot.Fragments()) }
func (f tableFeed) Close() error          { return nil }

func (f tableFeed) Read(ctx context.Context, split int, columns []int) iter.Seq2[arrow.RecordBatch, error] {
	return Of(f.snapshot, columns).Fragments(ctx, f.snapshot.Fragments()[split])
}

func (f tableFeed) Locate(split int, row int64) string {
	for _, earlier := range f.snapshot.Fragments()[:split] {
		row += earlier.Rows - earlier.Deleted
	}
	return fmt.Sprintf("%s row %d", f.name, row+1)
}
