package ray

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
)

// job is one operation on the cluster.
type job struct {
	api        *api
	submission *cluster.Submission
	id         string

	// known says that Ray has had the job, or has not always been there to deny that.
	known bool
	// logBytes of the job's log have been seen. last is the coordinator's last line
	// among them, and other the last line that is not its own.
	logBytes int
	last     cluster.Event
	other    string
}

// The pace of a wait for a job. Tests change it.
var (
	// The interval between polls is a share of the job's age, within these bounds.
	leastInterval, mostInterval = 50 * time.Millisecond, time.Second
	// patience is how long the cluster may be out of reach, or take to stop a
	// job, before the outcome counts as unknown.
	patience = 30 * time.Second
)

const pollsPerAge = 50

func (j *job) run(ctx context.Context, binary string) (any, error) {
	j.show("sending the job to Ray", 0, 0)
	uri, err := j.api.upload(ctx, binary, j.submission)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	submitErr := j.api.submit(context.WithoutCancel(ctx), j.id, uri)
	if surelyNotDone(submitErr) {
		return nil, submitErr
	}
	// After any other error the job may be there all the same.
	j.known = submitErr == nil
	status, err := j.wait(ctx)
	switch {
	case err != nil && !j.known:
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("the job did not reach Ray, and nothing was changed: %w", submitErr))
	case err != nil:
		return nil, j.lost(err)
	case j.last.Answer != nil:
		return j.answer()
	}
	return j.conclude(ctx, status)
}

// surelyNotDone says whether Ray has refused a request, or cannot have got it.
func surelyNotDone(err error) bool {
	_, refused := errors.AsType[*refusal](err)
	failure, ok := errors.AsType[*net.OpError](err)
	return refused || ok && failure.Op == "dial"
}

func (j *job) show(stage string, done, total int) {
	if progress := j.submission.Resources.Progress; progress != nil {
		progress(stage, done, total)
	}
}

// wait returns the job's status once it has ended, or once its coordinator has answered, which is
// most of a second sooner. If ctx ends it has the job stopped.
func (j *job) wait(ctx context.Context) (status, error) {
	calls := context.WithoutCancel(ctx)
	start := time.Now()
	deadline := start.Add(patience)
	for {
		if ctx.Err() != nil { // each time, since Ray ignores it for a job that it has yet to start
			_ = j.api.stop(calls, j.id)
		}
		s, err := j.api.status(calls, j.id)
		j.known = j.known || !isNotFound(err)
		if err == nil && s.started() && !s.ended() {
			_ = j.readLog(calls) // the next poll tries again
		}
		switch {
		case err == nil && s.ended(), j.last.Answer != nil:
			return s, nil
		case err == nil && ctx.Err() == nil:
			deadline = time.Now().Add(patience)
		case time.Now().After(deadline):
			return s, cmp.Or(err, errors.New("it does not stop"))
		}
		// This is repeated, since a terminal drops what comes too soon after the last.
		j.show(cmp.Or(j.last.Stage, "waiting for Ray to start the job"), j.last.Done, j.last.Total)
		time.Sleep(min(max(time.Since(start)/pollsPerAge, leastInterval), mostInterval))
	}
}

// readLog goes through the new lines of the job's log, and shows the progress in them.
func (j *job) readLog(ctx context.Context) error {
	log, err := j.api.logs(ctx, j.id)
	if err != nil {
		return err
	}
	for line := range strings.Lines(log[min(j.logBytes, len(log)):]) {
		var event cluster.Event
		isOwn := json.Unmarshal([]byte(line), &event) == nil && event.Submission == j.submission.ID
		if isOwn {
			j.last = event
		} else {
			j.other = cmp.Or(strings.TrimSpace(line), j.other)
		}
		if isOwn && event.Stage != "" {
			j.show(event.Stage, event.Done, event.Total)
		}
		if strings.HasSuffix(line, "\n") { // or else its rest is yet to come
			j.logBytes += len(line)
		}
	}
	return nil
}

func (j *job) answer() (any, error) {
	var answer cluster.Answer
	if err := cluster.Decode(j.last.Answer, &answer); err != nil {
		return nil, j.lost(err)
	}
	return answer.Result, answer.Failure.Err()
}

// conclude finds out what came of a job that has ended.
func (j *job) conclude(ctx context.Context, s status) (any, error) {
	if !s.started() {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("the Ray job %s never started, and nothing was changed; it ended as %s: %s", j.id, s.Status, lastLine(s.Message)))
	}
	err := j.readLog(context.WithoutCancel(ctx))
	for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline); {
		time.Sleep(mostInterval)
		err = j.readLog(context.WithoutCancel(ctx))
	}
	if err != nil {
		return nil, j.lost(err)
	}
	if j.last.Answer != nil {
		return j.answer()
	}
	j.submission.RemoveFolder(ctx)
	reason := fmt.Errorf("it ended as %s: %s", s.Status, cmp.Or(j.other, lastLine(s.Message)))
	// A coordinator speaks before it does anything. But only a job that was stopped, or
	// whose driver has exited, is sure to have all its log.
	if j.last.Submission != "" || s.ExitCode == nil && s.Status != stopped {
		return nil, j.lost(reason)
	}
	return nil, cmp.Or(ctx.Err(), fmt.Errorf(fault.Spell("the Ray job %s did not start graft (%w); if the cluster has another system or CPU, name its graft with --ray-binary"), j.id, reason))
}

func (j *job) lost(cause error) error {
	return fault.Unknown("lost the Ray job %s (%s), and it may have committed; look with graft history before you run it again, unless it has a --commit-id", j.id, cause.Error())
}
