package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/lakegraft/graft/internal/store"
)

func (s *s3) Open(ctx context.Context, name string, size int64) (store.File, error) {
	if size == store.Whole {
		return s.readWhole(ctx, s.key(name))
	}
	return s.objects.Open(ctx, s.key(name), size)
}

type memoryFile struct {
	*bytes.Reader
	tag string
}

func (memoryFile) Close() error { return nil }
func (f memoryFile) Stamp() (store.Stamp, error) {
	return store.Stamp{Size: f.Size(), ETag: f.tag}, nil
}

func (s *s3) readWhole(ctx context.Context, key string) (store.File, error) {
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

// Tail implements store.Backend.
func (b *bucket) Tail(ctx context.Context, key string, want int64) (stamp store.Stamp, tail []byte, err error) {
	err = b.do(ctx, &request{method: http.MethodGet, key: key, header: http.Header{"Range": {fmt.Sprintf("bytes=-%d", want)}}, receive: func(response *http.Response) error {
		got, size, err := contentRange(response)
		if err != nil || got != (store.Range{Start: max(0, size-want), End: size}) {
			return errOtherRange
		}
		stamp = store.Stamp{Size: size, ETag: response.Header.Get("ETag")}
		if modified, err := http.ParseTime(response.Header.Get("Last-Modified")); err == nil {
			stamp.Modified = modified.UnixNano()
		}
		tail = make([]byte, got.End-got.Start)
		_, err = io.ReadFull(response.Body, tail)
		return err
	}})
	if hasStatus(err, http.StatusRequestedRangeNotSatisfiable) { // an empty object has no end
		return store.Stamp{}, nil, nil
	}
	return stamp, tail, err
}

var errOtherRange = errors.New("not the range that was asked for")

// contentRange returns the part of an object that a response holds, and the size
// of the object.
func contentRange(response *http.Response) (got store.Range, size int64, err error) {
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

// Fetch implements store.Backend. After a break it asks only for the rest.
func (b *bucket) Fetch(ctx context.Context, key string, stamp store.Stamp, p []byte, offset int64) error {
	end, header := offset+int64(len(p)), http.Header{}
	ask := func() { header.Set("Range", fmt.Sprintf("bytes=%d-%d", end-int64(len(p)), end-1)) }
	ask()
	if stamp.ETag != "" {
		header.Set("If-Match", stamp.ETag)
	}
	err := b.do(ctx, &request{method: http.MethodGet, key: key, header: header, receive: func(response *http.Response) error {
		if got, size, err := contentRange(response); err != nil || size != stamp.Size || got != (store.Range{Start: end - int64(len(p)), End: end}) {
			return errOtherRange
		}
		n, err := io.ReadFull(response.Body, p)
		p = p[n:]
		ask()
		return err
	}})
	if hasStatus(err, http.StatusPreconditionFailed) {
		return store.ChangedError("s3://" + b.name + "/" + key)
	}
	return err
}
