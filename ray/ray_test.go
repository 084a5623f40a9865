package ray

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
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
	"sync"
	"testing"
	"time"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/cluster/mergejob"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

const token = "sesame"

func TestMain(m *testing.M) {
	leastInterval, mostInterval = time.Millisecond, time.Millisecond
	os.Exit(m.Run())
}

// waitBriefly is for a case that ends only when graft gives up on the cluster. The others
// keep the usual patience, so that a slow machine does not fail them.
func waitBriefly(t *testing.T) {
	usual := patience
	patience = 10 * time.Millisecond
	t.Cleanup(func() { patience = usual })
}

// dashboard is the part of Ray's Jobs API that graft uses.
type dashboard struct {
	// poll is called before each answer about the job's status.
	poll func(*dashboard)

	mu             sync.Mutex
	packages       map[string][]byte
	uploads, stops int
	submission     cluster.Submission
	status         status
	log            string
	forgotten      bool
	// open has authentication disabled, and busy fails to take a job.
	open, busy bool
}

func (d *dashboard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	name, isPackage := strings.CutPrefix(r.URL.Path, "/api/packages/gcs/")
	job := "/api/jobs/graft-" + d.submission.ID
	switch {
	case d.open != (r.Header.Get("Authorization") == ""):
		w.WriteHeader(http.StatusUnauthorized)
	case !d.open && r.Header.Get("Authorization") != "Bearer "+token:
		w.WriteHeader(http.StatusForbidden)
	case isPackage && r.Method == http.MethodPut:
		d.packages["gcs://"+name] = body
		d.uploads++
	case isPackage && d.packages["gcs://"+name] != nil:
	case r.URL.Path == "/api/jobs/" && d.busy:
		http.Error(w, "no agent is available", http.StatusInternalServerError)
	case r.URL.Path == "/api/jobs/":
		if err := d.accept(body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	case r.URL.Path == job && !d.forgotten:
		d.poll(d)
		_ = json.NewEncoder(w).Encode(d.status)
	case r.URL.Path == job+"/logs":
		_ = json.NewEncoder(w).Encode(map[string]string{"logs": d.log})
	case r.URL.Path == job+"/stop":
		d.stops++
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

func (d *dashboard) accept(body []byte) error {
	var job struct {
		Env struct {
			Folder string `json:"working_dir"`
		} `json:"runtime_env"`
	}
	if err := json.Unmarshal(body, &job); err != nil {
		return err
	}
	packed := d.packages[job.Env.Folder]
	folder, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		return err
	}
	submission, err := fs.ReadFile(folder, submissionFile)
	if err != nil {
		return err
	}
	if bytes.Contains(append(submission, body...), []byte(token)) {
		return errors.New("the job holds the token")
	}
	d.status, d.log = status{Status: "RUNNING", Node: "head"}, "Ray's own line\n"
	return cluster.Decode(submission, &d.submission)
}

func (d *dashboard) say(event cluster.Event) {
	event.Submission = d.submission.ID
	line, _ := json.Marshal(event)
	d.log += string(line) + "\n"
}

// end ends the job with a coordinator's answer.
func (d *dashboard) end(state string, err error) {
	answer, _ := cluster.Encode(cluster.Answer{
		Result:  mergejob.Report{Outcome: merge.Outcome{Outcome: commit.Outcome{Version: 7, Committed: err == nil}}},
		Failure: cluster.FailureOf(err),
	})
	d.say(cluster.Event{Answer: answer})
	d.status.Status = state
}

// start returns a function that runs a merge on d.
func (d *dashboard) start(t *testing.T) func(context.Context, string, graft.Options) (graft.Result, error) {
	d.packages = map[string][]byte{}
	server := httptest.NewServer(d)
	t.Cleanup(server.Close)
	rows := filepath.Join(t.TempDir(), "rows.csv")
	if err := os.WriteFile(rows, []byte("k\n1\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	table, _, err := lance.Create(t.Context(), filepath.Join(t.TempDir(), "t.lance"), source.FromFiles(rows), lance.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return func(ctx context.Context, token string, options graft.Options) (graft.Result, error) {
		options.Cluster = NewCluster(server.URL, Options{Binary: rows, Token: token})
		return graft.Merge(ctx, table, source.FromFiles(rows), graft.Spec{On: graft.Keys("k"), Options: options})
	}
}

func TestOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		poll  func(*dashboard)
		class error
		says  string
	}{
		"committed":                 {func(d *dashboard) { d.end("SUCCEEDED", nil) }, nil, "<nil>"},
		"committed, then died":      {func(d *dashboard) { d.end("FAILED", nil) }, nil, "<nil>"},
		"bad input":                 {func(d *dashboard) { d.end("SUCCEEDED", fault.Input("line 3")) }, graft.ErrInput, "line 3"},
		"conflict":                  {func(d *dashboard) { d.end("SUCCEEDED", fault.Conflict("lost")) }, graft.ErrConflict, "lost"},
		"forgotten":                 {func(d *dashboard) { d.forgotten = true }, graft.ErrUnknown, "404"},
		"node lost":                 {func(d *dashboard) { d.status.Status = "FAILED" }, graft.ErrUnknown, "may have committed"},
		"coordinator killed":        {func(d *dashboard) { d.say(cluster.Event{}); d.status = status{"FAILED", "", new(247), "head"} }, graft.ErrUnknown, "graft history"},
		"binary does not start":     {func(d *dashboard) { d.log += "Exec format error\n"; d.status = status{"FAILED", "", new(1), "head"} }, nil, "Exec format error"},
		"never started":             {func(d *dashboard) { d.status = status{Status: "FAILED", Message: "Traceback\nno space left\n"} }, nil, "FAILED: no space left"},
		"answered, and slow to end": {func(d *dashboard) { d.end("RUNNING", nil) }, nil, "<nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "forgotten" {
				waitBriefly(t)
			}
			_, err := (&dashboard{poll: c.poll}).start(t)(t.Context(), token, graft.Options{})
			for _, class := range []error{graft.ErrInput, graft.ErrConflict, graft.ErrUnknown} {
				if errors.Is(err, class) != errors.Is(c.class, class) || !strings.Contains(fmt.Sprint(err), c.says) {
					t.Fatalf("got %v", err)
				}
			}
		})
	}
}

