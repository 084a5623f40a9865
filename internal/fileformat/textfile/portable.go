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
	Cuts             cuts
	Marks            shownMarks
	// Sampled is as in file, and Alone as in source. Compared says that Open has compared
	// the conventions of all splits.
	Sampled, Alone, Compared bool
}

// SurveyOf returns the Survey of a Feed from Open, and nil for any other.
func SurveyOf(opened feed.Feed) *Survey {
	f, isText := opened.(*file)
	if !isText {
		return nil
	}
	var schema bytes.Buffer
	_ = ipc.NewWriter(&schema, ipc.WithSchema(f.schema)).Close() // Reopen would refuse a broken one
	s := &Survey{
		Names: f.names, Places: f.ordinals, Optional: f.optional, Schema: schema.Bytes(), Cuts: f.cuts, Marks: f.marks.shown(),
		Sampled: f.sampled, Alone: f.alone, Compared: f.options.Exact,
	}
	switch layout := f.layout.(type) {
	case *delimited:
		s.Dialect = &layout.dialect
	case *jsonLines:
		s.IsArray = layout.isArray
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
	options.Exact = s.Compared
	f := &file{
		Input: input, source: &source{options: options, opened: ctx, alone: s.Alone, unchecked: !s.Compared},
		cuts: s.Cuts, sampled: s.Sampled, names: s.Names, ordinals: s.Places, optional: s.Optional, schema: stream.Schema(),
	}
	f.files = []*file{f}
	f.marks.shownMarks = s.Marks
	f.findGaps()
	f.layout = &jsonLines{isArray: s.IsArray}
	if s.Dialect != nil {
		f.layout = &delimited{dialect: *s.Dialect}
	}
	return f, nil
}
