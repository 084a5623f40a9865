package file

import (
	"bytes"
	"io"
	"sync"

	"github.com/lakegraft/graft/internal/base/cache"
)

// largestKeptRead is more than the chunks that a lookup reads, and less than a scan's.
const largestKeptRead = 256 << 10

// place is a range of the file with a name.
type place struct {
	name string
	Span
}

// OpenCached is Open, but reads the file's metadata only if a cache lacks it. If pages is
// set, small reads go through that cache. The name must never get other content.
func OpenCached(source io.ReaderAt, size int64, name string, metadata, pages *cache.Cache) (r *Reader, err error) {
	kept, err := cache.Get(metadata, place{name, Span{0, size}}, func() (_ *Reader, _ int64, err error) {
		r, err = Open(source, size, name)
		if err != nil {
			return nil, 0, err
		}
		kept := r.over(nil)
		if pages == nil { // so the pages that the first read happened to take in are not kept
			kept.tail = bytes.Clone(r.tail[r.metadataAt-r.tailStart():])
		}
		// Parsed, the metadata takes a few times its stored size.
		return kept, int64(len(kept.tail)) + 5*(size-r.metadataAt), nil
	})
	if err != nil {
		return nil, err
	}
	if r == nil {
		r = kept.over(source)
	}
	r.pages = pages
	return r, nil
}

// over returns a reader of another source that shares the parsed columns.
func (r *Reader) over(source io.ReaderAt) *Reader {
	other := *r
	other.source = source
	other.descriptor = sync.OnceValues(other.readDescriptor)
	return &other
}
