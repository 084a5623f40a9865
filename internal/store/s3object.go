package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Opening an object fetches its end, where every format has its metadata, or all
// of one that is known to be small.
const (
	tailBytes  = 128 << 10
	smallBytes = 1 << 20
)

// s3Object is one version of an object, with the pieces of it that are in memory.
type s3Object struct {
	bucket   *bucket
	key, tag string
	size     int64
	modified time.Time
	pieces   []*piece // guarded by cache
}

func (s *s3) Open(ctx context.Context, name string, size int64) (File, error) {
	if size == Whole {
		return s.readWhole(ctx, s.key(name))
	}
	o, err := s.object(ctx, s.key(name), size)
	if err != nil {
		return nil, err
	}
	return &remoteFile{ctx: ctx, object: o}, nil
}

type memoryFile struct {
	*bytes.Reader
	tag string
}

func (memoryFile) Close() error            { return nil }
func (f memoryFile) Stamp() (Stamp, error) { return Stamp{Size: f.Size(), ETag: f.tag}, nil }

func (s *s3) readWhole(ctx context.Context, key string) (File, error) {
	var data []byte
	var tag string
	err := s.do(ctx, &request{method: http.MethodGet, key: key, receive: func(response *http.Response) (err error) {
		tag = response.Header.Get("ETag")
		data, err = io.ReadAll(response.Body)
		return err
	}})
	if err != nil {
		return nil, err
	}
	return memoryFile{bytes.NewReader(data), tag}, nil
}

// object asks for a key only once, so that the stages of a merge share its pieces.
func (s *s3) object(ctx context.Context, key string, size int64) (*s3Object, error) {
	s.mu.Lock()
	o := s.objects[key]
	s.mu.Unlock()
	if o != nil {
		return o, ctx.Err()
	}
	o = &s3Object{bucket: s.bucket, key: key}
	want := int64(tailBytes)
	if size > 0 && size <= smallBytes {
		want = size
	}
	var tail []byte
	err := s.do(ctx, &request{method: http.MethodGet, key: key, header: http.Header{"Range": {fmt.Sprintf("bytes=-%d", want)}}, receive: func(response *http.Response) error {
		got, size, err := contentRange(response)
		if err != nil || got != (Range{max(0, size-want), size}) {
			return errOtherRange
		}
		o.size, o.tag, tail = size, response.Header.Get("ETag"), make([]byte, got.End-got.Start)
		o.modified, _ = http.ParseTime(response.Header.Get("Last-Modified"))
		_, err = io.ReadFull(response.Body, tail)
		return err
	}})
	if err != nil && !hasStatus(err, http.StatusRequestedRangeNotSatisfiable) { // an empty object has no end
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.objects[key]; first != nil {
		return first, nil
	}
	s.objects[key] = o
	cache.keep(o, o.size-int64(len(tail)), tail)
	return o, nil
}

var errOtherRange = errors.New("not the range that was asked for")

// contentRange returns the part of an object that a response holds, and the size
// of the object.
func contentRange(response *http.Response) (got Range, size int64, err error) {
	if response.StatusCode == http.StatusOK || response.ContentLength == 0 {
		got.End, size = response.ContentLength, response.ContentLength
	} else {
		_, err = fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%d", &got.Start, &got.End, &size)
		got.End++
	}
	if size < 0 {
		err = errOtherRange
	}
	return got, size, err
}

// get fills p in one request. After a break it asks only for the rest.
func (o *s3Object) get(ctx context.Context, p []byte, offset int64) error {
	end, header := offset+int64(len(p)), http.Header{}
	ask := func() { header.Set("Range", fmt.Sprintf("bytes=%d-%d", end-int64(len(p)), end-1)) }
	ask()
	if o.tag != "" {
		header.Set("If-Match", o.tag)
	}
	err := o.bucket.do(ctx, &request{method: http.MethodGet, key: o.key, header: header, receive: func(response *http.Response) error {
		if got, size, err := contentRange(response); err != nil || size != o.size || got != (Range{end - int64(len(p)), end}) {
			return errOtherRange
		}
		n, err := io.ReadFull(response.Body, p)
		p = p[n:]
		ask()
		return err
	}})
	if hasStatus(err, http.StatusPreconditionFailed) {
		return ChangedError("s3://" + o.bucket.name + "/" + o.key)
	}
	return err
}
