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
// little-endian uint64, and then an Arrow stream. Python interrupts it if the function raises.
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
			spec.Function = callerFunction(pipe, term.stdin)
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

func callerFunction(requests io.Writer, answers io.Reader) backfill.Function {
	return func(ctx context.Context, inputs arrow.RecordBatch) (arrow.RecordBatch, error) {
		var request, answer bytes.Buffer
		if err := output.WriteArrow(&request, inputs); err != nil {
			return nil, err
		}
		err := interruptible(ctx, func() error {
			length := uint64(request.Len())
			if err := binary.Write(requests, binary.LittleEndian, length); err != nil {
				return err
			}
			if _, err := request.WriteTo(requests); err != nil {
				return err
			}
			if err := binary.Read(answers, binary.LittleEndian, &length); err != nil {
				return err
			}
			_, err := io.CopyN(&answer, answers, int64(length))
			return err
		})
		if err != nil {
			return nil, errors.Join(errors.New("the function's process has stopped answering"), err)
		}
		return arrowipc.ReadAll(ctx, answer.Bytes())
	}
}
