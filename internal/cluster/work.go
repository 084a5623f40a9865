package cluster

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed/project"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// Work is a task process: it reads a bundle from in, runs it and prints its
// output, in which it reports what the tasks fail on. It stops when in ends, so
// that it does not outlive a worker that is killed. Before the tasks start it
// calls limit with their memory.
func Work(ctx context.Context, in io.Reader, out io.Writer, formats Formats, limit func(int64)) error {
	lines := bufio.NewReader(in)
	line, err := lines.ReadString('\n')
	if err != nil {
		return fault.Input("expected a task on standard input: %w", err)
	}
	var b bundle
	data, err := base64.StdEncoding.DecodeString(strings.TrimSpace(line))
	if err = cmp.Or(err, Decode(data, &b)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, lines)
		stop()
	}()
	limit(b.Memory)
	fault.SetCaller(b.Caller)
	var meter store.Meter
	results, err := b.run(store.WithWrapper(ctx, meter.Wrap), formats)
	if ctx.Err() != nil { // not a failure of the tasks, so the relay may try again
		return ctx.Err()
	}
	data, err = Encode(output{results, FailureOf(err), meter.Read.Load(), meter.Written.Load()})
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, base64.StdEncoding.EncodeToString(data))
	return err
}

// run leaves no file in the table unless all of the tasks succeed.
func (b *bundle) run(ctx context.Context, formats Formats) (results []task.Result, err error) {
	defer fault.Recover(&err)
	folder, err := Folder(ctx, b.Table, b.ID)
	if err != nil {
		return nil, err
	}
	job, err := b.job(ctx, folder, formats)
	if err != nil {
		return nil, err
	}
	defer job.Feed.Close()
	shared := exchange.NewShared(folder)
	defer shared.Close()
	job.Exchange = shared
	results, err = task.Goroutines(1).Run(ctx, job, b.Tasks, func() {})
	if err == nil {
		err = cmp.Or(shared.Seal(), b.saveResults(ctx, folder, results), ctx.Err())
	}
	if err != nil {
		for _, r := range results {
			job.Snapshot.Discard(context.WithoutCancel(ctx), r.Staged)
		}
		return nil, err
	}
	return results, nil
}

// job rebuilds the coordinator's job, but for its exchange.
func (b *bundle) job(ctx context.Context, folder store.Store, formats Formats) (*task.Job, error) {
	var d description
	data, err := store.ReadAll(ctx, folder, b.Description)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Input("a worker of the cluster cannot see %s; keep the table on storage that every node shares", b.Table)
	}
	if err != nil {
		return nil, fault.Wrap("on a worker of the cluster", err)
	}
	if err := Decode(data, &d); err != nil {
		return nil, err
	}
	source, err := ipc.NewReader(bytes.NewReader(d.SourceSchema))
	if err != nil {
		return nil, err
	}
	target, err := formats.Target(ctx, b.Table)
	if err != nil {
		return nil, err
	}
	job := task.NewJob()
	job.Layout, job.DryRun, d.Reading.Table = d.Layout, d.DryRun, formats.Source
	planned, err := reopen(ctx, target, cmp.Or(d.Older, d.Version))
	var newer table.Snapshot
	if err == nil && d.Older > 0 {
		newer, err = reopen(ctx, target, d.Version)
	}
	if err != nil {
		return nil, err
	}
	request := d.Request.Unpack()
	q, err := project.Parse(d.Projection, request.Now)
	if err != nil {
		return nil, err
	}
	received, err := files.OpenSplits(ctx, column.PlainSchema(source.Schema()), d.SourceGaps, b.Splits, d.Reading)
	if err != nil {
		return nil, err
	}
	job.Feed, err = q.Over(received)
	if err != nil {
		return nil, err
	}
	if err = job.Bind(request, planned, newer); err == nil && digest(job.Snapshot) != d.Columns {
		err = fault.Conflict("another writer changed the table's columns during the merge; run it again")
	}
	if err != nil {
		_ = job.Feed.Close()
	}
	return job, err
}

// reopen opens a version that the coordinator has read.
func reopen(ctx context.Context, target table.Located, version uint64) (table.Snapshot, error) {
	snapshot, err := target.Snapshot(ctx, version)
	if errors.Is(err, fault.ErrInput) {
		return nil, fault.Conflict("version %d was removed during the merge; run it again", version)
	}
	return snapshot, err
}
