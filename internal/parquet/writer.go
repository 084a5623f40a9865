package parquet

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/klauspost/compress/s2"

	"github.com/lakegraft/graft/internal/column"
)

// The sizes at which the writer ends a page and a row group.
const (
	pageBytes  = 1 << 20
	groupBytes = 64 << 20
	groupRows  = 128 << 10
)

// Writer writes one file, with plain pages in Snappy. It holds one compressed
// row group in memory.
type Writer struct {
	out     io.Writer
	written int64
	meta    footer
	columns [][]*leafWriter
	paths   [][]string
	rows    int64 // of the open row group
	scratch []byte
}

// leafWriter collects one leaf's pages for the open row group.
type leafWriter struct {
	steps   []step // from the column down to the leaf
	element element
	stored  arrow.DataType // the type whose bytes the file holds
	top     level

	rep, def, values []byte // of the open page
	entries          int
	pages            []byte
	chunk            chunk
}

// NewWriter starts a file. The schema may have dictionary and extension types,
// which Arrow readers get back.
func NewWriter(out io.Writer, schema *arrow.Schema) (*Writer, error) {
	var message bytes.Buffer
	if err := ipc.NewWriter(&message, ipc.WithSchema(schema)).Close(); err != nil {
		return nil, err
	}
	w := &Writer{out: out, meta: footer{createdBy: "graft", arrowSchema: base64.StdEncoding.EncodeToString(message.Bytes())}}
	w.meta.elements = []element{{name: "schema", physical: typeGroup, children: schema.NumFields()}}
	for _, f := range schema.Fields() {
		w.columns = append(w.columns, nil)
		if err := w.describe(column.PlainField(f), nil, nil, level{}); err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
	}
	return w, w.emit([]byte(magic))
}

func (w *Writer) emit(data []byte) error {
	n, err := w.out.Write(data)
	w.written += int64(n)
	return err
}

// Write adds a batch of the writer's schema.
func (w *Writer) Write(batch arrow.RecordBatch) error {
	var held int
	for i, leaves := range w.columns {
		values, err := column.ToPlain(batch.Column(i))
		for _, l := range leaves {
			if err == nil {
				err = w.writeLeaf(l, values)
			}
			held += len(l.pages) + len(l.values)
		}
		if err != nil {
			return fmt.Errorf("column %q: %w", batch.ColumnName(i), err)
		}
	}
	if w.rows += batch.NumRows(); w.rows >= groupRows || held >= groupBytes {
		return w.endGroup()
	}
	return nil
}

func (w *Writer) writeLeaf(l *leafWriter, values arrow.Array) error {
	shred, err := l.shredder(values, 0, level{})
	if err != nil {
		return err
	}
	for row := range values.Len() {
		if shred(row, 0); len(l.values)+l.entries < pageBytes {
			continue
		}
		if len(l.values)+l.entries > math.MaxInt32/8*7 {
			return errTooLarge
		}
		w.endPage(l)
	}
	return nil
}

func (w *Writer) endPage(l *leafWriter) {
	if l.entries == 0 {
		return
	}
	page := w.scratch[:0]
	if l.top.rep > 0 {
		page = appendLevels(page, l.rep, bits.Len8(l.top.rep))
	}
	if l.top.def > 0 {
		page = appendLevels(page, l.def, bits.Len8(l.top.def))
	}
	if l.element.physical == typeBool {
		l.values = packBits(l.values)
	}
	page = append(page, l.values...)
	packed := s2.EncodeSnappy(l.values[:cap(l.values)], page)
	header := thriftWriter{}
	(&pageHeader{size: len(packed), uncompressed: len(page), entries: l.entries, checksum: crc32.ChecksumIEEE(packed)}).write(&header)
	l.pages = append(append(l.pages, header.data...), packed...)
	l.chunk.entries, l.chunk.uncompressed = l.chunk.entries+int64(l.entries), l.chunk.uncompressed+int64(len(header.data)+len(page))
	w.scratch, l.rep, l.def, l.values, l.entries = page, l.rep[:0], l.def[:0], packed[:0], 0
}

func (w *Writer) endGroup() error {
	group := rowGroup{rows: w.rows}
	for _, leaves := range w.columns {
		for _, l := range leaves {
			w.endPage(l)
			c := l.chunk
			c.physical, c.codec, c.offset, c.size = l.element.physical, codecSnappy, w.written, int64(len(l.pages))
			if err := w.emit(l.pages); err != nil {
				return err
			}
			group.chunks, l.pages, l.chunk = append(group.chunks, c), l.pages[:0], chunk{}
		}
	}
	w.meta.groups, w.rows = append(w.meta.groups, group), 0
	return nil
}

// Close writes the footer. It does not close the underlying writer.
func (w *Writer) Close() error {
	if w.rows > 0 {
		if err := w.endGroup(); err != nil {
			return err
		}
	}
	var encoded thriftWriter
	w.meta.write(&encoded, w.paths)
	return w.emit(append(binary.LittleEndian.AppendUint32(encoded.data, uint32(len(encoded.data))), magic...))
}

// shredder returns a function that adds the entries of one slot of values, the
// array at the given depth of the leaf's path, whose parent has the level at.
func (l *leafWriter) shredder(values arrow.Array, depth int, at level) (func(slot int, rep uint8), error) {
	s, absent := l.steps[depth], at.def
	if s.optional {
		at.def++
	}
	present, err := l.presentShredder(values, depth, at)
	if err != nil || !s.optional || values.NullN() == 0 {
		return present, err
	}
	allNull := values.NullN() == values.Len()
	return func(slot int, rep uint8) {
		if allNull || values.IsNull(slot) {
			l.addEntry(rep, absent)
		} else {
			present(slot, rep)
		}
	}, nil
}

func (l *leafWriter) presentShredder(values arrow.Array, depth int, at level) (func(slot int, rep uint8), error) {
	switch a := values.(type) {
	case *array.Struct:
		return l.shredder(a.Field(l.steps[depth+1].child), depth+1, at)
	case array.ListLike:
		item, err := l.shredder(a.ListValues(), depth+1, at.inList())
		return func(slot int, rep uint8) {
			start, end := a.ValueOffsets(slot)
			if start == end {
				l.addEntry(rep, at.def)
			}
			for i := start; i < end; i, rep = i+1, at.rep+1 {
				item(int(i), rep)
			}
		}, err
	}
	encode, err := l.encoder(values)
	return func(slot int, rep uint8) {
		l.addEntry(rep, at.def)
		l.values = encode(l.values, slot)
	}, err
}

func (l *leafWriter) addEntry(rep, def uint8) {
	l.rep, l.def, l.entries = append(l.rep, rep), append(l.def, def), l.entries+1
}
