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
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/poison"
)

// The sizes at which the writer ends a page and a row group.
const (
	pageBytes  = 256 << 10
	groupBytes = 64 << 20
	groupRows  = 128 << 10
)

const writerName = "graft"

// FieldIDKey is the key of the field metadata that gives a field its id in a file.
const FieldIDKey = "PARQUET:field_id"

// WriterOptions are the settings of a Writer. The zero value works.
type WriterOptions struct {
	// Codec is Snappy by default.
	Codec Codec
	// OmitArrowSchema leaves out the Arrow schema, so that readers see Parquet's own types.
	OmitArrowSchema bool
	// Workers is the number of columns that are encoded at once.
	Workers int
	// GroupBytes lowers the size at which a row group ends.
	GroupBytes int64
}

// Writer writes one file. It holds one compressed row group in memory.
type Writer struct {
	WriterOptions
	out     io.Writer
	written int64
	meta    footer
	columns [][]*leafWriter
	leaves  []*leafWriter // of all columns, in order
	names   []string
	paths   [][]string
	rows    int64 // of the open row group
	// kept lists the groups that are yet to be copied. While there are any, given counts
	// the rows so far.
	kept  []keptGroup
	given int64
}

// leafWriter collects one leaf's pages for the open row group.
type leafWriter struct {
	steps   []step // from the column down to the leaf
	element element
	stored  arrow.DataType // the type whose bytes the file holds
	top     level
	order   order
	codec   compressor
	// pageBytes is the size at which a page ends.
	pageBytes int

	rep, def, values []byte // of the open page
	entries          int
	dictionary       dictionaryWriter
	pages            chunkBuffer
	chunk            chunk
}

// pageScratch is the memory in which a page is encoded. Leaves share it, since there
// may be thousands of them.
type pageScratch struct {
	page, header, compressed []byte
	indices                  []uint16
}

var pageScratchPool = sync.Pool{New: func() any { return new(pageScratch) }}

// NewWriter starts a file. The schema may have dictionary and extension types,
// which Arrow readers get back.
func NewWriter(out io.Writer, schema *arrow.Schema, options WriterOptions) (*Writer, error) {
	w := &Writer{WriterOptions: options, out: out, meta: footer{createdBy: writerName}}
	if w.GroupBytes <= 0 || w.GroupBytes > groupBytes {
		w.GroupBytes = groupBytes
	}
	if w.Codec.encode == nil {
		w.Codec = snappyCodec
	}
	if !w.OmitArrowSchema {
		var message bytes.Buffer
		if err := ipc.NewWriter(&message, ipc.WithSchema(schema)).Close(); err != nil {
			return nil, err
		}
		w.meta.arrowSchema = base64.StdEncoding.EncodeToString(message.Bytes())
	}
	w.meta.elements = []element{{name: "schema", physical: typeGroup, children: schema.NumFields()}}
	for _, f := range schema.Fields() {
		w.columns, w.names = append(w.columns, nil), append(w.names, f.Name)
		if err := w.describe(column.PlainField(f), nil, nil, level{}); err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
	}
	w.leaves = slices.Concat(w.columns...)
	w.sizePages()
	return w, w.emit([]byte(magic))
}

// sizePages makes the pages of a wide table smaller. Both the writer and a reader hold
// one page of every leaf at a time.
func (w *Writer) sizePages() {
	const allPagesBytes, smallestPage = 16 << 20, 1 << 10
	for _, l := range w.leaves {
		share := int(min(w.GroupBytes/2, allPagesBytes)) / len(w.leaves)
		l.pageBytes = max(smallestPage, min(share, pageBytes))
		l.dictionary.firstSlots = 1 << bits.Len(uint(l.pageBytes/32))
	}
}

func (w *Writer) emit(data []byte) error {
	n, err := w.out.Write(data)
	w.written += int64(n)
	return err
}

// Size is about what the file would take if it ended now.
func (w *Writer) Size() int64 {
	size := w.written
	for _, l := range w.leaves {
		size += int64(l.pages.size + len(l.values))
	}
	return size
}

