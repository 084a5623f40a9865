package s3

import (
	"bytes"
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const testKey, testSecret = "KEYOFTHETEST", "secret-of-the-test"

// TestMain hides the machine's AWS settings from every test.
func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	none := filepath.Join("testdata", "absent")
	for name, value := range map[string]string{"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": none, "AWS_SHARED_CREDENTIALS_FILE": none} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

// fakeS3 is one bucket, named "bucket", that lists five keys to a page.
type fakeS3 struct {
	*httptest.Server
	mu       sync.Mutex
	objects  map[string][]byte
	uploads  map[string]map[int][]byte
	requests int
	sent     int // bytes of objects
	fault    http.HandlerFunc
}

// newFakeS3 returns a server and a store on it that is quick to try again.
func newFakeS3(t testing.TB) (*fakeS3, *s3) {
	f := &fakeS3{objects: map[string][]byte{}, uploads: map[string]map[int][]byte{}}
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		f.requests++
		handle := f.fault
		f.mu.Unlock()
		if handle == nil {
			handle = f.serve
		}
		handle(w, r)
	}))
	t.Cleanup(f.Close)
	clear(s3Clients.byOptions) // a port can be given out again
	s, _, err := New(ctx, "bucket/some root/", f.options())
	if err != nil {
		t.Fatal(err)
	}
	s.(*s3).pause = time.Microsecond
	return f, s.(*s3)
}

func (f *fakeS3) options() map[string]string {
	return map[string]string{"endpoint": f.URL, "region": "us-east-1", "access_key_id": testKey, "secret_access_key": testSecret}
}

// inject has handlers answer the next requests that match, one each. With
// forever, the last one goes on answering.
func (f *fakeS3) inject(matches func(*http.Request) bool, forever bool, handlers ...http.HandlerFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.fault = func(w http.ResponseWriter, r *http.Request) {
		handle := f.serve
		f.mu.Lock()
		if len(handlers) > 0 && matches(r) {
			handle = handlers[0]
			if len(handlers) > 1 || !forever {
				handlers = handlers[1:]
			}
		}
		f.mu.Unlock()
		handle(w, r)
	}
}

// used returns the requests and the bytes sent since the last call.
func (f *fakeS3) used() (requests, sent int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	requests, sent, f.requests, f.sent = f.requests, f.sent, 0, 0
	return requests, sent
}

func answer(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code><Message>about\n%s</Message></Error>", code, testKey)
	}
}

// loseAnswer carries a request out and hangs up.
func (f *fakeS3) loseAnswer(_ http.ResponseWriter, r *http.Request) {
	f.serve(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// halfAnswer sends the headers and half of the body.
func (f *fakeS3) halfAnswer(w http.ResponseWriter, r *http.Request) {
	whole := httptest.NewRecorder()
	f.serve(whole, r)
	maps.Copy(w.Header(), whole.Header())
	w.Header().Set("Content-Length", strconv.Itoa(whole.Body.Len()))
	w.WriteHeader(whole.Code)
	_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
	w.(http.Flusher).Flush()
}

func (f *fakeS3) serve(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	key, known := strings.CutPrefix(r.URL.Path, "/bucket/")
	query := r.URL.Query()
	f.mu.Lock()
	data, exists := f.objects[key]
	if r.Method == http.MethodGet && exists {
		f.mu.Unlock()
		w.Header().Set("ETag", fmt.Sprintf(`"%p"`, data))
		http.ServeContent(countingWriter{w, f}, r, "", time.Now(), bytes.NewReader(data))
		return
	}
	defer f.mu.Unlock()
	parts := f.uploads[query.Get("uploadId")]
	switch {
	case err != nil || r.Header.Get("X-Amz-Content-Sha256") != fmt.Sprintf("%x", sha256.Sum256(body)):
		answer(http.StatusBadRequest, "IncompleteBody")(w, r)
	case !strings.Contains(r.Header.Get("Authorization"), "Credential="+testKey+"/"):
		answer(http.StatusForbidden, "InvalidAccessKeyId")(w, r)
	case !known:
		answer(http.StatusNotFound, "NoSuchBucket")(w, r)
	case query.Has("list-type"):
		f.list(w, query)
	case query.Has("uploads"):
		f.uploads[key] = map[int][]byte{}
		fmt.Fprintf(w, "<InitiateMultipartUploadResult><UploadId><![CDATA[%s]]></UploadId></InitiateMultipartUploadResult>", key)
	case query.Has("uploadId") && parts == nil:
		answer(http.StatusNotFound, "NoSuchUpload")(w, r)
	case query.Has("partNumber"):
		number, _ := strconv.Atoi(query.Get("partNumber"))
		parts[number] = body
		w.Header().Set("ETag", strconv.Itoa(number))
	case query.Has("uploadId") && r.Method == http.MethodDelete:
		delete(f.uploads, key)
	case query.Has("uploadId"):
		var listed struct{ Part []struct{ ETag int } }
		_ = xml.Unmarshal(body, &listed)
		for _, p := range listed.Part {
			f.objects[key] = append(f.objects[key], parts[p.ETag]...)
		}
		delete(f.uploads, key)
		fmt.Fprint(w, "<CompleteMultipartUploadResult/>")
	case r.Method == http.MethodPut && exists && r.Header.Get("If-None-Match") == "*":
		answer(http.StatusPreconditionFailed, "PreconditionFailed")(w, r)
	case r.Method == http.MethodPut:
		f.objects[key] = body
	case r.Method == http.MethodDelete:
		delete(f.objects, key)
	default:
		answer(http.StatusNotFound, "NoSuchKey")(w, r)
	}
}

type countingWriter struct {
	http.ResponseWriter
	server *fakeS3
}

func (w countingWriter) Write(p []byte) (int, error) {
	w.server.mu.Lock()
	w.server.sent += len(p)
	w.server.mu.Unlock()
	return w.ResponseWriter.Write(p)
}

func (f *fakeS3) list(w io.Writer, query url.Values) {
	prefix, last, room := query.Get("prefix"), query.Get("continuation-token"), 5
	if most, err := strconv.Atoi(query.Get("max-keys")); err == nil {
		room = min(room, most)
	}
	fmt.Fprint(w, "<ListBucketResult><EncodingType>url</EncodingType>")
	defer fmt.Fprint(w, "</ListBucketResult>")
	for _, key := range slices.Sorted(maps.Keys(f.objects)) {
		rest, under := strings.CutPrefix(key, prefix)
		folder, _, nested := strings.Cut(rest, "/")
		nested = nested && query.Has("delimiter")
		if nested {
			key = prefix + folder + "/"
		}
		switch {
		case !under || key <= last:
			continue
		case room == 0:
			fmt.Fprintf(w, "<IsTruncated>true</IsTruncated><NextContinuationToken><![CDATA[%s]]></NextContinuationToken>", last)
			return
		case nested:
			fmt.Fprintf(w, "<CommonPrefixes><Prefix>%s</Prefix></CommonPrefixes>", url.QueryEscape(key))
		default:
			fmt.Fprintf(w, "<Contents><Key>%s</Key><Size>%d</Size><LastModified>%s</LastModified></Contents>",
				url.QueryEscape(key), len(f.objects[key]), time.Now().UTC().Format(time.RFC3339))
		}
		last, room = key, room-1
	}
}