func TestInterrupt(t *testing.T) {
	for name, c := range map[string]struct {
		stopped func(*dashboard)
		want    error
	}{
		"before the start":  {func(d *dashboard) { d.status.Status = stopped }, context.Canceled},
		"before the commit": {func(d *dashboard) { d.end(stopped, context.Canceled) }, context.Canceled},
		"after the commit":  {func(d *dashboard) { d.end(stopped, nil) }, nil},
		"killed":            {func(d *dashboard) { d.say(cluster.Event{}); d.status.Status = stopped }, graft.ErrUnknown},
		"ignored":           {func(*dashboard) {}, graft.ErrUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "ignored" {
				waitBriefly(t)
			}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			d := &dashboard{poll: func(d *dashboard) {
				cancel()
				if d.stops > 1 { // the first came too early
					c.stopped(d)
				}
			}}
			if r, err := d.start(t)(ctx, token, graft.Options{}); !errors.Is(err, c.want) || r.Committed != (c.want == nil) {
				t.Errorf("got %+v, %v", r, err)
			}
		})
	}
}

func TestJobThatRayDidNotTake(t *testing.T) {
	waitBriefly(t)
	_, err := (&dashboard{busy: true}).start(t)(t.Context(), token, graft.Options{})
	if errors.Is(err, graft.ErrUnknown) || !strings.Contains(fmt.Sprint(err), "no agent is available") {
		t.Fatalf("got %v", err)
	}
}

