package portable

import (
	"bytes"
	"context"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
)

// Columns are those of a source that a coordinator has opened.
type Columns struct {
	Schema []byte // an Arrow IPC stream
	Gaps   []feed.Gap
}

// ColumnsOf returns those of a feed.
func ColumnsOf(source feed.Feed) (Columns, error) {
	var schema bytes.Buffer
	err := ipc.NewWriter(&schema, ipc.WithSchema(source.Schema())).Close()
	return Columns{schema.Bytes(), source.Gaps()}, err
}

// OpenSplits returns, in a worker, a feed of which only the given splits can be read.
func OpenSplits(ctx context.Context, p cluster.Process, reading files.Options, columns Columns, splits map[int]files.SplitDescriptor) (feed.Feed, error) {
	stream, err := ipc.NewReader(bytes.NewReader(columns.Schema))
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, split := range splits {
		paths = append(paths, split.Path)
	}
	reading, err = OnNode(reading, paths, p.Table, p.Wrap)
	if err != nil {
		return nil, err
	}
	return files.OpenSplits(ctx, column.PlainSchema(stream.Schema()), columns.Gaps, splits, reading)
}
