// Package ray runs merges on a Ray cluster, through Ray's Jobs API:
//
//	spec.Options.Cluster = ray.NewCluster("http://head:8265", ray.Options{Binary: "bin/graft"})
//	result, err := graft.Merge(ctx, table, source.FromFiles("s3://bucket/changes/"), spec)
//
// The cluster needs Ray and its own access to the table and the source, and
// nothing else. No credential is sent to it.
package ray

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/work"
)

type handle = work.Handle

// Cluster is a Ray cluster, for graft.Options. It holds no resources.
type Cluster struct{ handle }

// Options say how to reach a cluster.
type Options struct {
	// Binary is the path of a graft command of this release, built for the
	// cluster's system and CPU. It is shipped with the job.
	Binary string
	// Token authenticates requests. The default is what Ray's own tools use:
	// RAY_AUTH_TOKEN, the file at RAY_AUTH_TOKEN_PATH or, if RAY_AUTH_MODE is
	// "token", ~/.ray/auth_token.
	Token string
}

// NewCluster returns the cluster whose dashboard is at a URL such as
// http://head:8265. It sends no request.
func NewCluster(url string, options Options) *Cluster {
	return &Cluster{cluster.NewHandle(func(ctx context.Context, submission *cluster.Submission) (any, error) {
		api, err := newAPI(url, options.Token)
		if err != nil {
			return nil, err
		}
		j := &job{api: api, submission: submission, id: "graft-" + submission.ID}
		return j.run(ctx, options.Binary)
	})}
}

// job is one merge on the cluster.
type job struct {
	api        *api
	submission *cluster.Submission
	id         string
}

// The pace of a wait for a job. Tests change it.
var (
	pollInterval = 200 * time.Millisecond
	// patience is how long the cluster may be out of reach, or take to stop a
	// job, before the outcome counts as unknown.
	patience = 30 * time.Second
)

func (j *job) run(ctx context.Context, binary string) (any, error) {
	uri, err := j.api.upload(ctx, binary, j.submission)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	err = j.api.submit(context.WithoutCancel(ctx), j.id, uri)
	if _, refused := errors.AsType[*refusal](err); refused {
		return nil, err
	}
	// After any other error the job may be there all the same.
	status, err := j.wait(ctx)
	if err != nil {
		return nil, j.lost(err)
	}
	return j.conclude(ctx, status)
}

// wait returns the job's last status. If ctx ends it has the job stopped.
func (j *job) wait(ctx context.Context) (status, error) {
	calls, deadline, shown := context.WithoutCancel(ctx), time.Now().Add(patience), time.Now()
	for ; ; time.Sleep(pollInterval) {
		if ctx.Err() != nil { // each time, since Ray ignores it for a job that it has yet to start
			_ = j.api.stop(calls, j.id)
		}
		s, err := j.api.status(calls, j.id)
		switch {
		case err == nil && s.ended():
			return s, nil
		case err == nil && ctx.Err() == nil:
			deadline = time.Now().Add(patience)
		case time.Now().After(deadline):
			return s, cmp.Or(err, errors.New("it does not stop"))
		}
		if progress := j.submission.Resources.Progress; progress != nil && err == nil && time.Since(shown) > 5*pollInterval {
			if event, _, _ := j.lastEvent(calls); event.Stage != "" {
				progress(event.Stage, event.Done, event.Total)
			}
			shown = time.Now()
		}
	}
}

// lastEvent returns the coordinator's last line in the job's log, and the last line
// that is not one of its own.
func (j *job) lastEvent(ctx context.Context) (last cluster.Event, other string, err error) {
	log, err := j.api.logs(ctx, j.id)
	lines := bufio.NewScanner(strings.NewReader(log))
	lines.Buffer(nil, len(log)+1)
	for lines.Scan() {
		var event cluster.Event
		if json.Unmarshal(lines.Bytes(), &event) == nil && event.Submission == j.submission.ID {
			last = event
		} else if strings.TrimSpace(lines.Text()) != "" {
			other = lines.Text()
		}
	}
	return last, other, err
}

// conclude finds out what came of a job that has ended.
func (j *job) conclude(ctx context.Context, s status) (any, error) {
	event, other, err := j.lastEvent(context.WithoutCancel(ctx))
	for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline); time.Sleep(pollInterval) {
		event, other, err = j.lastEvent(context.WithoutCancel(ctx))
	}
	if err != nil {
		return nil, j.lost(err)
	}
	if event.Answer != nil {
		var answer cluster.Answer
		if err := cluster.Decode(event.Answer, &answer); err != nil {
			return nil, j.lost(err)
		}
		return answer.Result, answer.Failure.Err()
	}
	j.submission.RemoveFolder(ctx)
	reason := fmt.Errorf("it ended as %s: %s", s.Status, cmp.Or(other, s.Message))
	// A coordinator speaks before it does anything. But only a job that was never
	// started, or whose driver has exited, is sure to have all its log.
	if event.Submission != "" || s.ExitCode == nil && s.Status != stopped {
		return nil, j.lost(reason)
	}
	return nil, cmp.Or(ctx.Err(), fmt.Errorf(fault.Spell("the Ray job %s did not start the merge (%w); if the cluster has another system or CPU, name its graft with --ray-binary"), j.id, reason))
}

func (j *job) lost(cause error) error {
	return fault.Unknown("lost the Ray job %s (%s), and it may have committed; look with graft history, or use --commit-id to make a second run safe", j.id, cause.Error())
}
