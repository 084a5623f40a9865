package dataset

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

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
	// everyColumn, if set, has the table's columns, each of which needs a place in the statistics.
	everyColumn []schema.Field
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

// newStagedFile names a new file, and starts its entry.
func (s *Snapshot) newStagedFile(partition []byte, bucket int32, prefix, suffix string) (f stagedFile, _ error) {
	values, err := row.Decode(partition, s.schema.PartitionTypes())
	if err != nil {
		return f, err
	}
	if err := s.checkNewPartition(partition); err != nil {
		return f, err
	}
	none := meta.Stats{Low: row.Empty, High: row.Empty, Nulls: &[]*int64{}}
	f.Entry = meta.Entry{Version: 2, Partition: partition, Bucket: bucket, Buckets: -1, File: meta.File{
		Name: newName(prefix) + "-0" + suffix, MinKey: row.Empty, MaxKey: row.Empty, KeyStats: none,
		SchemaID: s.schema.ID, ExtraFiles: []string{}, DeletedRows: new(int64), Source: new(int32), Columns: s.lineageColumns(),
	}}
	f.Path = s.bucketDir(values, bucket) + f.Entry.File.Name
	return f, nil
}

// fileLayout is the start of a file's name, and its columns.
type fileLayout struct {
	prefix string
	// leading are fields that the schema lacks. They come before the table's columns.
	leading []schema.Field
	columns []int
}

func (s *Snapshot) dataPrefix() string { return s.schema.Option("data-file.prefix", "data-") }

// newFile starts a data file of some columns.
func (s *Snapshot) newFile(ctx context.Context, partition []byte, bucket int32, columns []int, limits table.Limits) (*fileWriter, error) {
	return s.startFile(ctx, partition, bucket, fileLayout{prefix: s.dataPrefix(), columns: columns}, limits)
}

func (s *Snapshot) startFile(ctx context.Context, partition []byte, bucket int32, layout fileLayout, limits table.Limits) (*fileWriter, error) {
	codec, err := s.codec()
	if err != nil {
		return nil, err
	}
	w := &fileWriter{root: s.store}
	w.stagedFile, err = s.newStagedFile(partition, bucket, layout.prefix, ".parquet")
	if err != nil {
		return nil, err
	}
	// The option is for readers from before Paimon 1.0, which know no table with row ids.
	if s.schema.Is("metadata.stats-dense-store", "false", "true") && !s.schema.TracksRows() {
		w.everyColumn = s.schema.Fields
	}
	var fields []arrow.Field
	for _, f := range layout.leading {
		fields = append(fields, f.Stored())
	}
	for _, c := range layout.columns {
		if stats, wanted := statsOf(s.schema, s.schema.Fields[c], len(fields)); wanted {
			w.stats = append(w.stats, stats)
		}
		fields = append(fields, s.schema.Fields[c].Stored())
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
	if w.everyColumn != nil {
		file.Stats, file.StatsColumns = encodeEveryStat(w.everyColumn, names, bounds), nil
	}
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

// encodeEveryStat is encodeStats with a place for each of fields. For those that are not among
// names, it states neither bounds nor a count.
func encodeEveryStat(fields []schema.Field, names []string, bounds []*row.Bounds) meta.Stats {
	// A NULL is encoded alike in every type.
	unknown := row.NewBounds(schema.RowID.Type)
	all := make([]*row.Bounds, len(fields))
	for i, f := range fields {
		all[i] = unknown
		if at := slices.Index(names, f.Name); at >= 0 {
			all[i] = bounds[at]
		}
	}
	stats := encodeStats(all)
	for i, b := range all {
		if b == unknown {
			(*stats.Nulls)[i] = nil
		}
	}
	return stats
}
