package dataset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/cache"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/fileformat/parquet"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// reader reads one group.
type reader struct {
	ctx      context.Context
	snapshot *Snapshot
	group    *group
	deleted  *roaring.Bitmap
	files    map[string]*openFile
	columns  map[int]*columnReader
	limit    int
}

type openFile struct {
	store.File
	footer *parquet.File
	where  string
}

// explain names the file in an error of the Parquet reader. What that calls bad input is
// damage here, since the file belongs to the table.
func (f *openFile) explain(err error) error {
	if errors.Is(err, fault.ErrInput) {
		return fault.Damaged("%s is damaged: %v", f.where, err)
	}
	return fault.Wrap(f.where, err)
}

// Open implements table.Snapshot.
func (s *Snapshot) Open(ctx context.Context, fragment uint64) (table.Reader, error) {
	g, err := s.group(fragment)
	if err != nil {
		return nil, err
	}
	if g.tree != nil {
		return &keyedReader{reader: s.newReader(ctx, g)}, nil
	}
	return s.newReader(ctx, g), nil
}

func (s *Snapshot) newReader(ctx context.Context, g *group) *reader {
	return &reader{ctx: ctx, snapshot: s, group: g, files: map[string]*openFile{}, columns: map[int]*columnReader{}}
}

func (r *reader) Deleted() (_ *roaring.Bitmap, err error) {
	if r.deleted == nil {
		r.deleted, err = r.snapshot.deleted(r.ctx, r.group)
	}
	return r.deleted, err
}

func (r *reader) open(d dataFile) (f *openFile, err error) {
	f = r.files[d.File.Name]
	if f != nil {
		return f, nil
	}
	f, err = r.snapshot.openParquet(r.ctx, d)
	if err == nil {
		r.files[d.File.Name] = f
	}
	return f, err
}

func (s *Snapshot) openParquet(ctx context.Context, d dataFile) (f *openFile, err error) {
	if !strings.HasSuffix(d.File.Name, ".parquet") {
		return nil, fault.Unsupported("the data file %s is no Parquet file, and graft reads no other file.format; set that option to parquet, and compact the table with Paimon", d.File.Name)
	}
	f = &openFile{}
	f.File, f.where, err = s.openData(ctx, d.Entry)
	if err != nil {
		return nil, err
	}
	f.footer, err = cache.Get(s.Metadata, f.where, func() (*parquet.File, int64, error) {
		footer, err := parquet.OpenNanos(f.File, f.Size())
		if err != nil {
			return nil, 0, err
		}
		return footer, footer.Size(), nil
	})
	if err == nil && f.footer.Rows() != d.File.Rows {
		err = fault.Input("it has %d rows, and its manifest says %d", f.footer.Rows(), d.File.Rows)
	}
	if err != nil {
		_ = f.Close()
		return nil, f.explain(err)
	}
	return f, nil
}

// assembledColumn is a column that comes from several files.
type assembledColumn interface {
	// read and take are those of columnReader, with its limit.
	read(start int64, n, limit int) (arrow.Array, error)
	take(offsets []uint32, rows int64, limit int) (arrow.Array, error)
	bytes() int64
	needs(rows store.Selection) []store.Need
	close()
}

// columnReader reads a column from a file or from several. Without any it repeats a constant.
type columnReader struct {
	field     schema.Field
	constant  row.Value
	assembled assembledColumn

	file       *openFile
	index      int
	storedType *schema.Type
	// deleted, if set, returns the rows whose values nobody sees.
	deleted func() (*roaring.Bitmap, error)
	// cursors are in the order of their last use. A task may go through a column
	// a few times at once, and each pass keeps a cursor that only moves forward.
	cursors []*parquet.Cursor
	limit   int
}

// column also takes the indexes of table.ByReference.
func (r *reader) column(index int) (*columnReader, error) {
	if cr := r.columns[index]; cr != nil {
		cr.limit = r.limit
		return cr, nil
	}
	if index == sequenceNumberColumn || index == valueKindColumn {
		return r.recordColumn(index)
	}
	s := r.snapshot
	c, byReference := table.ColumnOf(index)
	err := s.checkColumn(c)
	if err != nil {
		return nil, err
	}
	f := s.schema.Fields[c]
	cr := &columnReader{field: f, constant: row.Value{Null: true}, limit: r.limit}
	if key := slices.Index(s.schema.Partition, c); key >= 0 {
		cr.constant = r.group.partition[key]
	} else if f.Type.Streams {
		cr.assembled, err = r.openBlobs(f, byReference)
	} else if providers := s.providers(r.group, f); len(providers) > 1 {
		cr.assembled, err = r.openSplit(f, providers)
	} else if d, at := r.group.fileWith(f.ID); at >= 0 {
		err = r.attach(cr, d, at)
	}
	if err != nil {
		return nil, err
	}
	r.columns[index] = cr
	return cr, nil
}

// attach makes cr read the field at a place among those of a file.
func (r *reader) attach(cr *columnReader, d dataFile, at int) (err error) {
	cr.file, err = r.open(d)
	if err != nil {
		return err
	}
	found := cr.file.footer.Schema().FieldIndices(d.fields[at].Name)
	if len(found) != 1 {
		return cr.file.explain(fault.Input("it should have one column %q", d.fields[at].Name))
	}
	cr.index, cr.storedType = found[0], d.fields[at].Type
	cr.deleted = r.Deleted
	return nil
}

func (c *columnReader) close() {
	for _, cursor := range c.cursors {
		cursor.Close()
	}
	if c.assembled != nil {
		c.assembled.close()
	}
}

