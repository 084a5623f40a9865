package mergejob

import (
	"context"

	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/cluster/portable"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/feed/project"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/table"
)

// Coordinate implements cluster.Operation.
func (s *Submission) Coordinate(ctx context.Context, c *cluster.Coordinator) (any, error) {
	outcome, err := s.merge(ctx, c)
	return Report{outcome, c.Traffic()}, err
}

func (s *Submission) merge(ctx context.Context, c *cluster.Coordinator) (out merge.Outcome, err error) {
	resources := c.Resources()
	remote := table.RemoteOf(resources)
	r := &runner{Runner: remote.Runner, submission: s}
	options := s.Options
	options.Workers = resources.Workers
	options.Memory = resources.Memory
	options.Progress = resources.Progress
	options.Runner = r
	options.Exchange = remote.Exchange
	options.Distributed = true
	options.Repeatable = s.Tree == nil
	options.Upkeep = remote
	reading, err := portable.OnNode(s.Reading, s.Sources, c.Table, c.Wrap)
	if err != nil {
		return out, err
	}
	open := func(ctx context.Context, hint feed.Hint) (_ feed.Feed, err error) {
		r.source, err = files.Open(ctx, s.Sources, reading, hint)
		return r.source, err
	}
	request := s.Request.Unpack()
	q, err := project.Parse(s.Projection, request.Now)
	if err != nil {
		return out, err
	}
	openProjected := func(ctx context.Context, hint feed.Hint) (feed.Feed, error) {
		source, err := q.Opener(open)(ctx, hint)
		if err == nil && feed.RereadingOf(source) != feed.NoRereading { // it knows where its rows are
			return source, nil
		}
		return unread{source, ctx}, err
	}
	if s.Tree != nil {
		openProjected, err = s.Tree.opener(request.Now, options, c.Table, c.Wrap)
		if err != nil {
			return out, err
		}
	}
	return merge.Merge(ctx, c.Table, openProjected, request, options)
}

// unread is a source that this process has not read. A text file knows the line
// of a row only once it has been read that far, and so does a filtered source.
type unread struct {
	feed.Feed
	ctx context.Context
}

var _ feed.Provisional = unread{}

func (u unread) Revise(ctx context.Context, cause error) (feed.Feed, error) {
	source, err := feed.Revise(ctx, u.Feed, cause)
	return unread{source, u.ctx}, err
}

func (u unread) Locate(split int, row int64) string {
	seen := int64(0)
	for batch, err := range u.Read(u.ctx, split, nil, feed.ReadLimit{}) {
		if err != nil {
			break
		}
		seen += batch.NumRows()
		if seen > row {
			break
		}
	}
	return u.Feed.Locate(split, row)
}
