package files

import (
	"context"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/textfile"
)

// texts is the text files of a union, which are opened together.
type texts struct {
	inputs  []textfile.Input
	members []*member
	options textfile.Options
	feeds   []feed.Feed
}

func (t *texts) add(in textfile.Input, m *member) {
	t.inputs = append(t.inputs, in)
	t.members = append(t.members, m)
}

func (t *texts) open(ctx context.Context, hint feed.Hint) error {
	feeds, err := textfile.Open(ctx, t.inputs, t.options, hint)
	if err != nil {
		return err
	}
	t.feeds = feeds
	for i, m := range t.members {
		m.feed = feeds[i]
	}
	return nil
}

var _ feed.Provisional = (*union)(nil)

// Revise opens the text files again. The union itself changes, and is returned.
func (u *union) Revise(ctx context.Context, cause error) (feed.Feed, error) {
	if u.texts.options.Exact || !textfile.Misguessed(u.texts.feeds, cause) {
		return nil, cause
	}
	u.prefetcher.stop()
	u.texts.options.Exact = true
	if err := u.texts.open(ctx, u.hint); err != nil {
		return nil, err
	}
	if err := u.unite(); err != nil {
		return nil, err
	}
	u.prefetcher = newPrefetcher(ctx, u)
	return u, nil
}
