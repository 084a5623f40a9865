package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/fileformat/arrowipc"
	"github.com/lakegraft/graft/internal/fileformat/output"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/backfill"
	"github.com/lakegraft/graft/internal/table"
)

// newBackfillCommand runs a backfill whose function is in Python. It writes each batch of inputs
// to a pipe, and reads the values from standard input. Each message is its length, as a
// little-endian uint64, and then an Arrow stream. Python sends the values of the oldest batch only
// when it gets the length valuesWanted, so the two never write at the same time. It interrupts the
// command if the function raises.
func newBackfillCommand(term *terminal) *cobra.Command {
	var spec backfill.Spec
	var pipePath, typePath string
	options := merge.Options{Progress: term.progress}
	command := &cobra.Command{
		Use:  "backfill TABLE COLUMN",
		Args: arguments(2, 2),
		RunE: term.writing(func(ctx context.Context, args []string) error {
			pipe, err := os.OpenFile(pipePath, os.O_WRONLY, 0)
			if err != nil {
				return err
			}
			defer endRequests(ctx, pipe)
			opened, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			if typePath != "" {
				spec.Type, err = readField(ctx, typePath)
				if err != nil {
					return err
				}
			}
			spec.Column = args[1]
			spec.Function = callerFunction{pipe, term.stdin}
			term.applyMemory(&options.Memory)
			result, err := backfill.Run(ctx, table.Of(opened), spec, options)
			if err != nil {
				return err
			}
			return term.result(result, "")
		}),
	}
	f := command.Flags()
	f.StringVar(&pipePath, "function", "", "the `PIPE` for the inputs")
	f.StringVar(&spec.Key, "key", "", "the `TEXT` that identifies the function")
	f.StringVar(&typePath, "type", "", "a `FILE` with an Arrow stream whose one column has the column's type")
	f.StringSliceVar(&spec.Inputs, "inputs", nil, "the `COLUMNS` that the function gets")
	f.Func("where", "fill the rows that meet a `CONDITION`, instead of those that are NULL", setOnce(&spec.Where))
	f.Var(atLeast{&spec.BatchRows, 1}, "batch-size", "pass the function at most `N` rows at once")
	f.Var(atLeast{&spec.InFlight, 1}, "in-flight", "pass the function up to `N` batches before taking the values of the first")
	registerKeepEmbeddings(f, &spec.KeepEmbeddings)
	registerMemory(f, &options.Memory, &options.TempDir)
	registerRetries(f, &options.Retries)
	return command
}

// endRequests sends a length of 0. Closing would not tell Python while a process that it has
// forked holds the pipe.
func endRequests(ctx context.Context, pipe *os.File) {
	if ctx.Err() == nil { // or else a request may be half written
		_ = binary.Write(pipe, binary.LittleEndian, uint64(0))
	}
	_ = pipe.Close()
}

func readField(ctx context.Context, path string) (*arrow.Field, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	batch, err := arrowipc.ReadAll(ctx, data)
	if err != nil {
		return nil, err
	}
	return new(batch.Schema().Field(0)), nil
}

// valuesWanted is a length that no Arrow stream has.
const valuesWanted uint64 = 1

// callerFunction implements backfill.Function over the two pipes.
type callerFunction struct {
	requests io.Writer
	answers  io.Reader
}

func (f callerFunction) Start(ctx context.Context, inputs arrow.RecordBatch) error {
	var request bytes.Buffer
	if err := output.WriteArrow(&request, inputs); err != nil {
		return err
	}
	return talkToFunction(ctx, func() error {
		if err := binary.Write(f.requests, binary.LittleEndian, uint64(request.Len())); err != nil {
			return err
		}
		_, err := request.WriteTo(f.requests)
		return err
	})
}

func (f callerFunction) Next(ctx context.Context) (arrow.RecordBatch, error) {
	var answer bytes.Buffer
	err := talkToFunction(ctx, func() error {
		if err := binary.Write(f.requests, binary.LittleEndian, valuesWanted); err != nil {
			return err
		}
		var length uint64
		if err := binary.Read(f.answers, binary.LittleEndian, &length); err != nil {
			return err
		}
		_, err := io.CopyN(&answer, f.answers, int64(length))
		return err
	})
	if err != nil {
		return nil, err
	}
	return arrowipc.ReadAll(ctx, answer.Bytes())
}

func talkToFunction(ctx context.Context, talk func() error) error {
	if err := interruptible(ctx, talk); err != nil {
		return errors.Join(errors.New("the function's process has stopped answering"), err)
	}
	return nil
}
