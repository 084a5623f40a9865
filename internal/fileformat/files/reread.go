package files

import (
	"context"

	"github.com/lakegraft/graft/internal/feed"
)

// Of files, only Parquet can be read from any row. Pins make sure that two passes see one content.

var _ = []feed.Rereader{(*union)(nil), (*parquetFeed)(nil)}

// Rereading is that of most splits, if all can be read again.
func (u *union) Rereading() feed.Rereading {
	fast := 0
	for _, split := range u.splits {
		switch feed.RereadingOf(u.members[split[0]].feed) {
		case feed.NoRereading:
			return feed.NoRereading
		case feed.FastRereading:
			fast++
		}
	}
	if 2*fast > len(u.splits) {
		return feed.FastRereading
	}
	return feed.SlowRereading
}

func (u *union) ReadFrom(ctx context.Context, split int, first int64, columns []int, limit feed.ReadLimit) batches {
	own := u.memberLimit(split, limit)
	return u.read(split, first, columns, limit, func(member feed.Feed, split int, wanted []int) batches {
		return member.(feed.Rereader).ReadFrom(ctx, split, first, wanted, own)
	})
}

// worthRereading says whether a file is so large that opening it again costs little
// beside reading it. On an object store that must hold for each split, since a writer may
// read them one after another, and waits for round trips at the start of each.
func worthRereading(size int64, splits int, remote bool) bool {
	if remote {
		return size >= 64<<20 && size >= int64(splits)*32<<20
	}
	return size >= 1<<20
}

func (p *parquetFeed) Rereading() feed.Rereading {
	if p.large && p.file.SkipsQuickly() {
		return feed.FastRereading
	}
	return feed.SlowRereading
}

func (p *parquetFeed) ReadFrom(ctx context.Context, split int, first int64, columns []int, limit feed.ReadLimit) batches {
	return p.readSplit(ctx, p.splits[split].Without(first), columns, limit)
}
