package dataset

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/fileformat/parquet"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// fileWriter writes one data file, and collects its statistics.
type fileWriter struct {
	stagedFile
	root    store.Store
	out     store.Writer
	parquet *parquet.Writer
	stats   []columnStats
}

// columnStats follows one column of a file.
type columnStats struct {
	*row.Bounds
	name  string
	place int
	// length is the characters kept of a string: 0 for no bounds at all, -1 for all.
	length int
}

// statsOf reads the mode of a field's statistics.
func statsOf(d *schema.Schema, f schema.Field, place int) (c columnStats, wanted bool) {
	mode := strings.ToLower(d.Option("fields."+f.Name+".stats-mode", d.Option("metadata.stats-mode", "truncate(16)")))
	c = columnStats{row.NewBounds(f.Type), f.Name, place, -1}
	if _, err := fmt.Sscanf(mode, "truncate(%d)", &c.length); err != nil && mode != "full" {
		c.length = 0
	}
	// pypaimon cannot read a manifest with statistics of the lineage.
	return c, mode != "none" && row.Bounded(f.Type) && !schema.Reserved(f.Name)
}

// fill takes over what the Parquet writer has found.
func (c columnStats) fill(found parquet.Statistics) error {
	c.Nulls = found.Nulls
	if c.length == 0 {
		return nil
	}
	c.Unordered = found.Unbounded
	if found.Bounds == nil {
		return nil
	}
	bounds, err := cast.To(found.Bounds, c.Type.Arrow)
	if err != nil {
		return fmt.Errorf("the bounds of column %q: %w", c.name, err)
	}
	c.Add(bounds)
	if c.length > 0 {
		c.Truncate(c.length)
	}
	return nil
}

func (s *Snapshot) newFile(ctx context.Context, partition []byte, bucket int32, columns []int, limits table.Limits) (*fileWriter, error) {
	codec, err := s.codec()
	if err != nil {
		return nil, err
	}
	values, err := row.Decode(partition, s.schema.PartitionTypes())
	if err != nil {
		return nil, err
	}
	none := meta.Stats{Low: row.Empty, High: row.Empty, Nulls: &[]*int64{}}
	w := &fileWriter{root: s.store}
	w.Entry = meta.Entry{Version: 2, Partition: partition, Bucket: bucket, Buckets: -1, File: meta.File{
		Name: newName(s.schema.Option("data-file.prefix", "data-")) + "-0.parquet", MinKey: row.Empty, MaxKey: row.Empty, KeyStats: none,
		SchemaID: s.schema.ID, ExtraFiles: []string{}, DeletedRows: new(int64), Source: new(int32), Columns: s.lineageColumns(),
	}}
	w.Path = s.bucketDir(values, bucket) + w.Entry.File.Name
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		fields[i] = s.schema.Fields[c].Stored()
		if stats, wanted := statsOf(s.schema, s.schema.Fields[c], i); wanted {
			w.stats = append(w.stats, stats)
		}
	}
	w.out, err = s.store.Create(ctx, w.Path)
	if err != nil {
		return nil, err
	}
	options := parquet.WriterOptions{Codec: codec, OmitArrowSchema: true, Workers: cmp.Or(limits.Workers, runtime.GOMAXPROCS(0)), GroupBytes: limits.Bytes / 2}
	w.parquet, err = parquet.NewWriter(w.out, arrow.NewSchema(fields, nil), options)
	if err != nil {
		w.out.Abort()
		return nil, err
	}
	return w, nil
}

func (w *fileWriter) write(arrays []arrow.Array) error {
	w.Entry.File.Rows += int64(arrays[0].Len())
	return w.parquet.Write(arrays)
}

func (w *fileWriter) close() error {
	if err := w.parquet.Close(); err != nil {
		return err
	}
	var bounds []*row.Bounds
	names := []string{}
	for _, c := range w.stats {
		if err := c.fill(w.parquet.Statistics(c.place)); err != nil {
			return err
		}
		if !c.Unordered {
			bounds, names = append(bounds, c.Bounds), append(names, c.name)
		}
	}
	file := &w.Entry.File
	file.Size, file.Created, file.Stats, file.StatsColumns = w.parquet.Size(), new(time.Now().UnixMilli()), encodeStats(bounds), &names
	return commit.UnlessRemoved(w.root, w.Path, w.out.Close())
}

func encodeStats(bounds []*row.Bounds) meta.Stats {
	var types []*schema.Type
	var low, high []row.Value
	nulls := []*int64{}
	for _, b := range bounds {
		types, low, high, nulls = append(types, b.Type), append(low, b.Low), append(high, b.High), append(nulls, &b.Nulls)
	}
	return meta.Stats{Low: row.Append(nil, types, low), High: row.Append(nil, types, high), Nulls: &nulls}
}

// columnsWriter writes the new columns of a group.
type columnsWriter struct {
	file    *fileWriter // nil if no column needs one
	rows    int64
	places  []int // of the stored columns among those given
	columns []int
	old     *reader // of the files that row groups are copied from, if set
}

// ReplaceColumns implements table.Snapshot.
func (s *Snapshot) ReplaceColumns(ctx context.Context, fragment uint64, columns []int, changed *roaring.Bitmap, limits table.Limits) (table.Writer, error) {
	g, err := s.group(fragment)
	if err != nil {
		return nil, err
	}
	w := &columnsWriter{rows: g.rows, columns: s.storedColumns(columns)}
	if len(w.columns) == 0 {
		return w, nil
	}
	w.file, err = s.newFile(ctx, g.anchor.Partition, g.anchor.Bucket, w.columns, limits)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, c := range w.columns {
		w.places, names = append(w.places, slices.Index(columns, c)), append(names, s.schema.Fields[c].Name)
	}
	e := &w.file.Entry
	e.Buckets, e.File.FirstRowID, e.File.Columns = g.anchor.Buckets, &g.first, &names
	w.keepUnchanged(ctx, s, g, changed)
	return w, nil
}

func (w *columnsWriter) Write(columns []arrow.Array, _ []uint64) error {
	if w.file == nil {
		return nil
	}
	arrays := make([]arrow.Array, len(w.places))
	for i, place := range w.places {
		arrays[i] = columns[place]
	}
	return w.file.write(arrays)
}

func (w *columnsWriter) Close() (table.Staged, error) {
	w.closeOld()
	if w.file == nil {
		return staged{}.encode()
	}
	if rows := w.file.Entry.File.Rows; rows != w.rows {
		return nil, fmt.Errorf("%d rows cannot replace the columns of %d", rows, w.rows)
	}
	if err := w.file.close(); err != nil {
		return nil, err
	}
	return staged{Files: []stagedFile{w.file.stagedFile}}.encode()
}

func (w *columnsWriter) Abort() {
	w.closeOld()
	if w.file != nil {
		w.file.out.Abort()
	}
}
