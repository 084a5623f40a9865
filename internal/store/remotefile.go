package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"github.com/lakegraft/graft/internal/base/pool"
)

const (
	leastBytes  = 128 << 10 // the least that an unexpected read fetches
	blockBytes  = 4 << 20   // the most that one request fetches
	aheadBytes  = 12 << 20  // the most that a plan runs ahead of its reader, in bytes
	aheadBlocks = 32        // and in requests
	maxPlans    = 256       // of one file; more are reads that never came
)

// remoteFile serves reads from blocks of its object.
type remoteFile struct {
	ctx    context.Context
	object *object

	mu    sync.Mutex
	plans []*plan
}

var _ Remote = (*remoteFile)(nil)

// plan is the requests that serve one call of Expect.
type plan struct {
	ranges []Range
	at     int        // the range that was last read
	held   [][]*block // for each range from there on
	begun  bool       // it counts in runningPlans
}

// runningPlans counts the plans of the process that are being read. They share half of the
// cache, so that the first columns of a scan leave room for the others.
var runningPlans atomic.Int64

// runAhead moves the plan to one of its ranges, and holds its share of those that follow.
func (p *plan) runAhead(ctx context.Context, o *object, at int) {
	if !p.begun {
		p.begun = true
		runningPlans.Add(1)
	}
	passed := len(p.held)
	if at >= p.at {
		passed = min(passed, at-p.at)
	}
	cache.release(slices.Concat(p.held[:passed]...)...)
	p.held = slices.Delete(p.held, 0, passed)
	p.at = at

	share := min(max(CurrentLimits().ReadBytes/2/runningPlans.Load(), 2*leastBytes), aheadBytes)
	var ahead int64
	for k := 0; k < aheadBlocks && at+k < len(p.ranges); k++ {
		next := &p.ranges[at+k]
		if size := next.End - next.Start; k == len(p.held) && size > share/2 { // so that two fit in the share
			middle := next.Start + size/(1+size/(share/2))
			p.ranges = slices.Replace(p.ranges, at+k, at+k+1, Range{next.Start, middle}, Range{middle, next.End})
			next = &p.ranges[at+k]
		}
		ahead += next.End - next.Start
		if ahead > share {
			return
		}
		if k == len(p.held) {
			held, all := cache.holdAll(ctx, o, *next)
			if !all {
				cache.release(held...)
				return
			}
			p.held = append(p.held, held)
		}
	}
}

func (f *remoteFile) Size() int64 { return f.object.stamp.Size }

// Stamp never changes, since every request names the ETag that it wants.
func (f *remoteFile) Stamp() (Stamp, error) {
	stamp := f.object.stamp
	if stamp.ETag != "" {
		stamp.Modified = 0 // the same content may be written again
	}
	return stamp, nil
}

// join returns the requests for some ascending ranges. It bridges no gap beside a range
// that the cache has, since that would be a request where none is needed.
func (f *remoteFile) join(ranges []Range) (joined []Range) {
	bridge := false // from the last range
	for _, r := range ranges {
		r = Range{max(r.Start, 0), min(r.End, f.Size())}
		cached := cache.has(f.object, r)
		if n := len(joined); n > 0 {
			last := &joined[n-1]
			near := r.Start <= last.End || bridge && !cached && r.Start-last.End <= RequestBytes
			if near && r.End-last.Start <= blockBytes {
				last.End = max(last.End, r.End)
			}
			if near && r.Start-last.End <= leastCost { // or else the padding between them would be a request
				r.Start = last.End
			}
			r.Start = max(r.Start, last.End)
		}
		for ; r.Start < r.End; r.Start += blockBytes {
			joined = append(joined, Range{r.Start, min(r.Start+blockBytes, r.End)})
		}
		bridge = !cached
	}
	return joined
}

func (f *remoteFile) Prefetch(ranges ...Range) {
	for _, r := range f.join(ranges) {
		held, _ := cache.holdAll(f.ctx, f.object, r)
		cache.mark(true, held...)
		cache.release(held...)
	}
}

func (f *remoteFile) Expect(ranges ...Range) {
	joined := f.join(ranges)
	if len(joined) == 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.plans) == maxPlans {
		f.drop(0)
	}
	f.plans = append(f.plans, &plan{ranges: joined})
}

func (f *remoteFile) drop(i int) {
	if f.plans[i].begun {
		runningPlans.Add(-1)
	}
	cache.release(slices.Concat(f.plans[i].held...)...)
	f.plans = slices.Delete(f.plans, i, i+1)
}

// advance moves the plan that expects a read of r, if any, up to it.
func (f *remoteFile) advance(r Range) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, p := range slices.Backward(f.plans) {
		at := sort.Search(len(p.ranges), func(k int) bool { return p.ranges[k].End > r.Start })
		if at == len(p.ranges) || p.ranges[at].Start > r.Start {
			continue
		}
		p.runAhead(f.ctx, f.object, at)
		if r.End >= p.ranges[len(p.ranges)-1].End {
			f.drop(i)
		}
		return
	}
}

func (f *remoteFile) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 {
		return 0, fs.ErrInvalid
	}
	for end := offset + min(int64(len(p)), f.Size()-offset); offset < end; {
		got, err := f.readSome(p[n:n+int(end-offset)], offset)
		if err != nil {
			return n, err
		}
		n, offset = n+got, offset+int64(got)
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// readSome fills the start of p from one block, or all of it from the store.
func (f *remoteFile) readSome(p []byte, offset int64) (int, error) {
	f.advance(Range{offset, offset + int64(len(p))})
	want := Range{offset, offset} // a large read does not go through the cache
	if len(p) <= smallBytes {
		want.End = min(offset+int64(max(len(p), leastBytes)), f.Size())
	}
	held := cache.hold(f.ctx, f.object, want)
	if held != nil {
		defer cache.release(held)
		select {
		case <-held.ready:
		case <-f.ctx.Done():
			return 0, f.ctx.Err()
		}
		if held.err == nil {
			n := copy(p, held.data[offset-held.Start:])
			if offset+int64(n) == held.End { // it has served its purpose
				cache.mark(false, held)
			}
			return n, nil
		}
		if !errors.Is(held.err, context.Canceled) { // which may be another reader's doing
			return 0, held.err
		}
	}
	return len(p), pool.Run(f.ctx, aheadBlocks, (len(p)+blockBytes-1)/blockBytes, func(ctx context.Context, _, i int) error {
		start := i * blockBytes
		return f.object.fetch(ctx, p[start:min(start+blockBytes, len(p))], offset+int64(start))
	})
}

func (f *remoteFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for len(f.plans) > 0 {
		f.drop(len(f.plans) - 1)
	}
	return nil
}
