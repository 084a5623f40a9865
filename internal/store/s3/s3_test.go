package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
)

func anyRequest(*http.Request) bool { return true }

func asking(what string) func(*http.Request) bool {
	return func(r *http.Request) bool { return strings.Contains(r.Method+" "+r.URL.String(), what) }
}

func TestOutcomeOfConditionalPut(t *testing.T) {
	conflict, busy, denied := answer(409, "ConditionalRequestConflict"), answer(503, "SlowDown"), answer(403, "AccessDenied")
	var server *fakeS3
	lost := func(w http.ResponseWriter, r *http.Request) { server.loseAnswer(w, r) }
	served := func(w http.ResponseWriter, r *http.Request) { server.serve(w, r) }
	for name, c := range map[string]struct {
		answers []http.HandlerFunc
		outcome string
		stored  bool
	}{
		"conflicts pass":        {[]http.HandlerFunc{conflict, busy, conflict, served}, "done", true},
		"conflicts last":        {[]http.HandlerFunc{conflict}, "refused", false},
		"denied":                {[]http.HandlerFunc{denied}, "refused", false},
		"busy for good":         {[]http.HandlerFunc{busy}, "unknown", false},
		"answer lost":           {[]http.HandlerFunc{lost, served}, "exists", true},
		"answer lost, and then": {[]http.HandlerFunc{lost, denied}, "unknown", true},
	} {
		f, s := newFakeS3(t)
		server = f
		f.inject(asking("manifest"), true, c.answers...)
		outcome := outcomeOf(s.PutIfAbsent(ctx, "manifest", []byte("ours")))
		f.inject(anyRequest, false)
		if data, _ := store.ReadAll(ctx, s, "manifest"); outcome != c.outcome || (string(data) == "ours") != c.stored {
			t.Errorf("%s: the outcome is %s, and the object holds %q", name, outcome, data)
		}
	}
}

func outcomeOf(err error) string {
	switch {
	case err == nil:
		return "done"
	case errors.Is(err, store.ErrRefused):
		return "refused"
	case errors.Is(err, fs.ErrExist):
		return "exists"
	}
	return "unknown"
}

func TestPutThatLandsLateIsNotRefused(t *testing.T) {
	f, s := newFakeS3(t)
	s.conditional.Store(true)
	late := make(chan *http.Request, 1)
	f.inject(anyRequest, false, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		held := r.Clone(ctx)
		held.Body = io.NopCloser(bytes.NewReader(body))
		late <- held
		panic(http.ErrAbortHandler)
	}, answer(403, "AccessDenied"))
	if err := s.PutIfAbsent(ctx, "manifest", []byte("ours")); outcomeOf(err) != "unknown" {
		t.Fatal(err)
	}
	f.serve(httptest.NewRecorder(), <-late)
	if data, err := store.ReadAll(ctx, s, "manifest"); string(data) != "ours" {
		t.Fatal(data, err)
	}
}

func TestPutThatReachesNoServerIsRefused(t *testing.T) {
	f, s := newFakeS3(t)
	s.conditional.Store(true)
	f.Close()
	if err := s.PutIfAbsent(ctx, "manifest", []byte("ours")); outcomeOf(err) != "refused" || !strings.Contains(err.Error(), "cannot reach 127.0.0.1") {
		t.Fatal(err)
	}
}

func TestStoreWithoutConditionsIsRefused(t *testing.T) {
	for _, written := range []bool{false, true} {
		for _, ignores := range []bool{false, true} {
			f, s := newFakeS3(t)
			f.inject(func(r *http.Request) bool { return r.Header.Get("If-None-Match") != "" }, true, func(w http.ResponseWriter, r *http.Request) {
				r.Header.Del("If-None-Match")
				if ignores {
					f.serve(w, r)
				} else {
					answer(501, "NotImplemented")(w, r)
				}
			})
			must(t, s.Replace(ctx, "v/manifest", []byte("theirs")))
			if written {
				must(t, store.WriteAll(ctx, s, "transaction", []byte("ours")))
			}
			if err := s.PutIfAbsent(ctx, "v/manifest", []byte("ours")); !errors.Is(err, store.ErrRefused) || !errors.Is(err, fault.ErrUnsupported) {
				t.Error(err)
			}
			data, _ := store.ReadAll(ctx, s, "v/manifest")
			if entries, _ := s.List(ctx, "v"); string(data) != "theirs" || len(entries) != 1 {
				t.Errorf("the manifest is %s, in a folder of %v", data, entries)
			}
		}
	}
}

