package store

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"github.com/lakegraft/graft/internal/base/pool"
)

// RequestBytes is the most unwanted bytes that are fetched to save a request. A request
// takes about as long to start as a megabyte takes to arrive, but many start at once.
const RequestBytes = 256 << 10

// Need is a part of a file that will be read soon.
type Need struct {
	// Row is the first row that it is for, by which needs are ordered. End, if it is known,
	// is the row after the last.
	Row, End int64
	// Bytes is its size. It starts at Offset in File, unless Find is set.
	Bytes  int64
	File   io.ReaderAt
	Offset int64
	// Find, if set, makes reads whose places are known only from other reads. Bytes is
	// then an estimate.
	Find func()
}

// Earliest sorts needs by their rows, and splits them after those that fit in so many
// bytes, or after the first if it does not.
func Earliest(needs []Need, limit int64) (earliest, rest []Need) {
	slices.SortStableFunc(needs, func(a, b Need) int { return cmp.Compare(a.Row, b.Row) })
	for i, need := range needs {
		limit -= need.Bytes
		if limit < 0 && i > 0 {
			return needs[:i], needs[i:]
		}
	}
	return needs, nil
}

// TotalBytes is the size of some needs.
func TotalBytes(needs []Need) (bytes int64) {
	for _, need := range needs {
		bytes += need.Bytes
	}
	return bytes
}

// Prefetch asks for needs side by side, so that their readers find them in the cache. It
// does not wait for the answers, and reports no error, since those readers will meet the
// same one. The files must stay open until wait has returned.
func Prefetch(ctx context.Context, needs []Need) (wait func()) {
	ranges := map[io.ReaderAt][]Range{}
	var files []io.ReaderAt
	var finds []func()
	for _, need := range needs {
		if need.Find != nil {
			finds = append(finds, need.Find)
			continue
		}
		if ranges[need.File] == nil {
			files = append(files, need.File)
		}
		ranges[need.File] = append(ranges[need.File], Range{need.Offset, need.Offset + need.Bytes})
	}
	for _, file := range files {
		slices.SortFunc(ranges[file], func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
		if remote, ok := file.(Remote); ok {
			remote.Prefetch(ranges[file]...)
		}
	}
	var finding sync.WaitGroup
	finding.Go(func() {
		_ = pool.Each(ctx, Requests(), finds, func(_ context.Context, find func()) error {
			find()
			return nil
		})
	})
	return finding.Wait
}

// OpeningBytes is how much of a remote object of some size Open fetches.
func OpeningBytes(size int64) int64 {
	if size <= 0 || size > smallBytes {
		return tailBytes
	}
	return size
}
