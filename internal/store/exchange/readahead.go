package exchange

import (
	"context"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
)

const (
	// nearBytes is the widest gap between two pieces that one request bridges.
	nearBytes = 16 << 10
	// mostRequestBytes bounds a request for several pieces, since one request is one connection.
	mostRequestBytes = 16 << 20
)

// RequestBytes is the most that ReadAhead joins into one request, given its window.
func RequestBytes(window int64) int64 { return max(min(window/2, mostRequestBytes), 1) }

// request is a range of one object, and the pieces in it.
type request struct {
	refs []Ref
	// last is the place of its last piece among all that are to be read.
	last int
	// wantedAt is the size of all that is to be read before its first piece.
	wantedAt int64

	// done is made when the request starts, and closed once pieces or err is set.
	done   chan struct{}
	pieces [][]arrow.Array
	err    error
}

func (r *request) end() int64 {
	last := r.refs[len(r.refs)-1]
	return last.Offset + last.Bytes
}

func (r *request) bytes() int64 { return r.end() - r.refs[0].Offset }

// place is where a piece is among the requests.
type place struct {
	request *request
	index   int
}

// planRequests joins each piece to the latest request for its object, if it follows that closely.
// A request is held until its last piece is used, so none reaches further ahead than the window.
func planRequests(refs []Ref, window int64) (requests []*request, places []place) {
	latest := map[uint64]*request{}
	places = make([]place, len(refs))
	var wanted int64
	for i, ref := range refs {
		r := latest[ref.Object]
		joins := r != nil && ref.Offset >= r.end() && ref.Offset-r.end() <= nearBytes &&
			ref.Offset+ref.Bytes-r.refs[0].Offset <= RequestBytes(window) && wanted-r.wantedAt <= window
		if !joins {
			r = &request{wantedAt: wanted}
			latest[ref.Object] = r
			requests = append(requests, r)
		}
		places[i] = place{r, len(r.refs)}
		r.refs = append(r.refs, ref)
		r.last = i
		wanted += ref.Bytes
	}
	return requests, places
}

// CountRequests returns how many requests ReadAhead makes for some pieces of a shared exchange.
func CountRequests(refs []Ref, window int64) int {
	requests, _ := planRequests(refs, window)
	return len(requests)
}

// ReadAhead returns x for a reader that is about to Get some pieces, in their order. If x
// is shared, adjacent pieces are fetched by one request, and requests run side by side for
// about window bytes ahead of the reader. The reader may skip pieces, and Get others. It must
// call stop.
func ReadAhead(ctx context.Context, x Exchange, refs []Ref, window int64) (_ Exchange, stop func()) {
	shared, _ := x.(*Shared)
	if outer, ok := x.(*readAhead); ok && len(refs) > 0 && !outer.expects(refs[0]) {
		shared = outer.Shared
	}
	if shared == nil || len(refs) < 2 {
		return x, func() {}
	}
	r := &readAhead{Shared: shared, window: window, pending: make(map[Ref][]int, len(refs))}
	r.unstarted, r.places = planRequests(refs, window)
	for i, ref := range refs {
		r.pending[ref] = append(r.pending[ref], i)
	}
	ctx, cancel := context.WithCancel(ctx)
	r.ctx = ctx
	return r, func() {
		cancel()
		r.running.Wait()
	}
}

// readAhead is a shared exchange with a plan of what will be read.
type readAhead struct {
	*Shared
	ctx    context.Context
	window int64
	places []place

	mu sync.Mutex
	// pending has the places at which each piece is wanted, and next is the first that has not been passed.
	pending map[Ref][]int
	next    int

	unstarted []*request
	// held are the requests that have started and have pieces left, and heldBytes is their size.
	held      []*request
	heldBytes int64
	running   sync.WaitGroup
}

func (r *readAhead) expects(ref Ref) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.find(ref) >= 0
}

// find returns the next place of a piece, or -1.
func (r *readAhead) find(ref Ref) int {
	for _, at := range r.pending[ref] {
		if at >= r.next {
			return at
		}
	}
	return -1
}

// Get implements Exchange.
func (r *readAhead) Get(ctx context.Context, ref Ref) ([]arrow.Array, error) {
	r.mu.Lock()
	at := r.find(ref)
	if at < 0 {
		r.mu.Unlock()
		return r.Shared.Get(ctx, ref)
	}
	defer r.mu.Unlock()
	r.next = at + 1
	wanted := r.places[at]
	r.release(at)
	r.start(at, wanted.request)
	<-wanted.request.done
	if err := wanted.request.err; err != nil {
		return nil, err
	}
	columns := wanted.request.pieces[wanted.index]
	wanted.request.pieces[wanted.index] = nil
	return columns, ctx.Err()
}

// release frees the requests that have no piece from a place on.
func (r *readAhead) release(at int) {
	kept := r.held[:0]
	for _, held := range r.held {
		if held.last >= at {
			kept = append(kept, held)
			continue
		}
		<-held.done // if it was skipped
		held.pieces = nil
		r.heldBytes -= held.bytes()
	}
	r.held = kept
}

// start starts the requests up to the wanted one, and those after it that fit in the window.
func (r *readAhead) start(at int, wanted *request) {
	for ; len(r.unstarted) > 0; r.unstarted = r.unstarted[1:] {
		next := r.unstarted[0]
		if next.last < at {
			continue
		}
		full := r.heldBytes+next.bytes() > r.window || len(r.held) >= store.Requests()
		if full && wanted.done != nil {
			return
		}
		r.held = append(r.held, next)
		r.heldBytes += next.bytes()
		next.done = make(chan struct{})
		r.running.Go(func() {
			defer close(next.done)
			defer fault.Recover(&next.err)
			next.pieces, next.err = r.read(r.ctx, next.refs)
		})
	}
}
