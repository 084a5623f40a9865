package files

import "github.com/lakegraft/graft/internal/feed"

// SplitBytes estimates the stored size of a split of a feed that Open made from portable paths.
func SplitBytes(source feed.Feed, split int) int64 {
	u := source.(*union)
	m := &u.members[u.splits[split][0]]
	if m.pin == nil {
		return m.feed.(feed.Counted).SplitRows(u.splits[split][1]) * feed.TypicalRowBytes
	}
	return m.pin.stamp.Size / int64(m.feed.Splits())
}