// Write adds rows: an array for each of the schema's columns.
func (w *Writer) Write(arrays []arrow.Array) error {
	if len(arrays) == 0 {
		return nil
	}
	for len(w.kept) > 0 && arrays[0].Len() > 0 {
		next, rows := w.kept[0], int64(arrays[0].Len())
		n := min(rows, next.end-w.given)
		var err error
		switch {
		case w.given < next.start:
			n = min(rows, next.start-w.given)
			err = w.encode(column.SliceAll(arrays, 0, int(n)))
		case w.given == next.start:
			err = w.copyGroup(next)
		}
		if err != nil {
			return err
		}
		w.given += n
		if w.given == next.end {
			w.kept = w.kept[1:]
		}
		arrays = column.SliceAll(arrays, int(n), int(rows))
	}
	return w.encode(arrays)
}

func (w *Writer) encode(arrays []arrow.Array) error {
	err := forEach(w.Workers, len(w.columns), func(i int) error {
		values, err := column.ToPlain(arrays[i])
		for k := 0; k < len(w.columns[i]) && err == nil; k++ {
			err = w.columns[i][k].write(values)
		}
		return fault.Wrap(fmt.Sprintf("column %q", w.names[i]), err)
	})
	if err != nil {
		return err
	}
	w.rows += int64(arrays[0].Len())
	// The last rows before a kept group are not worth a group of their own.
	nearKept := len(w.kept) > 0 && w.kept[0].start-w.given < groupRows/2
	if w.rows >= groupRows && !nearKept || w.held() >= w.GroupBytes {
		return w.EndGroup()
	}
	return nil
}

// held returns the bytes of the open row group.
func (w *Writer) held() (size int64) {
	for _, l := range w.leaves {
		size += int64(l.pages.size + len(l.values) + len(l.rep) + len(l.def) + l.dictionary.bytes())
	}
	return size
}

func (l *leafWriter) write(values arrow.Array) error {
	shred, err := l.shredder(values, 0, level{})
	if err != nil {
		return err
	}
	const mostRows = 8 << 10
	for row, n := 0, mostRows; row < values.Len(); row, n = row+n, min(2*n, mostRows) {
		n = min(n, values.Len()-row)
		for n > 1 && column.SizeOf(values.Data(), row, n) > int64(l.pageBytes/2) {
			n /= 2
		}
		shred(row, row+n, 0)
		if len(l.values)+l.entries > math.MaxInt32/8*7 {
			return errTooLarge
		}
		if len(l.values)+l.entries >= l.pageBytes {
			l.endPage()
		}
	}
	return nil
}

func (l *leafWriter) endPage() {
	if l.entries == 0 {
		return
	}
	scratch := pageScratchPool.Get().(*pageScratch)
	defer pageScratchPool.Put(scratch)
	page, header := poison.Reuse(scratch.page), pageHeader{entries: l.entries}
	if l.top.rep > 0 {
		page = appendLevels(page, l.rep, bits.Len8(l.top.rep))
	}
	if l.top.def > 0 {
		page = appendLevels(page, l.def, bits.Len8(l.top.def))
	}
	indexed := false
	if l.element.physical != typeBool {
		scratch.indices, indexed = l.dictionary.take(poison.Reuse(scratch.indices), l.values, l.element.width())
	}
	switch {
	case l.element.physical == typeBool:
		page = column.AppendBits(page, l.values)
	case indexed:
		page, header.encoding = l.dictionary.appendIndices(page, scratch.indices), encodingDict
	default:
		page = append(page, l.values...)
	}
	if !indexed { // the values of the dictionary are observed once, when the chunk ends
		l.observe(l.values)
	}
	scratch.page = page
	l.addPage(&l.pages, header, page, scratch)
	l.chunk.entries += int64(l.entries)
	l.rep, l.def, l.values = poison.Reuse(l.rep), poison.Reuse(l.def), poison.Reuse(l.values)
	l.entries = 0
}

// addPage compresses a page.
func (l *leafWriter) addPage(to *chunkBuffer, h pageHeader, page []byte, scratch *pageScratch) {
	stored := l.codec.compress(poison.Reuse(scratch.compressed), page, h.entries)
	scratch.compressed = stored
	h.size, h.uncompressed, h.checksum = len(stored), len(page), crc32.ChecksumIEEE(stored)
	header := thriftWriter{data: poison.Reuse(scratch.header)}
	h.write(&header)
	scratch.header = header.data
	l.chunk.uncompressed += int64(len(header.data) + len(page))
	to.add(header.data)
	to.add(stored)
}

