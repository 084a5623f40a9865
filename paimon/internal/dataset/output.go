package dataset

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// recordOutput collects records of the inputs of a merge by key, and reads their values a
// batch at a time.
type recordOutput struct {
	inputs []*input
	// write takes all of the table's columns. It is nil where the records are not wanted.
	write func(columns []arrow.Array, sequences []int64, kinds []int8) error
	// skipped says which kinds of record are not wanted.
	skipped [kindDelete + 1]bool
	// batchRows is the most rows of one write.
	batchRows int
	// frugal says that the pages of all columns of all inputs would not fit in memory together.
	frugal bool

	// picks have an input for their chunk, and an offset for their row.
	picks     []column.Pick
	sequences []int64
	kinds     []int8
}

// newRecordOutput sizes the batches of an output that may use so much memory.
func newRecordOutput(inputs []*input, batchBytes, memory int64) *recordOutput {
	// expansion is a guess at how much larger a file is in memory. Reads are also limited by size.
	const mostRows, expansion, pageBytes = 32 << 10, 4, 1 << 20
	rowBytes := int64(1)
	levels := map[int32]int64{} // only one file of a level is open at a time, except in level 0
	for _, in := range inputs {
		if in.run != nil {
			rows, bytes := in.run.size()
			rowBytes = max(rowBytes, bytes/rows)
			continue
		}
		bytes := expansion * in.file.anchor.File.Size
		rowBytes = max(rowBytes, bytes/max(in.file.rows, 64))
		pages := min(bytes, int64(len(in.snapshot.schema.Fields))*pageBytes)
		if level := in.file.level(); level == 0 {
			levels[0] += pages
		} else {
			levels[level] = max(levels[level], pages)
		}
	}
	var pages int64
	for _, bytes := range levels {
		pages += bytes
	}
	return &recordOutput{inputs: inputs, batchRows: int(min(mostRows, 1+batchBytes/rowBytes)), frugal: pages > 2*memory}
}

func (o *recordOutput) add(r record, sequence int64, kind int8) {
	if o.write != nil && !o.skipped[kind&3] {
		o.picks = append(o.picks, column.Pick{Chunk: uint32(r.index), Row: r.offset()})
		o.sequences = append(o.sequences, sequence)
		o.kinds = append(o.kinds, kind)
	}
}

// flushIfFull writes the records if they make a batch.
func (o *recordOutput) flushIfFull() error {
	if len(o.picks) < o.batchRows {
		return nil
	}
	return o.flush()
}

func (o *recordOutput) flush() error {
	done := 0
	build := func(from, to int) ([]arrow.Array, error) { return o.gather(o.picks[from:to]) }
	err := column.InBatches(len(o.picks), o.batchRows, build, func(columns []arrow.Array) error {
		from := done
		done += columns[0].Len()
		return o.write(columns, o.sequences[from:done], o.kinds[from:done])
	})
	// The writer may keep what it was given.
	o.picks = o.picks[:0]
	o.sequences = make([]int64, 0, len(o.sequences))
	o.kinds = make([]int8, 0, len(o.kinds))
	for _, in := range o.inputs {
		if in.ended {
			in.close()
		}
	}
	return err
}

// chunk is where some records of a batch come from: a block of a run, or some offsets of a file.
type chunk struct {
	block      []arrow.Array
	start, end int64
	file       *input
	offsets    []uint32
}

// gather returns all columns of some records.
func (o *recordOutput) gather(records []column.Pick) ([]arrow.Array, error) {
	chunks, picks, err := o.locate(records)
	if err != nil {
		return nil, err
	}
	first, last := int(picks[0].Row), int(picks[len(picks)-1].Row)
	if len(chunks) == 1 && chunks[0].block != nil && last-first == len(picks)-1 {
		return column.SliceAll(chunks[0].block, first, last+1), nil
	}
	var budget column.Budget
	columns := make([]arrow.Array, len(o.inputs[0].snapshot.schema.Fields))
	for c := range columns {
		parts := make([]arrow.Array, len(chunks))
		for i := range chunks {
			parts[i], err = o.readChunk(&chunks[i], c)
			if err != nil {
				return nil, err
			}
		}
		columns[c] = parts[0]
		if len(chunks) > 1 || chunks[0].block != nil {
			columns[c], err = column.Gather(parts, picks)
		}
		if err == nil {
			err = budget.Spend(columns[c])
		}
		if err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// locate returns the chunks that some records are in, and the place of each among them.
func (o *recordOutput) locate(records []column.Pick) (chunks []chunk, picks []column.Pick, _ error) {
	latest := make([]int, len(o.inputs)) // the last chunk of each input, counted from 1
	picks = make([]column.Pick, len(records))
	for i, r := range records {
		in, row := o.inputs[r.Chunk], int64(r.Row)
		if latest[r.Chunk] == 0 || in.run != nil && row >= chunks[latest[r.Chunk]-1].end {
			next := chunk{file: in}
			if in.run != nil {
				block, start, err := in.run.block(row)
				if err != nil {
					return nil, nil, err
				}
				next = chunk{block: block, start: start, end: in.run.endOfBlock(row)}
			}
			chunks = append(chunks, next)
			latest[r.Chunk] = len(chunks)
		}
		from := &chunks[latest[r.Chunk]-1]
		picks[i] = column.Pick{Chunk: uint32(latest[r.Chunk] - 1), Row: uint32(row - from.start)}
		if from.block == nil {
			picks[i].Row = uint32(len(from.offsets))
			from.offsets = append(from.offsets, r.Row)
		}
	}
	return chunks, picks, nil
}

func (o *recordOutput) readChunk(from *chunk, c int) (arrow.Array, error) {
	if from.block != nil {
		return from.block[c], nil
	}
	r, offsets := from.file.reader, from.offsets
	if o.frugal {
		defer r.freePages(c)
	}
	if n := len(offsets); int(offsets[n-1]-offsets[0]) == n-1 {
		return r.Read(c, int64(offsets[0]), n)
	}
	return r.Take(c, offsets)
}

// freePages drops what the reader has decoded of a column.
func (r *reader) freePages(c int) {
	if cr := r.columns[c]; cr != nil {
		for _, cursor := range cr.cursors {
			cursor.Close()
		}
	}
}

// valuesOf returns all columns of one record, for a message.
func valuesOf(r record) ([]arrow.Array, error) {
	return (&recordOutput{inputs: []*input{r.input}}).gather([]column.Pick{{Row: r.offset()}})
}
