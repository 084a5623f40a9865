package s3

import (
	"context"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/internal/store"
)

// An object of up to partBytes is one PUT, and a larger one a multipart upload.
// Each writer fills one part, and a process sends at most partsInFlight others.
const (
	partBytes     = 8 << 20
	partsInFlight = 4
	maxParts      = 10_000
	maxWitness    = 1 << 20
	abortTimeout  = 10 * time.Second
)

var (
	partSlots   = make(chan struct{}, partsInFlight)
	partBuffers = sync.Pool{New: func() any { return new([partBytes]byte) }}
)

type s3Writer struct {
	store  *s3
	name   string
	ctx    context.Context // ends when a part fails
	cancel context.CancelCauseFunc

	buffer  []byte
	size    int64
	upload  url.Values // names the multipart upload, once there is one
	parts   []*part
	sending sync.WaitGroup

	closing, done bool
}

type part struct {
	PartNumber int
	ETag       string
}

func (s *s3) Create(ctx context.Context, name string) (store.Writer, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w := &s3Writer{store: s, name: name}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	return w, nil
}

func (w *s3Writer) Write(p []byte) (n int, err error) {
	for n < len(p) {
		if len(w.buffer) == partBytes {
			if err := w.sendPart(); err != nil {
				w.cancel(err)
				return n, err
			}
		}
		if cap(w.buffer) < partBytes && w.size+int64(len(p)-n) > maxWitness {
			w.buffer = append(partBuffers.Get().(*[partBytes]byte)[:0], w.buffer...)
		}
		more := min(len(p)-n, partBytes-len(w.buffer))
		w.buffer, w.size, n = append(w.buffer, p[n:n+more]...), w.size+int64(more), n+more
	}
	return n, nil
}

func (w *s3Writer) sendPart() error {
	key := w.store.key(w.name)
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	if w.upload == nil {
		var begun struct {
			ID string `xml:"UploadId"`
		}
		// An interrupt must not lose the id, without which there is no abort.
		ctx, cancel := outlast(w.ctx)
		defer cancel()
		if err := w.store.do(ctx, &request{method: http.MethodPost, key: key, query: url.Values{"uploads": {""}}, receive: document(&begun)}); err != nil {
			return err
		}
		w.upload = url.Values{"uploadId": {begun.ID}}
	}
	if len(w.parts) == maxParts {
		return fault.Unsupported("%s would be larger than %d GiB; lower --max-rows-per-file", w.store.Path(w.name), int64(maxParts)*partBytes>>30)
	}
	select {
	case partSlots <- struct{}{}:
	case <-w.ctx.Done():
		return context.Cause(w.ctx)
	}
	p := &part{PartNumber: len(w.parts) + 1}
	r := &request{method: http.MethodPut, key: key, body: w.buffer, query: url.Values{"uploadId": w.upload["uploadId"], "partNumber": {strconv.Itoa(p.PartNumber)}}}
	r.receive = func(response *http.Response) error {
		p.ETag = response.Header.Get("ETag")
		return nil
	}
	w.parts, w.buffer = append(w.parts, p), nil
	w.sending.Go(func() {
		var err error
		defer func() {
			<-partSlots
			if err != nil {
				w.cancel(err)
			}
		}()
		defer fault.Recover(&err)
		// The transport may still be reading the body of a try that failed.
		if err = w.store.do(w.ctx, r); err == nil && r.tries == 1 {
			poison.Fill(r.body)
			partBuffers.Put((*[partBytes]byte)(r.body[:partBytes]))
		}
	})
	return nil
}

// outlast returns a context that ends abortTimeout after its parent.
func outlast(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(abortTimeout, cancel) })
	return ctx, func() { stop(); cancel() }
}

func (w *s3Writer) Close() error {
	err := context.Cause(w.ctx)
	switch {
	case err != nil:
	case w.upload == nil:
		err = w.putWhole()
	default:
		err = w.complete()
	}
	w.done, w.buffer = err == nil, nil
	w.cancel(err)
	return err
}

func (w *s3Writer) putWhole() error {
	s, key := w.store, w.store.key(w.name)
	w.closing = true
	err := s.put(w.ctx, key, w.buffer)
	if err == nil && w.size <= maxWitness {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.witness = &request{key: key, body: w.buffer}
	}
	return err
}

func (w *s3Writer) complete() error {
	if err := w.sendPart(); err != nil {
		return err
	}
	w.sending.Wait()
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	body, err := xml.Marshal(struct {
		XMLName xml.Name `xml:"CompleteMultipartUpload"`
		Parts   []*part  `xml:"Part"`
	}{Parts: w.parts})
	if err != nil {
		return err
	}
	r := &request{method: http.MethodPost, key: w.store.key(w.name), query: w.upload, body: body}
	r.receive = func(response *http.Response) error { // a failure can come with status 200
		var result struct {
			XMLName xml.Name
			Code    string
		}
		if err := document(&result)(response); err != nil || result.XMLName.Local == "CompleteMultipartUploadResult" {
			return err
		}
		return fmt.Errorf("%.100q", result.Code)
	}
	w.closing = true
	w.store.forget(r.key)
	if err = w.store.do(w.ctx, r); r.inDoubt && hasStatus(err, http.StatusNotFound) { // an earlier try may have ended the upload
		if info, statErr := w.store.Stat(w.ctx, w.name); statErr == nil && info.Size == w.size {
			return nil
		}
	}
	return err
}

func (w *s3Writer) Abort() {
	if w.done {
		return
	}
	w.done, w.buffer = true, nil
	w.cancel(nil)
	w.sending.Wait()
	ctx, cancel := outlast(w.ctx)
	defer cancel()
	if w.upload != nil {
		_ = w.store.do(ctx, &request{method: http.MethodDelete, key: w.store.key(w.name), query: w.upload})
	}
	if w.closing {
		_ = w.store.Delete(ctx, w.name)
	}
}
