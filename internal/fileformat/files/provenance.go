package files

import "github.com/lakegraft/graft/internal/feed"

func (u *union) Provenance() feed.Provenance {
	p := feed.Provenance{Stream: u.hasStream}
	for _, m := range u.members {
		p.Tables = append(p.Tables, m.feed.Provenance().Tables...)
	}
	return p
}

func (*onceFeed) Provenance() feed.Provenance    { return feed.Provenance{Stream: true} }
func (*parquetFeed) Provenance() feed.Provenance { return feed.Provenance{} }
func (*arrowFeed) Provenance() feed.Provenance   { return feed.Provenance{} }
