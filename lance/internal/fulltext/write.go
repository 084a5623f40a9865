package fulltext

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/blevesearch/vellum"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// segmentWriter gathers runs, and writes them as partitions.
type segmentWriter struct {
	*builder
	folder     *indexfile.Folder
	partitions int

	// The partition being gathered.
	runs []*run
	docs documents
	size runSize
}

// add takes the next run. It first writes the partition so far if there is no room for more.
func (w *segmentWriter) add(ctx context.Context, r *run) error {
	if r.documents == nil {
		r.base = w.runs[len(w.runs)-1].base
	} else {
		if !w.hasRoomFor(len(r.documents.ids)) {
			if err := w.writePartition(ctx); err != nil {
				return err
			}
		}
		r.base = uint32(len(w.docs.ids))
		if r.base == 0 { // those of a large old partition are not copied
			w.docs = *r.documents
		} else {
			w.docs = documents{append(w.docs.ids, r.documents.ids...), append(w.docs.lengths, r.documents.lengths...)}
		}
		w.Progress(int64(len(r.documents.ids)))
		r.documents = nil
	}
	w.runs = append(w.runs, r)
	w.size.lists += r.size.lists
	w.size.terms += r.size.terms
	w.size.longestList += r.size.longestList
	return nil
}

// hasRoomFor says whether more documents may join the partition. To write it takes memory for
// its documents, a page of each run, its longest list, and the map of its terms. The last two
// are far smaller than the sums over the runs, unless the runs share few terms.
func (w *segmentWriter) hasRoomFor(more int) bool {
	docs := int64(len(w.docs.ids) + more)
	needed := docs*documentBytes + int64(len(w.runs))*runPageBytes + 2*w.size.longestList + w.size.terms
	return needed < w.Memory/4 && w.size.lists < mostPartitionBytes && docs < 1<<31
}

// finish writes the last partition, and the file that lists all.
func (w *segmentWriter) finish(ctx context.Context) error {
	if err := w.writePartition(ctx); err != nil {
		return err
	}
	numbers := make([]int, w.partitions)
	for i := range numbers {
		numbers[i] = i
	}
	list, _ := json.Marshal(numbers) // numbers cannot fail
	return w.writeFile(MetadataFile, metadataSchema, func(out indexfile.Output) error {
		w.nameFormat(out)
		out.SetMetadata(partitionsKey, list)
		out.SetMetadata(paramsKey, w.Params)
		out.SetText(termsFormatKey, "fst")
		// No fragment's documents are to be skipped, since the dead ones were left out.
		none, _ := roaring.New().ToBytes()
		return out.Append(column.New(arrow.BinaryTypes.Binary, 1, nil, arrow.GetBytes([]int32{0, int32(len(none))}), none))
	})
}

func (w *segmentWriter) writeFile(name string, columns *arrow.Schema, fill func(indexfile.Output) error) error {
	return w.folder.Write(name, columns, min(w.Memory/16, mostJobBytes), fill)
}

func (w *segmentWriter) nameFormat(out indexfile.Output) {
	for key, value := range w.metadata() {
		out.SetText(key, value)
	}
}

// writePartition writes the gathered runs, if they have a document.
func (w *segmentWriter) writePartition(ctx context.Context) error {
	docs, runs, number := w.docs, w.runs, uint64(w.partitions)
	w.docs, w.runs, w.size = documents{}, nil, runSize{}
	if len(docs.ids) == 0 {
		return nil
	}
	w.partitions++
	var total uint64
	for _, length := range docs.lengths {
		total += uint64(length)
	}
	var terms termsWriter
	err := w.writeFile(partitionFile(number, "invert"), w.listsSchema(w.Version == V2), func(out indexfile.Output) error {
		w.nameFormat(out)
		return w.writeLists(ctx, out, runs, newWeights(docs.lengths, total), &terms)
	})
	if err != nil {
		return err
	}
	if err := w.writeFile(partitionFile(number, "tokens"), termsSchema, terms.finish); err != nil {
		return err
	}
	return w.writeFile(partitionFile(number, "docs"), docsSchema, func(out indexfile.Output) error {
		out.SetText("total_tokens", strconv.FormatUint(total, 10))
		return out.Append(column.FromValues(uint64Type, docs.ids), column.FromValues(uint32Type, docs.lengths))
	})
}

// termBatch is the pieces of some terms that follow each other.
type termBatch struct {
	terms  binaries
	pieces []piece
	ends   []int // for each term, in pieces
	// columns are the terms' rows in the file of lists, once they are encoded.
	columns []arrow.Array
}

// writeLists merges runs, and encodes batches of their terms side by side.
func (w *segmentWriter) writeLists(ctx context.Context, out indexfile.Output, runs []*run, weights *weights, terms *termsWriter) error {
	if err := terms.start(); err != nil {
		return err
	}
	idle := make(chan *listEncoder, w.workers+1)
	for range cap(idle) {
		idle <- &listEncoder{Spec: w.Spec, weights: weights}
	}
	ordered := pool.Ordered[*termBatch, *termBatch]{
		Workers: w.workers,
		Work: func(_ context.Context, batch *termBatch, emit func(*termBatch) error) error {
			encoder := <-idle
			defer func() { idle <- encoder }()
			batch.columns = encoder.encode(batch)
			return emit(batch)
		},
	}
	for batch, err := range ordered.Run(ctx, w.termBatches(ctx, runs)) {
		if err == nil {
			err = terms.add(&batch.terms)
		}
		if err == nil {
			err = out.Append(batch.columns...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// termBatches yields the merged runs in batches.
func (w *segmentWriter) termBatches(ctx context.Context, runs []*run) iter.Seq2[*termBatch, error] {
	const pieceBytes = 64 // what a piece takes beside its data
	return func(yield func(*termBatch, error) bool) {
		batch, size, wanted := &termBatch{}, int64(0), true
		err := mergeRuns(ctx, w.exchange, runs, func(term []byte, p piece) bool {
			last := batch.terms.len() - 1
			if last < 0 || !bytes.Equal(term, batch.terms.at(last)) {
				if size >= w.jobBytes/16 {
					wanted = yield(batch, nil)
					batch, size = &termBatch{}, 0
				}
				batch.terms.add(term)
				batch.ends = append(batch.ends, 0)
			}
			batch.pieces = append(batch.pieces, p)
			batch.ends[len(batch.ends)-1] = len(batch.pieces)
			size += int64(len(term)+len(p.data)) + pieceBytes
			return wanted
		})
		if wanted {
			yield(batch, err)
		}
	}
}

// termsWriter builds the map from terms to their numbers.
type termsWriter struct {
	builder      *vellum.Builder
	stored       bytes.Buffer
	count, bytes uint64
}

func (t *termsWriter) start() (err error) {
	t.builder, err = vellum.New(&t.stored, nil)
	return err
}

// add takes the next terms, which ascend.
func (t *termsWriter) add(terms *binaries) error {
	for i := range terms.len() {
		if err := t.builder.Insert(terms.at(i), t.count); err != nil {
			return err
		}
		t.count++
	}
	t.bytes += uint64(len(terms.data))
	return nil
}

func (t *termsWriter) finish(out indexfile.Output) error {
	if err := t.builder.Close(); err != nil {
		return err
	}
	data := longEnough(t.stored.Bytes())
	stored := column.New(binaryType, 1, nil, arrow.GetBytes([]int64{0, int64(len(data))}), data)
	return out.Append(stored, column.FromValues(uint32Type, []uint32{uint32(t.count)}), column.FromValues(uint64Type, []uint64{t.bytes}))
}