func TestCheckOfConditionsCostsOneRequest(t *testing.T) {
	f, s := newFakeS3(t)
	must(t, store.WriteAll(ctx, s, "transaction", []byte("ours")))
	must(t, s.PutIfAbsent(ctx, "1", nil))
	must(t, s.PutIfAbsent(ctx, "2", nil))
	if requests, _ := f.used(); requests != 4 {
		t.Errorf("three writes took %d requests", requests)
	}
}

func TestUploadEndsWholeOrLeavesNothing(t *testing.T) {
	data := noise(2*partBytes + 1)
	isEnd := func(r *http.Request) bool { return r.Method == http.MethodPost && r.URL.Query().Has("uploadId") }
	for name, c := range map[string]struct {
		matches        func(*http.Request) bool
		answer         http.HandlerFunc
		forever, whole bool
	}{
		"part denied":          {asking("partNumber=2"), answer(403, "AccessDenied"), true, false},
		"end fails with a 200": {isEnd, answer(200, "InternalError"), true, false},
		"end fails once":       {isEnd, answer(200, "InternalError"), false, true},
		"end is not confirmed": {isEnd, nil, false, true},
	} {
		f, s := newFakeS3(t)
		if c.answer == nil {
			c.answer = f.loseAnswer
		}
		f.inject(c.matches, c.forever, c.answer)
		err := store.WriteAll(ctx, s, "large", data)
		stored, _ := store.ReadAll(ctx, s, "large")
		f.Close()
		if (err == nil) != c.whole || bytes.Equal(stored, data) != c.whole || len(f.uploads) > 0 {
			t.Errorf("%s: %v, with %d bytes stored and %d uploads open", name, err, len(stored), len(f.uploads))
		}
	}
}

func TestInterruptedUploadIsAborted(t *testing.T) {
	f, s := newFakeS3(t)
	interrupted, cancel := context.WithCancel(ctx)
	defer cancel()
	f.inject(asking("uploads"), false, func(w http.ResponseWriter, r *http.Request) {
		cancel()
		f.serve(w, r)
	})
	err := store.WriteAll(interrupted, s, "large", make([]byte, partBytes+1))
	f.Close()
	if !errors.Is(err, context.Canceled) || len(f.uploads)+len(f.objects) > 0 {
		t.Errorf("%v, with %d uploads open", err, len(f.uploads))
	}
}

func TestBrokenReads(t *testing.T) {
	f, s := newFakeS3(t)
	data, p := noise(3<<20), make([]byte, 2<<20)
	must(t, s.Replace(ctx, "data", data))
	file, err := s.Open(ctx, "data", 0)
	must(t, err)
	defer file.Close()

	usual := s.tries
	s.stall, s.tries = 300*time.Millisecond, 100
	f.inject(anyRequest, false, f.halfAnswer, func(w http.ResponseWriter, r *http.Request) {
		f.halfAnswer(w, r)
		<-r.Context().Done()
	})
	if _, err := file.ReadAt(p, 5); err != nil || !bytes.Equal(p, data[5:5+len(p)]) {
		t.Errorf("after a break and a stall: %v", err)
	}
	s.stall, s.tries = time.Minute, usual
	f.inject(anyRequest, true, f.halfAnswer)
	if _, err := file.ReadAt(p, 5); err == nil || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		t.Errorf("a broken connection must not look like a short file: %v", err)
	}
	f.inject(anyRequest, true, func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Range")
		f.serve(w, r)
	})
	if _, err := file.ReadAt(p, 5); err == nil {
		t.Error("a store that ignores ranges gave bytes")
	}
	f.inject(anyRequest, false)
	must(t, s.Replace(ctx, "data", make([]byte, len(data))))
	if _, err := file.ReadAt(p, 5); !errors.Is(err, fault.ErrInput) || !strings.Contains(err.Error(), "changed") {
		t.Errorf("after a change: %v", err)
	}
}

func TestKeysThatAreNoNamesAreNotListed(t *testing.T) {
	f, s := newFakeS3(t)
	for _, key := range []string{"", "../up", "/empty", "real"} {
		f.objects["some root/"+key] = nil
	}
	entries, _ := s.List(ctx, "")
	if objects, _ := s.Walk(ctx, ""); len(entries) != 1 || len(objects) != 1 {
		t.Error(entries, objects)
	}
}

func TestBucketInAnotherRegion(t *testing.T) {
	f, s := newFakeS3(t)
	f.inject(func(r *http.Request) bool { return !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/s3/") }, true, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		answer(301, "PermanentRedirect")(w, r)
	})
	must(t, s.Replace(ctx, "a", nil))
	must(t, s.Replace(ctx, "b", nil))
	if requests, _ := f.used(); requests != 3 {
		t.Errorf("two writes took %d requests", requests)
	}
}

