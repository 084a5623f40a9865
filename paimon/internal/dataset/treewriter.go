package dataset

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// treeFiles says what files a treeWriter makes.
type treeFiles struct {
	tree    treeID
	buckets int32
	level   int32
	// source is the files' _FILE_SOURCE.
	source  int32
	maxRows int64
	limits  table.Limits
	// written is told of each file as it is begun.
	written *table.Pending
}

// treeWriter writes records, which come in the order of their keys, to data files or to
// files of the changelog.
type treeWriter struct {
	treeFiles
	ctx      context.Context
	snapshot *Snapshot
	prefix   string
	// keyCopies are the columns of which the files have a copy in front.
	keyCopies []int

	file *fileWriter
	done []stagedFile
	// retractions has their offsets, by the name of the file.
	retractions map[string]*roaring.Bitmap
}

func (s *Snapshot) newTreeWriter(ctx context.Context, files treeFiles, isChangelog bool) *treeWriter {
	w := &treeWriter{treeFiles: files, ctx: ctx, snapshot: s, prefix: s.dataPrefix(), retractions: map[string]*roaring.Bitmap{}}
	w.maxRows = min(cmp.Or(w.maxRows, table.DefaultFragmentRows), s.targetFileRows())
	if isChangelog {
		w.prefix = s.schema.Option("changelog-file.prefix", "changelog-")
		w.level = 0
	}
	if !s.schema.Enabled("data-file.thin-mode") {
		w.keyCopies = s.schema.Key
	}
	return w
}

// treeFileBytes is the size at which a file of a primary-key table ends.
func (s *Snapshot) treeFileBytes() int64 { return s.schema.Number("target-file-size", 128<<20) }

func (w *treeWriter) write(columns []arrow.Array, sequences []int64, kinds []int8) error {
	for from := 0; from < len(kinds); {
		if w.file == nil {
			if err := w.start(w.snapshot.keyAt(columns, from)); err != nil {
				return err
			}
		}
		file := &w.file.Entry.File
		to := from + int(min(int64(len(kinds)-from), w.maxRows-file.Rows))
		file.MaxKey = w.snapshot.keyAt(columns, to-1)
		file.MinSequence = min(file.MinSequence, slices.Min(sequences[from:to]))
		file.MaxSequence = max(file.MaxSequence, slices.Max(sequences[from:to]))
		retractions := w.retractions[file.Name]
		for i, kind := range kinds[from:to] {
			if kind&1 == 1 {
				retractions.Add(uint32(file.Rows) + uint32(i))
			}
		}
		part := column.SliceAll(columns, from, to)
		own := []arrow.Array{int64Array(sequences[from:to]), column.FromValues(arrow.PrimitiveTypes.Int8, kinds[from:to])}
		if err := w.file.write(slices.Concat(choose(part, w.keyCopies), own, part)); err != nil {
			return err
		}
		if file.Rows == w.maxRows || w.file.parquet.Size() >= w.snapshot.treeFileBytes() {
			if err := w.endFile(); err != nil {
				return err
			}
		}
		from = to
	}
	return w.ctx.Err()
}

func (w *treeWriter) start(firstKey []byte) (err error) {
	const firstKeyID = 1<<30 - 1
	s := w.snapshot
	var leading []schema.Field
	for _, c := range w.keyCopies {
		f := s.schema.Fields[c]
		leading = append(leading, schema.Field{ID: firstKeyID + f.ID, Name: "_KEY_" + f.Name, Type: f.Type})
	}
	layout := fileLayout{prefix: w.prefix, leading: append(leading, sequenceNumberField, valueKindField), columns: table.AllColumns(s)}
	w.file, err = s.startFile(w.ctx, w.tree.Partition, w.tree.Bucket, layout, w.limits)
	if err != nil {
		return err
	}
	w.written.Add(w.file.Path)
	w.file.Entry.Buckets = w.buckets
	file := &w.file.Entry.File
	file.Level = w.level
	file.Source = new(w.source)
	file.MinKey = firstKey
	file.MinSequence = math.MaxInt64
	file.MaxSequence = math.MinInt64
	w.retractions[file.Name] = roaring.New()
	return nil
}

// endFile completes the current file, if there is one.
func (w *treeWriter) endFile() error {
	if w.file == nil {
		return nil
	}
	if err := w.file.close(); err != nil {
		return err
	}
	d := w.snapshot.schema
	bounds := make([]*row.Bounds, len(d.Key))
	for i, c := range d.Key {
		stats := columnStats{Bounds: row.NewBounds(d.Fields[c].Type), name: d.Fields[c].Name}
		found := w.file.parquet.Statistics(len(w.keyCopies) + 2 + c)
		if row.Bounded(stats.Type) && !found.Unbounded {
			stats.length = -1
		}
		if err := stats.fill(found); err != nil {
			return err
		}
		bounds[i] = stats.Bounds
	}
	file := &w.file.Entry.File
	file.KeyStats = encodeStats(bounds)
	file.DeletedRows = new(int64(w.retractions[file.Name].GetCardinality()))
	w.done = append(w.done, w.file.stagedFile)
	w.file = nil
	return nil
}

// abort gives up a file that has not been ended.
func (w *treeWriter) abort() {
	if w.file != nil {
		w.file.out.Abort()
	}
}