// cursor returns the one that is nearest before a row.
func (c *columnReader) cursor(start int64) *parquet.Cursor {
	const most = 4
	best := -1
	for i, each := range c.cursors {
		if each.Position() <= start && (best < 0 || each.Position() > c.cursors[best].Position()) {
			best = i
		}
	}
	if best < 0 && len(c.cursors) < most {
		best, c.cursors = len(c.cursors), append(c.cursors, c.file.footer.Cursor(c.file.File, c.index))
	}
	best = max(best, 0)
	chosen := c.cursors[best]
	c.cursors = append(slices.Delete(c.cursors, best, best+1), chosen)
	return chosen
}

func (c *columnReader) read(start int64, n int) (arrow.Array, error) {
	if c.assembled != nil {
		return c.assembled.read(start, n, c.limit)
	}
	if c.file == nil {
		return c.constant.Repeat(c.field.Type, n)
	}
	if n == 0 {
		return column.Nulls(c.field.Type.Arrow, 0), nil
	}
	cursor := c.cursor(start)
	cursor.Limit = c.limit
	a, err := cursor.Read(start, n)
	if err != nil {
		return nil, c.file.explain(err)
	}
	fitted, err := schema.Fit(a, c.storedType, c.field.Type)
	if errors.Is(err, fault.ErrUnsupported) && c.deleted != nil {
		fitted, err = c.fitLive(a, start)
	}
	if err != nil {
		return nil, fmt.Errorf("%s, column %q: %w", c.file.where, c.field.Name, err)
	}
	return fitted, nil
}

// fitLive converts the rows from start on that are not deleted. Before a change of type, users
// delete the rows that the new type cannot hold. Those get the value of a live row, since the
// column may be NOT NULL, and a file of data evolution keeps its deleted rows.
func (c *columnReader) fitLive(stored arrow.Array, start int64) (arrow.Array, error) {
	deleted, err := c.deleted()
	if err != nil {
		return nil, err
	}
	isLive := func(row uint32) bool { return !deleted.Contains(uint32(start) + row) }
	rows := consecutive(0, stored.Len())
	live := slices.IndexFunc(rows, isLive)
	if live < 0 && c.field.Type.Nullable {
		return column.Nulls(c.field.Type.Arrow, len(rows)), nil
	}
	for i, row := range rows {
		if live >= 0 && !isLive(row) {
			rows[i] = uint32(live)
		}
	}
	stored, err = column.Take(stored, rows)
	if err != nil {
		return nil, err
	}
	return schema.Fit(stored, c.storedType, c.field.Type)
}

// take reads runs of rows that lie close together, and picks from them.
func (c *columnReader) take(offsets []uint32, rows int64) (arrow.Array, error) {
	const runBytes, runRows, widestGap = 4 << 20, 64 << 10, 1 << 10
	if c.assembled != nil {
		return c.assembled.take(offsets, rows, c.limit)
	}
	if c.file == nil || len(offsets) == 0 {
		return c.read(0, len(offsets))
	}
	longest := uint32(min(runRows, 1+runBytes*rows/(1+c.file.footer.ColumnBytes(c.index))))
	var parts []arrow.Array
	var size int64
	for picks := make([]uint32, 0, len(offsets)); len(offsets) > 0; offsets = offsets[len(picks):] {
		if c.limit > 0 && size > int64(c.limit) {
			return nil, column.ErrTooLarge
		}
		first := offsets[0]
		picks = append(picks[:0], 0)
		for _, offset := range offsets[1:] {
			if offset-first >= longest || offset-first-picks[len(picks)-1] > widestGap {
				break
			}
			picks = append(picks, offset-first)
		}
		a, err := c.read(int64(first), int(picks[len(picks)-1])+1)
		if err == nil {
			a, err = column.Take(a, picks)
		}
		if err != nil {
			return nil, err
		}
		parts = append(parts, a)
		size += column.Size(a)
	}
	if len(parts) == 1 {
		return parts[0], nil
	}
	return column.Concat(parts)
}

func int64Array(values []int64) arrow.Array {
	return column.FromValues(arrow.PrimitiveTypes.Int64, values)
}

func (r *reader) Read(c int, start int64, n int) (arrow.Array, error) {
	if f, ok := r.snapshot.lineageField(c); ok {
		return r.lineage(f, start, n, nil)
	}
	cr, err := r.column(c)
	if err != nil {
		return nil, err
	}
	return cr.read(start, n)
}

func (r *reader) Peek(c int, start int64, n int) (arrow.Array, error) { return r.Read(c, start, n) }

func (r *reader) Take(c int, offsets []uint32) (arrow.Array, error) {
	if f, ok := r.snapshot.lineageField(c); ok {
		return r.lineage(f, 0, len(offsets), offsets)
	}
	cr, err := r.column(c)
	if err != nil {
		return nil, err
	}
	return cr.take(offsets, r.group.rows)
}

func (r *reader) Limit(bytes int) { r.limit = bytes }

func (r *reader) Bytes(c int) (int64, error) {
	if _, ok := r.snapshot.lineageField(c); ok {
		return 0, nil
	}
	cr, err := r.column(c)
	if err == nil && cr.assembled != nil {
		return cr.assembled.bytes(), nil
	}
	if err != nil || cr.file == nil {
		return 0, err
	}
	return cr.file.footer.ColumnBytes(cr.index), nil
}

func (r *reader) Close() (err error) {
	for _, c := range r.columns {
		c.close()
	}
	for _, f := range r.files {
		err = errors.Join(err, f.Close())
	}
	clear(r.columns)
	clear(r.files)
	return err
}
