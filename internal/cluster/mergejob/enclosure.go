package mergejob

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/binary"
	"io"
	"sync"

	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// What grows with the table or the source does not go to every worker. The description has only
// the sizes of the source's blocks. Each bundle brings its own fragments, and the places of its
// own blocks.

// enclosure is what one bundle brings.
type enclosure struct {
	// Planned is an excerpt of the snapshot that the plan is for. Newer is set after a lost race.
	Planned, Newer []byte
	Blocks         []storedBlock
}

// storedBlock says where a block is in the exchange.
type storedBlock struct {
	Number                          int
	Keys, Tested, Carried, Deferred exchange.Ref
}

// encloser implements cluster.Encloser for one round of tasks.
type encloser struct {
	job *task.Job
	// excerpters are those of the job's Snapshot and, if it has one, of Older.
	excerpters func() (snapshot, older table.Excerpter)
}

var _ cluster.Encloser = encloser{}

func newEncloser(job *task.Job) encloser {
	return encloser{job, sync.OnceValues(func() (snapshot, older table.Excerpter) {
		if job.Older != nil {
			older = job.Older.Excerpter()
		}
		return job.Snapshot.Excerpter(), older
	})}
}

func (x encloser) Enclose(tasks []work.Task) (_ any, err error) {
	own := make([]task.Task, len(tasks))
	for i, t := range tasks {
		own[i] = bare(t)
	}
	needs := x.job.NeedsOf(own)
	e := &enclosure{}
	for _, number := range needs.Blocks {
		b := &x.job.Blocks[number]
		e.Blocks = append(e.Blocks, storedBlock{number, b.Keys, b.Tested, b.Carried, b.Deferred})
	}
	snapshot, older := x.excerpters()
	e.Planned, err = snapshot(needs.Wanted)
	if err == nil && older != nil {
		e.Newer = e.Planned
		e.Planned, err = older(needs.Wanted)
	}
	return e, err
}

// snapshots opens the excerpts. newer may be nil.
func (e *enclosure) snapshots(ctx context.Context, t table.Table) (planned, newer table.Snapshot, err error) {
	planned, err = t.OpenExcerpt(ctx, e.Planned)
	if err == nil && e.Newer != nil {
		newer, err = t.OpenExcerpt(ctx, e.Newer)
	}
	return planned, newer, err
}

// outlineFields is the number of a block's fields that an outline has.
const outlineFields = 6

// outlineOf returns all of blocks but their places. It takes a few bytes for each: every field is
// stored as its difference from the block before, and these mostly repeat.
func outlineOf(blocks []task.Block) ([]byte, error) {
	var differences []byte
	var previous [outlineFields]int64
	for _, b := range blocks {
		fields := [outlineFields]int64{int64(b.Split), b.FirstRow, int64(b.Rows), int64(b.Group), b.RowBytes, b.KeyBytes}
		for i, field := range fields {
			differences = binary.AppendVarint(differences, field-previous[i])
		}
		previous = fields
	}
	var outline bytes.Buffer
	w, err := flate.NewWriter(&outline, flate.BestSpeed)
	if err != nil {
		return nil, err
	}
	_, _ = w.Write(differences) // Close returns the same error
	err = w.Close()
	return outline.Bytes(), err
}

// blocks is the reverse of outlineOf. Only the enclosed blocks have their places.
func (e *enclosure) blocks(outline []byte) (blocks []task.Block, _ error) {
	differences, err := io.ReadAll(flate.NewReader(bytes.NewReader(outline)))
	if err != nil {
		return nil, err
	}
	var f [outlineFields]int64
	for rest := bytes.NewReader(differences); rest.Len() > 0; {
		for i := range f {
			difference, err := binary.ReadVarint(rest)
			if err != nil {
				return nil, err
			}
			f[i] += difference
		}
		blocks = append(blocks, task.Block{Split: int(f[0]), FirstRow: f[1], Rows: int(f[2]), Group: int(f[3]), RowBytes: f[4], KeyBytes: f[5]})
	}
	for _, stored := range e.Blocks {
		b := &blocks[stored.Number]
		b.Keys = stored.Keys
		b.Tested = stored.Tested
		b.Carried = stored.Carried
		b.Deferred = stored.Deferred
	}
	return blocks, nil
}
