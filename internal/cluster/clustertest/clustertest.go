// Package clustertest is a cluster within one process. Only tests import it.
package clustertest

import (
	"context"
	"encoding/json"
	"io"

	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/work"
	_ "github.com/lakegraft/graft/source" // links the table formats
)

// New returns a cluster of three workers. The submission and its answer are encoded, as on Ray.
func New(worker Worker) work.Cluster { return cluster.NewHandle(Submitter(worker, nil)) }

// Submitter is what New is made of. If wrap is set, it goes around the coordinator's stores of the table.
func Submitter(worker Worker, wrap store.Wrapper) cluster.Submitter {
	return func(ctx context.Context, given *cluster.Submission) (any, error) {
		submission, err := sent(*given)
		if err != nil {
			return nil, err
		}
		submission.Resources.Progress = given.Resources.Progress
		relay, stop, err := newRelay(worker)
		defer stop()
		if err != nil {
			return nil, err
		}
		result, err := cluster.Coordinate(ctx, &submission, relay, wrap)
		answer, err := sent(cluster.Answer{Result: result, Failure: cluster.FailureOf(err)})
		if err != nil {
			return nil, err
		}
		return answer.Result, answer.Failure.Err()
	}
}

// sent returns a message as another process would get it.
func sent[T any](message T) (received T, err error) {
	data, err := cluster.Encode(message)
	if err == nil {
		err = cluster.Decode(data, &received)
	}
	return received, err
}

// newRelay returns a relay to workers, and a function that stops it.
func newRelay(worker Worker) (*cluster.Relay, func(), error) {
	instructions, instruct := io.Pipe()
	replies, reply := io.Pipe()
	go relayTasks(instructions, reply, worker)
	relay, err := cluster.NewRelay(replies, instruct)
	return relay, func() { _ = instruct.Close() }, err
}

// relayTasks does what ray/relay.py does.
func relayTasks(in io.Reader, out io.WriteCloser, worker Worker) {
	defer out.Close()
	idle := &idleProcesses{}
	defer idle.stop()
	send := func(message map[string]any) { _ = json.NewEncoder(out).Encode(message) } // a pipe keeps each write whole
	send(map[string]any{"nodes": []map[string]int{{"slots": 3}}})
	for lines, running := json.NewDecoder(in), map[int]func(){}; ; {
		var next struct {
			Run, Cancel int
			Spec        string
		}
		if lines.Decode(&next) != nil {
			return
		}
		if next.Run == 0 {
			running[next.Cancel]()
			continue
		}
		ctx, cancel := context.WithCancel(context.WithValue(context.Background(), idleKey{}, idle))
		running[next.Run] = cancel
		go func() {
			defer cancel()
			if output, err := worker(ctx, next.Spec); err != nil {
				send(map[string]any{"done": next.Run, "error": err.Error()})
			} else {
				send(map[string]any{"done": next.Run, "output": output})
			}
		}()
	}
}
