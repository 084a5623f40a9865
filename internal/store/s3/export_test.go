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
