package cluster

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/internal/work"
)

// Heap is how a worker manages the memory of its process. Either function may be nil.
type Heap struct {
	// Limit is called with the memory of the tasks, before the first starts.
	Limit func(bytes int64)
	// Release gives garbage back to the system. The scheduler reserves nothing for an idle worker.
	Release func()
}

// worker runs the bundles of one operation, one after another.
type worker struct {
	heap   Heap
	meters meters
	// syncs has the small files that the running bundle has written to the table.
	syncs store.SyncBatch

	// The first bundle sets these.
	id     string
	table  table.Table
	folder store.Store

	snapshots   snapshots
	jobFile     string
	description Description
	previous    Rebuilt
}

// Work is a worker process. It reads bundles from in, one a line, and prints the output of each, in
// which it reports what the tasks fail on. It stops when in ends, so that it does not outlive
// the process that started it, and when the operation is over.
func Work(ctx context.Context, in io.Reader, out io.Writer, heap Heap) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	lines := make(chan string)
	go func() {
		defer stop()
		readLines(ctx, in, lines)
	}()
	w := &worker{heap: heap}
	for {
		line, more := w.await(ctx, lines)
		if !more {
			return nil
		}
		answer, err := w.answer(ctx, line)
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintln(out, answer); err != nil {
			return err
		}
	}
}

func readLines(ctx context.Context, in io.Reader, lines chan<- string) {
	reader := bufio.NewReader(in)
	for {
		line, err := reader.ReadString('\n')
		if err != nil {
			return
		}
		select {
		case lines <- line:
		case <-ctx.Done():
			return
		}
	}
}

// A scheduler cannot address a worker to tell it that the operation is over. So an idle one looks
// whether the folder is still there, ever more rarely. It gives up in the end, as that of a
// coordinator that was killed stays.
const (
	firstLook = 500 * time.Millisecond
	lastLook  = 5 * time.Minute
)

// await returns the next line, unless the worker should stop.
func (w *worker) await(ctx context.Context, lines <-chan string) (line string, more bool) {
	for pause := firstLook; pause < lastLook; pause *= 2 {
		select {
		case line := <-lines:
			return line, true
		case <-ctx.Done():
			return "", false
		case <-time.After(pause):
		}
		if w.isOver(ctx) {
			break
		}
		if pause == firstLook && w.heap.Release != nil {
			w.heap.Release()
		}
	}
	return "", false
}

func (w *worker) isOver(ctx context.Context) bool {
	if w.jobFile == "" {
		return false
	}
	_, err := w.folder.Stat(ctx, w.jobFile)
	return errors.Is(err, fs.ErrNotExist)
}

// answer runs the bundle of a line, and returns the line of its output.
func (w *worker) answer(ctx context.Context, line string) (string, error) {
	var b bundle
	data, err := base64.StdEncoding.DecodeString(strings.TrimSpace(line))
	if err = cmp.Or(err, Decode(data, &b)); err != nil {
		return "", err
	}
	defer store.LimitsFor(b.Memory, 1).Grant()()
	fault.SetCaller(b.Caller)
	results, err := w.run(ctx, &b)
	if ctx.Err() != nil { // not a failure of the tasks, so the relay may try again
		return "", ctx.Err()
	}
	data, err = Encode(output{results, FailureOf(err), w.meters.take()})
	return base64.StdEncoding.EncodeToString(data), err
}

// run leaves no file in the table unless all of the tasks succeed.
func (w *worker) run(ctx context.Context, b *bundle) (results []work.Result, err error) {
	defer fault.Recover(&err)
	err = w.open(ctx, b)
	if err == nil {
		err = w.readDescription(ctx, b)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Input("a worker of the cluster cannot see %s; keep the table on storage that every node shares", b.Table.Location)
	}
	if err != nil {
		return nil, err
	}
	shared := exchange.NewShared(w.folder)
	defer shared.Close()
	p := Process{Table: w.table, Folder: w.folder, Exchange: shared, Wrap: w.meters.table.Wrap, Tasks: b.Tasks, Enclosure: b.Enclosure, Previous: w.previous, snapshots: &w.snapshots}
	w.previous = nil
	job, err := w.description.Rebuild(ctx, p)
	if err != nil {
		return nil, err
	}
	defer job.Close()
	results, err = work.Goroutines(1).Run(ctx, job, b.Tasks, func() {})
	err = cmp.Or(err, w.syncs.Sync())
	if err == nil {
		err = cmp.Or(shared.Seal(), b.saveResults(ctx, w.folder, results), ctx.Err())
	}
	if err != nil {
		commit.Discard(ctx, w.table.Store(), job.StagedFiles(work.FilesOf(results)), nil)
		return nil, err
	}
	w.previous = job
	return results, nil
}

// open opens the table and the folder, unless an earlier bundle has.
func (w *worker) open(ctx context.Context, b *bundle) error {
	if w.id == b.ID {
		return nil
	}
	if w.id != "" {
		return errors.New("a worker was given the tasks of two operations")
	}
	if w.heap.Limit != nil {
		w.heap.Limit(b.Memory)
	}
	target, err := b.Table.Open(ctx, nil)
	if err != nil {
		return err
	}
	folder, err := Folder(ctx, target, b.ID)
	if err != nil {
		return err
	}
	w.id = b.ID
	w.table = target.With(w.meters.table.Wrap).With(w.syncs.Wrap)
	w.folder = w.meters.exchange.Wrap(folder)
	return nil
}

func (w *worker) readDescription(ctx context.Context, b *bundle) error {
	if w.jobFile == b.JobFile {
		return nil
	}
	data, err := store.ReadAll(ctx, w.folder, b.JobFile)
	if err != nil {
		return fault.Wrap("on a worker of the cluster", err)
	}
	var description Description
	if err := Decode(data, &description); err != nil {
		return err
	}
	w.jobFile = b.JobFile
	w.description = description
	return nil
}
