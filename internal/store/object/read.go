package object

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"

	"github.com/lakegraft/graft/internal/store"
)

func (s *Store) Open(ctx context.Context, name string, size int64) (store.File, error) {
	if size == store.Whole {
		return s.readWhole(ctx, s.key(name))
	}
	if size == store.Exact {
		return exactFile{ctx, s, s.key(name)}, nil
	}
	return s.objects.Open(ctx, s.key(name), size)
}

// exactFile makes one request for each read, and keeps nothing.
type exactFile struct {
	ctx   context.Context
	store *Store
	key   string
}

func (exactFile) Close() error                { return nil }
func (exactFile) Size() int64                 { return 0 }
func (exactFile) Stamp() (store.Stamp, error) { return store.Stamp{}, nil }

func (f exactFile) ReadAt(p []byte, offset int64) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	err := f.store.fetch(f.ctx, f.key, nil, p, offset)
	if err != nil {
		return 0, f.store.unlessAbsent(f.ctx, f.key, err)
	}
	return len(p), nil
}

type memoryFile struct {
	*bytes.Reader
	tag string
}

func (memoryFile) Close() error { return nil }
func (f memoryFile) Stamp() (store.Stamp, error) {
	return store.Stamp{Size: f.Size(), ETag: f.tag}, nil
}

// get returns the request for what read asks for at each try. If receive fails, the
// request is tried again.
func get(key string, read *Read, receive func(Content) error) *request {
	return &request{kind: getRequest, key: key, send: func(ctx context.Context, try Session) error {
		content, err := try.Get(ctx, key, *read)
		if err != nil {
			return err
		}
		return receive(content)
	}}
}

// unlessAbsent turns a denied read into fs.ErrNotExist if a listing shows that the key is
// not there. S3 tells that only to those who may list the whole bucket.
func (s *Store) unlessAbsent(ctx context.Context, key string, err error) error {
	if !isDenied(err) {
		return err
	}
	found, listErr := s.listPrefix(ctx, key, "", 1)
	if listErr != nil || len(found.objects) > 0 && found.objects[0].Name == "" {
		return err
	}
	return &fs.PathError{Op: "read", Path: s.uri(key), Err: fs.ErrNotExist}
}

func (s *Store) readWhole(ctx context.Context, key string) (store.File, error) {
	var file memoryFile
	err := s.do(ctx, get(key, &Read{}, func(object Content) error {
		data, err := io.ReadAll(object.Body)
		file = memoryFile{bytes.NewReader(data), object.Tag}
		return err
	}))
	if err != nil {
		return nil, s.unlessAbsent(ctx, key, err)
	}
	return file, nil
}

// backend is a Store as a store.Backend, which takes keys for names.
type backend struct{ *Store }

// First implements store.Backend.
func (s backend) First(ctx context.Context, key string, size int64) (piece store.Piece, err error) {
	want := store.OpeningBytes(size)
	ranges := []store.Range{{Start: -want}}
	if s.Service.NoSuffixRange {
		// The object may be shorter than the caller expects, or empty. Then a range has no bytes, and fails.
		start := max(0, size-want)
		ranges = slices.Compact([]store.Range{{Start: start, End: start + want}, {End: want}, {}})
	}
	for _, asked := range ranges {
		piece, err = s.readPiece(ctx, key, asked, want)
		if !hasStatus(err, http.StatusRequestedRangeNotSatisfiable) {
			return piece, s.unlessAbsent(ctx, key, err)
		}
	}
	return store.Piece{}, nil // an empty object has no end
}

// readPiece reads up to want bytes of a range, which may reach beyond the object.
func (s *Store) readPiece(ctx context.Context, key string, asked store.Range, want int64) (piece store.Piece, err error) {
	err = s.do(ctx, get(key, &Read{Range: asked}, func(object Content) error {
		got, size, err := contentRange(object)
		start := asked.Start
		if start < 0 {
			start = max(0, size+start)
		}
		if err != nil || got != (store.Range{Start: start, End: min(start+want, size)}) || got.End < got.Start {
			return errOtherRange
		}
		piece = store.Piece{Stamp: store.Stamp{Size: size, ETag: object.Tag}, Offset: start, Data: make([]byte, got.End-got.Start)}
		if !object.Modified.IsZero() {
			piece.Stamp.Modified = object.Modified.UnixNano()
		}
		_, err = io.ReadFull(object.Body, piece.Data)
		return err
	}))
	return piece, err
}

var errOtherRange = errors.New("not the range that was asked for")

// contentRange returns the part of an object that a response holds, and the size
// of the object.
func contentRange(object Content) (got store.Range, size int64, err error) {
	isEmpty := object.Length != nil && *object.Length == 0
	switch {
	case object.Range != "" && !isEmpty:
		_, err = fmt.Sscanf(object.Range, "bytes %d-%d/%d", &got.Start, &got.End, &size)
		got.End++
	case object.Length != nil:
		size = *object.Length
		got.End = size
	default:
		err = errOtherRange
	}
	if size < 0 {
		err = errOtherRange
	}
	return got, size, err
}

// Fetch implements store.Backend.
func (s backend) Fetch(ctx context.Context, key string, stamp store.Stamp, p []byte, offset int64) error {
	err := s.fetch(ctx, key, &stamp, p, offset)
	if hasReason(err, ConditionFailed) {
		return store.ChangedError(s.uri(key))
	}
	return s.unlessAbsent(ctx, key, err)
}

// fetch fills p from an object, which must have the stamp unless that is nil. After a break it
// asks only for the rest.
func (s *Store) fetch(ctx context.Context, key string, stamp *store.Stamp, p []byte, offset int64) error {
	rest := &Read{Range: store.Range{Start: offset, End: offset + int64(len(p))}}
	if stamp != nil {
		rest.Tag = stamp.ETag
	}
	return s.do(ctx, get(key, rest, func(object Content) error {
		got, size, err := contentRange(object)
		if err != nil || stamp != nil && size != stamp.Size || got != rest.Range {
			return errOtherRange
		}
		n, err := io.ReadFull(object.Body, p[rest.Start-offset:])
		rest.Start += int64(n)
		return err
	}))
}
