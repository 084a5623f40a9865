package s3

import (
	"maps"
	"net/http"
	"slices"
	"testing"
)

// What the tests that come through package resolve need of the fake.
const TestKey, TestSecret = testKey, testSecret

var Answer = answer

// NewFake returns the options of a fake store, and a function that has a handler answer
// all its requests, or none for nil.
func NewFake(t testing.TB) (options map[string]string, answerWith func(http.HandlerFunc)) {
	f, _ := newFakeS3(t)
	return f.Options(), func(handler http.HandlerFunc) {
		f.inject(func(*http.Request) bool { return handler != nil }, true, handler)
	}
}

// NewRecordingFake returns the options of a fake store, and a function that takes the
// requests that it has had since the last call, each as its method and path.
func NewRecordingFake(t testing.TB) (options map[string]string, take func() []string) {
	f, _ := newFakeS3(t)
	var requests []string
	f.inject(func(r *http.Request) bool {
		requests = append(requests, r.Method+" "+r.URL.Path) // under the fake's lock
		return true
	}, true, f.serve)
	return f.Options(), func() []string {
		f.mu.Lock()
		defer f.mu.Unlock()
		taken := requests
		requests = nil
		return taken
	}
}

// Fake is an http.Handler that serves the bucket "bucket".
type Fake = fakeS3

// NewUnservedFake returns a fake that has no socket. ServeInProcess makes it, or a handler
// around it, answer the stores that a test opens. Together they work inside testing/synctest.
var NewUnservedFake, ServeInProcess = emptyFakeS3, serveInProcess

// SetEnvironment makes the fake the store of sources and tables that have no storage options.
func (f *Fake) SetEnvironment(t testing.TB) {
	t.Setenv("AWS_ENDPOINT_URL", f.endpoint)
	t.Setenv("AWS_ACCESS_KEY_ID", testKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", testSecret)
}

// Clone returns an unserved fake with the same objects.
func (f *Fake) Clone() *Fake {
	clone := emptyFakeS3()
	clone.PageSize = f.PageSize
	clone.objects = maps.Clone(f.objects)
	return clone
}

// Store adds an object.
func (f *Fake) Store(key string, data []byte) { f.objects[key] = data }

// Keys lists the objects.
func (f *Fake) Keys() []string { return slices.Sorted(maps.Keys(f.objects)) }

// Size is the bytes of all objects.
func (f *Fake) Size() (bytes int) {
	for _, data := range f.objects {
		bytes += len(data)
	}
	return bytes
}

// Sent is the bytes of objects that it has sent.
func (f *Fake) Sent() int { return f.sent }
