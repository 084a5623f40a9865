package loadjob

import (
	"context"
	"time"

	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/cluster/portable"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/feed/project"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/merge/load"
	"github.com/lakegraft/graft/internal/table"
)

// sourceOpener opens the source in the coordinator, which reads none of its splits.
type sourceOpener struct {
	coordinator *cluster.Coordinator
	// sent is the source as it travels, and reading has its options for this process.
	sent       portable.Source
	reading    files.Options
	projection feed.Projection
	// format is that of a table that is being made.
	format string
}

func (o *sourceOpener) open(ctx context.Context, hint feed.Hint) (feed.Feed, error) {
	s := remoteSource{opener: o, now: time.Now()}
	query, err := project.Parse(o.projection, s.now)
	if err != nil {
		return nil, err
	}
	s.Feed, err = query.Opener(func(ctx context.Context, hint feed.Hint) (_ feed.Feed, err error) {
		s.files, err = files.Open(ctx, o.sent.Paths, o.reading, hint)
		return s.files, err
	})(ctx, hint)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// remoteSource is the source after its projection.
type remoteSource struct {
	feed.Feed
	opener *sourceOpener
	// files is the source before the projection. A revision changes it in place.
	files feed.Feed
	// now is the time of the projection's now().
	now time.Time
}

var (
	_ load.RemoteSource = remoteSource{}
	_ feed.Provisional  = remoteSource{}
)

func (s remoteSource) Revise(ctx context.Context, cause error) (_ feed.Feed, err error) {
	s.Feed, err = feed.Revise(ctx, s.Feed, cause)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s remoteSource) SplitBytes(split int) int64 { return files.SplitBytes(s.files, split) }

func (s remoteSource) Resources(ctx context.Context, t table.Table) (table.Resources, error) {
	c := s.opener.coordinator
	if err := c.Adopt(ctx, t, s.opener.format); err != nil {
		return table.Resources{}, err
	}
	remote := *table.RemoteOf(c.Resources())
	remote.Runner = runner{remote.Runner, s}
	return table.WithRemote(c.Resources(), &remote), nil
}
