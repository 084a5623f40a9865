// Package s3 is the store under a prefix of an S3 bucket.
package s3

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
)

// s3 is a Store under a prefix of a bucket. A folder is a prefix that some key has.
type s3 struct {
	*bucket
	root    string
	objects *store.ReadAhead

	mu      sync.Mutex
	witness *request // the PUT of a small object that this store made
}

// Check takes what follows "s3://" in a location. It does not repeat a bad name,
// which may hold a password.
func Check(location string) error {
	name, _, _ := strings.Cut(location, "/")
	switch {
	case strings.ContainsAny(name, ":@"):
		return fault.Input("an s3:// location takes no user, password or port; set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL")
	case !madeOf(name, ".-_") || strings.Trim(name, ".") == "":
		return fault.Input("an s3:// location starts with the name of a bucket, as in s3://bucket/folder/table.lance")
	case strings.HasSuffix(name, "--x-s3"):
		return fault.Unsupported("%s is a directory bucket (S3 Express), which is not supported; use a general purpose bucket", name)
	}
	return nil
}

// New returns the store at a location that has passed Check, and the endpoint that it
// is reached at, which is empty for AWS itself.
func New(ctx context.Context, location string, options map[string]string) (_ store.Store, endpoint string, err error) {
	settings, err := parseOptions(options)
	if err != nil {
		return nil, "", err
	}
	name, root, _ := strings.Cut(location, "/")
	b, err := openBucket(ctx, name, settings)
	if err != nil {
		return nil, "", err
	}
	if b.endpoint != nil {
		endpoint = b.endpoint.Host
	}
	return &s3{bucket: b, root: root, objects: store.NewReadAhead(b)}, endpoint, nil
}

func (s *s3) key(name string) string { return path.Join("/", s.root, name)[1:] }

func (s *s3) Path(name string) string { return "s3://" + path.Join(s.name, s.key(name)) }

// forget drops what the store knows of a key that is about to change.
func (s *s3) forget(key string) {
	s.objects.Forget(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.witness != nil && s.witness.key == key {
		s.witness = nil
	}
}

func (s *s3) put(ctx context.Context, key string, data []byte) error {
	s.forget(key)
	return s.do(ctx, &request{method: http.MethodPut, key: key, body: data})
}

func conditionalPut(key string, data []byte) *request {
	return &request{method: http.MethodPut, key: key, body: data, header: http.Header{"If-None-Match": {"*"}}}
}

func (s *s3) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if err := s.checkConditional(ctx, path.Dir(name)); err != nil {
		return fmt.Errorf("%w: %w", store.ErrRefused, err)
	}
	r := conditionalPut(s.key(name), data)
	s.forget(r.key)
	switch err := s.do(ctx, r); {
	case hasStatus(err, http.StatusPreconditionFailed):
		return &fs.PathError{Op: "write", Path: s.Path(name), Err: fs.ErrExist}
	case err != nil && !r.inDoubt:
		return fmt.Errorf("%w: %w", store.ErrRefused, err)
	default:
		return err
	}
}

// checkConditional makes sure, once for each bucket, that a conditional PUT of an
// existing object fails. A commit has just written one that can be sent again
// without harm. Only if that proves nothing is a scratch object made in dir.
func (s *s3) checkConditional(ctx context.Context, dir string) error {
	if s.conditional.Load() {
		return nil
	}
	s.mu.Lock()
	witness := s.witness
	s.mu.Unlock()
	if witness == nil || !hasStatus(s.do(ctx, conditionalPut(witness.key, witness.body)), http.StatusPreconditionFailed) {
		name := path.Join(dir, "."+rand.Text()+".tmp")
		if err := s.put(ctx, s.key(name), nil); err != nil {
			return err
		}
		err := s.do(ctx, conditionalPut(s.key(name), nil))
		_ = s.Delete(context.WithoutCancel(ctx), name)
		if err == nil || hasStatus(err, http.StatusNotImplemented) {
			return fault.Unsupported("bucket %s does not honour If-None-Match, so writers could overwrite each other's commits; use a store with conditional writes", s.name)
		}
		if !hasStatus(err, http.StatusPreconditionFailed) {
			return err
		}
	}
	s.conditional.Store(true)
	return nil
}

func (s *s3) Replace(ctx context.Context, name string, data []byte) error {
	return s.put(ctx, s.key(name), data)
}

func (s *s3) Delete(ctx context.Context, name string) error {
	s.forget(s.key(name))
	if err := s.do(ctx, &request{method: http.MethodDelete, key: s.key(name)}); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *s3) Stat(ctx context.Context, name string) (store.Info, error) {
	key := s.key(name)
	if key != "" {
		s.forget(key)
		info, err := s.objects.Stat(ctx, key)
		if !errors.Is(err, fs.ErrNotExist) {
			return info, err
		}
	}
	page, err := s.list(ctx, name, "/", 1)
	if err != nil || key != "" && len(page.Contents)+len(page.CommonPrefixes) == 0 {
		return store.Info{}, cmp.Or[error](err, &fs.PathError{Op: "stat", Path: s.Path(name), Err: fs.ErrNotExist})
	}
	return store.Info{Dir: true}, nil
}