func TestAddressesOnAWS(t *testing.T) {
	for _, c := range [][3]string{
		{"lake", "eu-west-1", "https://lake.s3.eu-west-1.amazonaws.com/a/b"},
		{"my.lake", "us-east-1", "https://s3.us-east-1.amazonaws.com/my.lake/a/b"},
		{"lake", "cn-north-1", "https://lake.s3.cn-north-1.amazonaws.com.cn/a/b"},
	} {
		if got := (&bucket{s3Client: &s3Client{region: c[1]}, name: c[0]}).address("a/b"); got.String() != c[2] {
			t.Errorf("got %s, want %s", &got, c[2])
		}
	}
}

func TestSettingsComeFromProfileAndEnvironment(t *testing.T) {
	f, _ := newFakeS3(t)
	file := filepath.Join(t.TempDir(), "config")
	must(t, os.WriteFile(file, fmt.Appendf(nil, "[profile lake]\nregion = eu-north-1\naws_access_key_id = %s\naws_secret_access_key = %s\n"+
		"endpoint_url = %s/all\nservices = ours\n[services ours]\ns3 =\n  endpoint_url = %[3]s/profile\n", testKey, testSecret, f.URL), 0o600))
	t.Setenv("AWS_CONFIG_FILE", file)
	t.Setenv("AWS_PROFILE", "lake")
	for _, step := range []struct{ variable, path string }{{"", "/profile"}, {"AWS_ENDPOINT", "/a"}, {"AWS_ENDPOINT_URL", "/b"}, {"AWS_ENDPOINT_URL_S3", "/c"}} {
		if step.variable != "" {
			t.Setenv(step.variable, f.URL+step.path)
		}
		c, err := newS3Client(ctx, settings{})
		must(t, err)
		if keys, _ := c.credentials.Retrieve(ctx); c.endpoint.String() != f.URL+step.path || c.region != "eu-north-1" || keys.AccessKeyID != testKey {
			t.Errorf("with %s: endpoint %s in %s", step.variable, c.endpoint, c.region)
		}
	}
	c, err := newS3Client(ctx, settings{Endpoint: f.URL, Region: "there", AccessKeyID: "other", SecretAccessKey: "other"})
	must(t, err)
	if keys, _ := c.credentials.Retrieve(ctx); c.endpoint.String() != f.URL || c.region != "there" || keys.AccessKeyID != "other" {
		t.Errorf("with options: endpoint %s in %s", c.endpoint, c.region)
	}
}

func TestAStoreFetchesFixedObjectsOnce(t *testing.T) {
	f, s := newFakeS3(t)
	f.objects[s.key("small")] = []byte("content")
	for shared, want := range map[bool]int{false: 4, true: 3} {
		for _, read := range []func(context.Context, store.Store, string) ([]byte, error){store.ReadFixed, store.ReadFixed, store.ReadAll, store.ReadAll} {
			again, _, err := New(ctx, "bucket/some root/", f.options())
			must(t, err)
			if shared {
				again = s
			}
			if data, err := read(ctx, again, "small"); string(data) != "content" {
				t.Fatal(data, err)
			}
		}
		if requests, _ := f.used(); requests != want {
			t.Errorf("four reads took %d requests, not %d", requests, want)
		}
	}
}

func TestKeysThatNoNameAddresses(t *testing.T) {
	f, s := newFakeS3(t)
	for _, key := range []string{"a.csv", "/b.csv", "/deep/c.csv", "./d.csv", "/", "/sub/", "sub_$folder$", "/sub_$folder$", "sub/e.csv"} {
		f.objects["some root/export/"+key] = []byte("x")
	}
	entries, unaddressable, err := s.ListAll(ctx, "export")
	must(t, err)
	if want := []store.Entry{{Name: "a.csv", Dir: false}, {Name: "sub", Dir: true}}; !slices.Equal(entries, want) {
		t.Errorf("got the entries %v, want %v", entries, want)
	}
	if want := []string{"./d.csv", "/b.csv", "/deep/c.csv"}; !slices.Equal(unaddressable, want) {
		t.Errorf("got the keys %q, want %q", unaddressable, want)
	}
}

func TestSettingsPrintNoCredentials(t *testing.T) {
	if text := fmt.Sprintf("%v %+[1]v %#[1]v", settings{AccessKeyID: testKey, SecretAccessKey: testSecret}); strings.Contains(text, testKey) || strings.Contains(text, testSecret) {
		t.Error(text)
	}
}