// EndGroup writes out the rows that the writer holds.
func (w *Writer) EndGroup() error {
	if w.rows == 0 {
		return nil
	}
	scratch := pageScratchPool.Get().(*pageScratch)
	defer pageScratchPool.Put(scratch)
	group := rowGroup{rows: w.rows}
	var dictionary chunkBuffer
	for _, l := range w.leaves {
		l.endPage()
		if count := l.dictionary.count(); count > 0 {
			l.addPage(&dictionary, pageHeader{kind: pageDictionary, entries: count}, l.dictionary.values, scratch)
			l.observe(l.dictionary.values)
		}
		c := l.chunk
		c.statistics.known = l.top.rep == 0
		c.physical, c.codec, c.offset = l.element.physical, l.codec.id, w.written
		c.dictionary, c.size = int64(dictionary.size), int64(dictionary.size+l.pages.size)
		for _, part := range []*chunkBuffer{&dictionary, &l.pages} {
			if err := part.drain(w.emit); err != nil {
				return err
			}
		}
		group.chunks = append(group.chunks, c)
		l.chunk = chunk{}
		l.dictionary.reset()
	}
	w.meta.groups, w.rows = append(w.meta.groups, group), 0
	return nil
}

// Close writes the footer. It does not close the underlying writer.
func (w *Writer) Close() error {
	if err := w.EndGroup(); err != nil {
		return err
	}
	var encoded thriftWriter
	w.meta.write(&encoded, w.paths)
	return w.emit(append(binary.LittleEndian.AppendUint32(encoded.data, uint32(len(encoded.data))), magic...))
}

// shredder adds the entries of the slots from one up to another, which must be
// higher. rep is the repetition level of the first.
type shredder func(from, to int, rep uint8)

// shredder serves values, the array at the given depth of the leaf's path, whose
// parent has the level at.
func (l *leafWriter) shredder(values arrow.Array, depth int, at level) (shredder, error) {
	s, absent := l.steps[depth], at.def
	if s.optional {
		at.def++
	}
	present, err := l.presentShredder(values, depth, at)
	if err != nil || !s.optional || values.NullN() == 0 {
		return present, err
	}
	if values.NullN() == values.Len() {
		return func(from, to int, rep uint8) { l.addEntries(to-from, rep, at.rep, absent) }, nil
	}
	valid, offset := values.NullBitmapBytes(), values.Data().Offset()
	bit := func(slot int) byte { return valid[(offset+slot)>>3] >> ((offset + slot) & 7) & 1 }
	return func(from, to int, rep uint8) {
		for ; from < to; rep = at.rep {
			end, set := from+1, bit(from)
			for end < to && bit(end) == set {
				end++
			}
			if set == 1 {
				present(from, end, rep)
			} else {
				l.addEntries(end-from, rep, at.rep, absent)
			}
			from = end
		}
	}, nil
}

func (l *leafWriter) presentShredder(values arrow.Array, depth int, at level) (shredder, error) {
	switch a := values.(type) {
	case *array.Struct:
		return l.shredder(a.Field(l.steps[depth+1].child), depth+1, at)
	case array.ListLike:
		items, err := l.shredder(a.ListValues(), depth+1, at.inList())
		return func(from, to int, rep uint8) {
			for slot := from; slot < to; slot, rep = slot+1, at.rep {
				if start, end := a.ValueOffsets(slot); start == end {
					l.addEntries(1, rep, rep, at.def)
				} else {
					items(int(start), int(end), rep)
				}
			}
		}, err
	}
	encode, err := l.encoder(values)
	return func(from, to int, rep uint8) {
		l.addEntries(to-from, rep, at.rep, at.def)
		l.values = encode(l.values, from, to)
	}, err
}

// addEntries adds n entries, of which the first has a repetition level of its own.
func (l *leafWriter) addEntries(n int, first, rep, def uint8) {
	if l.top.rep > 0 {
		l.rep = appendRepeated(append(l.rep, first), rep, n-1)
	}
	if l.top.def > 0 {
		l.def = appendRepeated(l.def, def, n)
	}
	if def < l.top.def {
		l.chunk.statistics.nulls += int64(n)
	}
	l.entries += n
}

func appendRepeated(dst []byte, v byte, n int) []byte {
	dst = slices.Grow(dst, n)[:len(dst)+n]
	fill(dst[len(dst)-n:], v)
	return dst
}
