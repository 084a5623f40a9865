package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/lakegraft/graft/internal/base/fault"
)

// Backend is the two reads that an object store must offer to ReadAhead.
type Backend interface {
	// First returns up to OpeningBytes(size) of an object that is expected to have that size,
	// or any for zero. It is the object's end, if the store can ask for that.
	First(ctx context.Context, key string, size int64) (Piece, error)
	// Fetch fills p in one request. If the object no longer has the stamp, it fails
	// with ChangedError.
	Fetch(ctx context.Context, key string, stamp Stamp, p []byte, offset int64) error
}

// Piece is some bytes of an object.
type Piece struct {
	Stamp  Stamp
	Offset int64
	Data   []byte
}

// Opening an object fetches its end, where every format has its metadata, or all
// of one that is known to be small.
const (
	tailBytes  = 128 << 10
	smallBytes = 1 << 20
)

// mostObjects bounds the objects that one ReadAhead remembers.
const mostObjects = 16 << 10

// ReadAhead opens the objects of a Backend as files that are Remote: they join near
// reads, fetch ahead of their reader, and share one cache of ranges. It asks for a key
// only once, until it is told to Forget it.
type ReadAhead struct {
	backend Backend
	mu      sync.Mutex
	objects map[string]*object
	opening singleflight.Group // by key
}

// NewReadAhead returns a ReadAhead that knows no object yet.
func NewReadAhead(backend Backend) *ReadAhead {
	return &ReadAhead{backend: backend, objects: map[string]*object{}}
}

// object is one content of a key, with the ranges of it that are in memory.
type object struct {
	owner  *ReadAhead
	key    string
	stamp  Stamp
	blocks []*block // in order, and guarded by cache
}

func (o *object) fetch(ctx context.Context, p []byte, offset int64) error {
	err := o.owner.backend.Fetch(ctx, o.key, o.stamp, p, offset)
	if errors.Is(err, fault.ErrInput) { // it has changed, and the next Open must see that
		o.owner.Forget(o.key)
	}
	return err
}

// Open is Store.Open for any size but Whole and Exact.
func (r *ReadAhead) Open(ctx context.Context, key string, size int64) (File, error) {
	o, err := r.object(ctx, key, size)
	if err != nil {
		return nil, err
	}
	return &remoteFile{ctx: ctx, object: o}, nil
}

// Stat opens the object: that costs no more than asking about it, an error comes
// with its reason, and the Open that tends to follow is free.
func (r *ReadAhead) Stat(ctx context.Context, key string) (Info, error) {
	r.Forget(key)
	o, err := r.object(ctx, key, 0)
	if err != nil {
		return Info{}, err
	}
	return Info{Size: o.stamp.Size, Modified: time.Unix(0, o.stamp.Modified)}, nil
}

// Forget drops what is known of a key that is about to change.
func (r *ReadAhead) Forget(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.objects, key)
	r.opening.Forget(key)
}

// object shares one request among all who open a key at once.
func (r *ReadAhead) object(ctx context.Context, key string, size int64) (*object, error) {
	for {
		own := false
		o, err, _ := r.opening.Do(key, func() (_ any, err error) {
			defer fault.Recover(&err)
			own = true
			return r.load(ctx, key, size)
		})
		if err == nil {
			return o.(*object), nil
		}
		if own || !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
			return nil, err
		}
	}
}

func (r *ReadAhead) load(ctx context.Context, key string, size int64) (*object, error) {
	r.mu.Lock()
	o := r.objects[key]
	r.mu.Unlock()
	if o != nil {
		return o, ctx.Err()
	}
	piece, err := r.backend.First(ctx, key, size)
	if err != nil {
		return nil, err
	}
	o = r.remember(key, piece)
	end := piece.Offset + int64(len(piece.Data))
	if end < piece.Stamp.Size {
		file := remoteFile{ctx: ctx, object: o}
		file.Prefetch(Range{max(end, piece.Stamp.Size-tailBytes), piece.Stamp.Size})
	}
	return o, nil
}

func (r *ReadAhead) remember(key string, piece Piece) *object {
	r.mu.Lock()
	defer r.mu.Unlock()
	if first := r.objects[key]; first != nil {
		return first
	}
	if len(r.objects) == mostObjects {
		clear(r.objects)
	}
	o := &object{owner: r, key: key, stamp: piece.Stamp}
	r.objects[key] = o
	cache.keep(o, piece.Offset, piece.Data)
	return o
}