func TestProgressShowsEachStage(t *testing.T) {
	polls := []func(*dashboard){
		func(*dashboard) {},
		func(d *dashboard) {
			d.say(cluster.Event{Stage: "matching", Total: 3})
			d.say(cluster.Event{Stage: "deciding", Total: 1})
			d.log += `{"order": "` + d.submission.ID + `", "stage": "wri`
		},
		func(d *dashboard) { d.log += `ting", "finished": 2, "total": 5}` + "\n" },
		func(d *dashboard) { d.end("SUCCEEDED", nil) },
	}
	d := &dashboard{poll: func(d *dashboard) {
		polls[0](d)
		polls = polls[1:]
	}}
	var shown []string
	r, err := d.start(t)(t.Context(), token, graft.Options{Progress: func(stage string, done, total int) {
		shown = append(shown, fmt.Sprintf("%s %d/%d", stage, done, total))
	}})
	want := []string{"sending the job to Ray 0/0", "waiting for Ray to start the job 0/0", "matching 0/3", "deciding 0/1", "writing 2/5"}
	if err != nil || r.Version != 7 || !slices.Equal(slices.Compact(shown), want) {
		t.Fatalf("got %+v and %v after %q", r, err, shown)
	}
}

func TestTokens(t *testing.T) {
	d := &dashboard{poll: func(d *dashboard) { d.end("SUCCEEDED", nil) }}
	merge, home, bare := d.start(t), t.TempDir(), t.TempDir()
	file := filepath.Join(home, ".ray", "auth_token")
	if err := errors.Join(os.Mkdir(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(token+"\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	submitted := 0
	for _, c := range []struct {
		home, variable, path, mode string
		open                       bool
		says                       string
	}{
		{home: home},
		{home: home, mode: "Token"},
		{home: bare, variable: token},
		{home: bare, path: file},
		{home: bare, open: true},
		{home: home, variable: token, mode: "disabled", open: true},
		{home: bare, says: "wants a token"},
		{home: home, mode: "disabled", says: "leave RAY_AUTH_MODE unset"},
		{home: home, variable: "barley", says: "refuses the token"},
		{home: home, open: true, says: "set RAY_AUTH_MODE=disabled"},
		{home: home, path: file + "-missing", says: "cannot read Ray's token"},
		{home: home, mode: "off", says: "token or disabled"},
	} {
		for name, value := range map[string]string{"HOME": c.home, "USERPROFILE": c.home, "RAY_AUTH_TOKEN": c.variable, "RAY_AUTH_TOKEN_PATH": c.path, "RAY_AUTH_MODE": c.mode} {
			t.Setenv(name, value)
		}
		d.mu.Lock()
		d.open = c.open
		d.mu.Unlock()
		_, err := merge(t.Context(), "", graft.Options{})
		if err == nil && c.says == "" {
			submitted++
		} else if c.says == "" || !errors.Is(err, graft.ErrInput) || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "barley") {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	if d.uploads != 1+submitted {
		t.Fatalf("%d uploads, want the binary once and each submission", d.uploads)
	}
}

func TestSourceWithAPasswordIsNotSent(t *testing.T) {
	d := &dashboard{packages: map[string][]byte{}, poll: func(d *dashboard) { d.end("SUCCEEDED", nil) }}
	server := httptest.NewServer(d)
	defer server.Close()
	const rows = "../examples/users.csv"
	table, _, err := lance.Create(t.Context(), filepath.Join(t.TempDir(), "t.lance"), source.FromFiles(rows), lance.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	spec := graft.Spec{On: graft.Keys("id"), Options: graft.Options{Cluster: NewCluster(server.URL, Options{Binary: rows, Token: token})}}
	for path, class := range map[string]error{
		"s3://key:barley@bucket/rows.csv":         graft.ErrInput,
		server.URL + "/rows.csv?signature=barley": graft.ErrUnsupported,
	} {
		_, err := graft.Merge(t.Context(), table, source.FromFiles(rows, path), spec)
		if !errors.Is(err, class) || strings.Contains(err.Error(), "barley") || d.uploads != 0 {
			t.Errorf("%s: got %v after %d uploads", path, err, d.uploads)
		}
	}
}
