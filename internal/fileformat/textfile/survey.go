package textfile

import (
	"bytes"
	"context"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lakegraft/graft/internal/feed"
)

// Survey is what Open has found out about a file, as plain data. With it another
// process reads the file the same way, without the other files or the table.
type Survey struct {
	Dialect          *dialect // nil for JSON
	IsArray          bool
	Names            []string
	Places, Optional []int
	Schema           []byte // an Arrow IPC stream
}

// SurveyOf returns the Survey of a Feed from Open, and nil for any other.
func SurveyOf(opened feed.Feed) *Survey {
	f, isText := opened.(*file)
	if !isText {
		return nil
	}
	var schema bytes.Buffer
	_ = ipc.NewWriter(&schema, ipc.WithSchema(f.schema)).Close() // Reopen would refuse a broken one
	s := &Survey{IsArray: f.isArray, Names: f.names, Places: f.ordinals, Optional: f.optional, Schema: schema.Bytes()}
	if d, isDelimited := f.layout.(*delimited); isDelimited {
		s.Dialect = &d.dialect
	}
	return s
}

// Reopen returns the Feed of a file that another process has surveyed.
func Reopen(ctx context.Context, input Input, options Options, s *Survey) (feed.Feed, error) {
	// A file that this process cannot see fails here, and not in the midst of a task.
	object, err := input.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	stream, err := ipc.NewReader(bytes.NewReader(s.Schema))
	if err != nil {
		return nil, err
	}
	f := &file{
		Input: input, source: &source{options: options, opened: ctx},
		isArray: s.IsArray, names: s.Names, ordinals: s.Places, optional: s.Optional, schema: stream.Schema(),
	}
	f.findGaps()
	if s.Dialect != nil {
		f.layout = &delimited{*s.Dialect}
		return f, nil
	}
	ordinals := make(map[string]int, len(f.names))
	for ordinal, name := range f.names {
		ordinals[name] = ordinal
	}
	f.layout = &jsonLines{ordinals}
	return f, nil
}
