package s3

import (
	"net/http"
	"testing"
)

// What the tests that come through package resolve need of the fake.
const TestKey, TestSecret = testKey, testSecret

var Answer = answer

// NewFake returns the options of a fake store, and a function that has a handler answer
// all its requests, or none for nil.
func NewFake(t testing.TB) (options map[string]string, answerWith func(http.HandlerFunc)) {
	f, _ := newFakeS3(t)
	return f.options(), func(handler http.HandlerFunc) {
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
	return f.options(), func() []string {
		f.mu.Lock()
		defer f.mu.Unlock()
		taken := requests
		requests = nil
		return taken
	}
}
