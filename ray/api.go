package ray

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
)

// api is a client of the dashboard's REST interface.
type api struct {
	base  *url.URL
	token string
}

func newAPI(address, token string) (*api, error) {
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "" {
		return nil, fault.Input("the address of a Ray cluster is the URL of its dashboard, such as http://head:8265")
	}
	if token == "" {
		token, err = usualToken()
	}
	return &api{base, strings.TrimSpace(token)}, err
}

// refusal is an answer that says that the cluster did not do what was asked.
type refusal struct {
	code int
	err  error
}

func (r *refusal) Error() string { return r.err.Error() }
func (r *refusal) Unwrap() error { return r.err }

func isNotFound(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.code == http.StatusNotFound
}

// lastLine returns the gist of one of Ray's messages, which are mostly Python's tracebacks.
func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return fmt.Sprintf("%.300s", cmp.Or(text[strings.LastIndexByte(text, '\n')+1:], "no reason"))
}

// call sends one request and decodes its JSON answer into result, unless that is nil.
func (a *api) call(ctx context.Context, method, path string, body []byte, result any) error {
	timeout := 10*time.Second + time.Duration(len(body))*time.Second/(100<<10)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, a.base.JoinPath(path).String(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	if a.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok { // its text has the whole URL
		return fmt.Errorf("cannot reach Ray at %s: %w; check the address of its dashboard", a.base.Host, failure.Err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return &refusal{code, a.tokenError(response)}
	case code != http.StatusOK:
		text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
		err := fmt.Errorf("the answer of Ray at %s was %s: %s", a.base.Host, response.Status, lastLine(string(text)))
		if code < http.StatusInternalServerError {
			return &refusal{code, err}
		}
		return err
	case result == nil:
		return nil
	}
	return json.NewDecoder(response.Body).Decode(result)
}

func (a *api) submit(ctx context.Context, id string, p packages) error {
	body, err := json.Marshal(map[string]any{
		"submission_id": id,
		"entrypoint":    "python relay.py " + submissionFile,
		"runtime_env":   map[string]any{"working_dir": p.submission, "py_modules": []string{p.binary}},
	})
	if err != nil {
		return err
	}
	return a.call(ctx, http.MethodPost, "api/jobs/", body, nil)
}

const stopped = "STOPPED"

type status struct {
	Status   string `json:"status"`
	Message  string `json:"message"`
	ExitCode *int   `json:"driver_exit_code"`
	// Node is that of the job's driver. Ray records it before it starts that.
	Node string `json:"driver_node_id"`
}

func (s status) started() bool { return s.Node != "" || s.ExitCode != nil || s.Status == "RUNNING" }

func (s status) ended() bool {
	return s.Status == "SUCCEEDED" || s.Status == "FAILED" || s.Status == stopped
}

func (a *api) status(ctx context.Context, id string) (s status, err error) {
	err = a.call(ctx, http.MethodGet, "api/jobs/"+id, nil, &s)
	return s, err
}

func (a *api) logs(ctx context.Context, id string) (string, error) {
	var answer struct {
		Logs string `json:"logs"`
	}
	err := a.call(ctx, http.MethodGet, "api/jobs/"+id+"/logs", nil, &answer)
	return answer.Logs, err
}

func (a *api) stop(ctx context.Context, id string) error {
	return a.call(ctx, http.MethodPost, "api/jobs/"+id+"/stop", nil, nil)
}
