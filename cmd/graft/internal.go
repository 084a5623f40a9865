package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// newInternalCommand holds the roles that the binary plays on a cluster and for Python.
// Only graft's own release calls them, so they may change.
func newInternalCommand(term *terminal) *cobra.Command {
	command := &cobra.Command{Use: "internal", Hidden: true}
	for _, role := range []struct {
		use  string
		args int
		do   action
	}{
		{"coordinate ORDER_FILE", 1, coordinate},
		{"task", 0, func(ctx context.Context, _ []string) error {
			return cluster.Work(ctx, os.Stdin, os.Stdout, cluster.Heap{Limit: tuneHeap, Release: freeMemory})
		}},
		{"serve TABLE", 1, func(ctx context.Context, args []string) error {
			return serve(ctx, newKeptTable(term.place, args[0], term.branch))
		}},
		{"open TABLE", 1, func(ctx context.Context, args []string) error {
			opened, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			return term.result(map[string]any{"path": opened.Path(), "location": table.Of(opened).PortableLocation()}, opened.Path())
		}},
		{"spool TABLE ID", 2, spool},
		{"unspool TABLE ID", 2, func(ctx context.Context, args []string) error {
			target, err := cluster.Target{Location: args[0]}.Open(ctx, nil)
			if err == nil {
				cluster.Remove(ctx, target, args[1])
			}
			return err
		}},
	} {
		command.AddCommand(&cobra.Command{Use: role.use, Args: arguments(role.args, role.args), RunE: term.writing(role.do)})
	}
	command.AddCommand(newReadCommand(term), newBackfillCommand(term))
	return command
}

// coordinate carries out a submission, and prints its progress and its
// answer for the submitter to find in the job's log.
func coordinate(ctx context.Context, args []string) error {
	data, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	var submission cluster.Submission
	if err := cluster.Decode(data, &submission); err != nil {
		return err
	}
	fault.SetCaller(submission.Caller)
	relay, err := cluster.NewRelay(os.Stdin, os.Stdout)
	if err != nil {
		return err
	}
	// A log without this line tells the submitter that nothing was committed.
	if err := relay.Print(cluster.Event{Submission: submission.ID}); err != nil {
		return err
	}
	var last time.Time
	var lastStage string
	submission.Resources.Progress = func(stage string, done, total int) {
		if stage != lastStage || time.Since(last) > time.Second {
			_ = relay.Print(cluster.Event{Submission: submission.ID, Stage: stage, Done: done, Total: total})
			last = time.Now()
			lastStage = stage
		}
	}
	result, err := cluster.Coordinate(ctx, &submission, relay, nil)
	data, err = cluster.Encode(cluster.Answer{Result: result, Failure: cluster.FailureOf(err)})
	if err != nil {
		return err
	}
	return relay.Print(cluster.Event{Submission: submission.ID, Answer: data})
}

// spool stores the Arrow stream on standard input in a merge's folder, under a
// fresh name that it prints.
func spool(ctx context.Context, args []string) error {
	target, err := cluster.Target{Location: args[0]}.Open(ctx, nil)
	if err != nil {
		return err
	}
	folder, err := cluster.Folder(ctx, target, args[1])
	if err != nil {
		return err
	}
	name := cluster.NewID() + ".arrows"
	w, err := folder.Create(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := io.CopyBuffer(w, struct{ io.Reader }{os.Stdin}, make([]byte, 1<<20)); err != nil {
		return err
	}
	if err := w.Close(); err != nil {
		return err
	}
	_, err = fmt.Println(folder.Path(name))
	return err
}

// relayed is a cluster that the parent of this process relays tasks to.
type relayed struct{ work.Handle }

func newRelayed() relayed {
	return relayed{cluster.NewHandle(func(ctx context.Context, submission *cluster.Submission) (any, error) {
		relay, err := cluster.NewRelay(os.Stdin, os.Stdout)
		if err != nil {
			return nil, err
		}
		return cluster.Coordinate(ctx, submission, relay, nil)
	})}
}
