package file

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/cache"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

const (
	// tailGuess is the size of the first read, which holds all the metadata of
	// most files.
	tailGuess = 64 << 10
	// maxRows bounds row counts, so that arithmetic on them cannot overflow.
	maxRows = 1 << 40
)

// Reader is an open file. It may be shared between goroutines.
type Reader struct {
	source  io.ReaderAt
	name    string
	size    int64
	version Version
	// pages, if set, keeps what small reads return.
	pages *cache.Cache

	tail       []byte // the end of the file, with all column metadata
	metadataAt int64  // where that metadata starts
	globals    []Span
	columns    []lazyColumn
	descriptor func() (*pb.FileDescriptor, error)
}

type lazyColumn struct {
	span   Span
	once   sync.Once
	column *Column
	err    error
}

// Column is the metadata of one column.
type Column struct {
	Pages []Page
	Rows  int64 // of all pages
	Bytes int64 // of all page buffers
	Blob  bool  // a 2.0 column whose pages hold the positions of blobs
}

// Page is a run of rows encoded together. Its buffers lie inside the file.
type Page struct {
	FirstRow, Rows int64
	Buffers        []Span

	encoding *pb.Encoding
}

// Open reads the metadata of a file of the given size. The name is for messages.
func Open(source io.ReaderAt, size int64, name string) (*Reader, error) {
	r := &Reader{source: source, name: name, size: size}
	r.descriptor = sync.OnceValues(r.readDescriptor)
	if size < footerSize {
		return nil, r.Damaged(0, "%d bytes are too few for a Lance file", size)
	}
	if err := r.extendTail(max(0, size-tailGuess)); err != nil {
		return nil, err
	}
	le := binary.LittleEndian
	footer := r.tail[len(r.tail)-footerSize:]
	if string(footer[36:]) != magic {
		return nil, r.Damaged(size-4, "it does not end like a Lance file")
	}
	var err error
	r.version, err = VersionOf(uint32(le.Uint16(footer[32:])), uint32(le.Uint16(footer[34:])))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if le.Uint64(footer) > uint64(size) {
		return nil, r.Damaged(size-footerSize, "the metadata starts past the end")
	}
	r.metadataAt = int64(le.Uint64(footer))
	if err := r.extendTail(r.metadataAt); err != nil {
		return nil, err
	}
	columns, err := r.readTable(le.Uint64(footer[8:]), le.Uint32(footer[28:]))
	if err != nil {
		return nil, err
	}
	r.columns = make([]lazyColumn, len(columns))
	for i, span := range columns {
		r.columns[i].span = span
	}
	r.globals, err = r.readTable(le.Uint64(footer[16:]), le.Uint32(footer[24:]))
	if err != nil {
		return nil, err
	}
	return r, nil
}

func (r *Reader) tailStart() int64 { return r.size - int64(len(r.tail)) }

func (r *Reader) extendTail(start int64) error {
	missing := r.tailStart() - start
	if missing <= 0 {
		return nil
	}
	tail := make([]byte, r.size-start)
	if err := r.ReadAt(tail[:missing], start); err != nil {
		return err
	}
	copy(tail[missing:], r.tail)
	r.tail = tail
	return nil
}

func (r *Reader) readTable(offset uint64, entries uint32) ([]Span, error) {
	table, err := r.Span(offset, uint64(entries)*entrySize)
	if err != nil {
		return nil, err
	}
	data, err := r.Bytes(table)
	if err != nil {
		return nil, err
	}
	spans := make([]Span, entries)
	for i := range spans {
		entry := data[i*entrySize:]
		spans[i], err = r.Span(binary.LittleEndian.Uint64(entry), binary.LittleEndian.Uint64(entry[8:]))
		if err != nil {
			return nil, err
		}
	}
	return spans, nil
}

// Name returns the name given to Open.
func (r *Reader) Name() string { return r.name }

// Size returns the length of the file in bytes.
func (r *Reader) Size() int64 { return r.size }

// Version returns the file's format.
func (r *Reader) Version() Version { return r.version }

// NumColumns returns the number of columns.
func (r *Reader) NumColumns() int { return len(r.columns) }

// Damaged makes the error for a fault found at or near an offset.
func (r *Reader) Damaged(offset int64, format string, args ...any) error {
	return fault.Damaged("%s is damaged at byte %d: %s; restore it from a copy or use an earlier version of the table",
		r.name, offset, fmt.Sprintf(format, args...))
}

// Span checks that a range named by the file lies inside it.
func (r *Reader) Span(offset, size uint64) (Span, error) {
	if offset > uint64(r.size) || size > uint64(r.size)-offset {
		return Span{}, r.Damaged(int64(min(offset, uint64(r.size))), "%d bytes at %d run past the end", size, offset)
	}
	return Span{int64(offset), int64(size)}, nil
}

// ReadAt fills dst from the file.
func (r *Reader) ReadAt(dst []byte, offset int64) error {
	if _, err := r.Span(uint64(offset), uint64(len(dst))); err != nil || len(dst) == 0 {
		return err
	}
	if offset >= r.tailStart() {
		copy(dst, r.tail[offset-r.tailStart():])
		return nil
	}
	if r.pages == nil || len(dst) > largestKeptRead {
		return r.readSource(dst, offset)
	}
	kept, err := cache.Get(r.pages, place{r.name, Span{offset, int64(len(dst))}}, func() ([]byte, int64, error) {
		err := r.readSource(dst, offset)
		return bytes.Clone(dst), int64(len(dst)), err
	})
	copy(dst, kept)
	return err
}

func (r *Reader) readSource(dst []byte, offset int64) error {
	n, err := r.source.ReadAt(dst, offset)
	switch {
	case n == len(dst):
		return nil
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
		return r.Damaged(offset+int64(n), "it is shorter than the expected %d bytes", r.size)
	}
	return fmt.Errorf("read %s: %w", r.name, err)
}

// Remote reports whether reads are slow unless they are announced with Expect.
func (r *Reader) Remote() bool {
	_, remote := r.source.(store.Remote)
	return remote
}

// Source returns what was given to Open.
func (r *Reader) Source() io.ReaderAt { return r.source }

// Expect announces reads of the ranges, in ascending order.
func (r *Reader) Expect(ranges []store.Range) { store.Expect(r.source, ranges...) }

// Bytes returns a span's content, which must not be changed.
func (r *Reader) Bytes(span Span) ([]byte, error) {
	if _, err := r.Span(uint64(span.Offset), uint64(span.Size)); err != nil {
		return nil, err
	}
	if at := span.Offset - r.tailStart(); at >= 0 {
		return r.tail[at : at+span.Size : at+span.Size], nil
	}
	data := make([]byte, span.Size)
	return data, r.ReadAt(data, span.Offset)
}

// Global returns a global buffer, which must not be changed.
func (r *Reader) Global(number int) ([]byte, error) {
	if number < 0 || number >= len(r.globals) {
		return nil, r.Damaged(r.size-footerSize, "it has no global buffer %d", number)
	}
	return r.Bytes(r.globals[number])
}

func (r *Reader) readDescriptor() (*pb.FileDescriptor, error) {
	data, err := r.Global(0)
	if err != nil {
		return nil, err
	}
	descriptor := &pb.FileDescriptor{}
	if proto.Unmarshal(data, descriptor) != nil || descriptor.GetLength() > maxRows {
		return nil, r.Damaged(r.globals[0].Offset, "its descriptor is unreadable")
	}
	return descriptor, nil
}

// Rows returns the file's own row count.
func (r *Reader) Rows() (uint64, error) {
	descriptor, err := r.descriptor()
	return descriptor.GetLength(), err
}

// Describe returns the file's own schema and row count. A table's files are
// read by the table's schema, and need no call of it.
func (r *Reader) Describe() (*schema.Schema, int64, error) {
	descriptor, err := r.descriptor()
	if err != nil {
		return nil, 0, err
	}
	s, err := schema.FromProto(descriptor.GetSchema().GetFields(), descriptor.GetSchema().GetMetadata())
	if err != nil {
		return nil, 0, fmt.Errorf("%s: %w", r.name, err)
	}
	return s, int64(descriptor.GetLength()), nil
}

// Column returns a column's metadata, which is parsed on first use and shared.
func (r *Reader) Column(index int) (*Column, error) {
	if index < 0 || index >= len(r.columns) {
		return nil, r.Damaged(r.size-footerSize, "it has no column %d", index)
	}
	lazy := &r.columns[index]
	lazy.once.Do(func() { lazy.column, lazy.err = r.parseColumn(index, lazy.span) })
	return lazy.column, lazy.err
}

func (r *Reader) parseColumn(index int, span Span) (*Column, error) {
	data, err := r.Bytes(span)
	if err != nil {
		return nil, err
	}
	var metadata pb.ColumnMetadata
	if proto.Unmarshal(data, &metadata) != nil {
		return nil, r.Damaged(span.Offset, "the metadata of column %d is unreadable", index)
	}
	if err := r.refuseUnknown(&metadata); err != nil {
		return nil, err
	}
	var encoding pb.ColumnEncoding
	if err := r.unpack(metadata.GetEncoding(), pb.ColumnEncodingURL, &encoding, span.Offset); err != nil {
		return nil, err
	}
	column := &Column{Blob: encoding.GetBlob() != nil, Pages: make([]Page, 0, len(metadata.GetPages()))}
	for _, p := range metadata.GetPages() {
		if len(p.GetBufferOffsets()) != len(p.GetBufferSizes()) || p.GetLength() > uint64(maxRows-column.Rows) {
			return nil, r.Damaged(span.Offset, "column %d has an impossible page", index)
		}
		page := Page{FirstRow: column.Rows, Rows: int64(p.GetLength()), encoding: p.GetEncoding()}
		page.Buffers = make([]Span, len(p.GetBufferOffsets()))
		for i := range page.Buffers {
			page.Buffers[i], err = r.Span(p.GetBufferOffsets()[i], p.GetBufferSizes()[i])
			if err != nil {
				return nil, err
			}
			column.Bytes += page.Buffers[i].Size
		}
		column.Rows += page.Rows
		column.Pages = append(column.Pages, page)
	}
	return column, nil
}

// Offset returns where the page's bytes start, or 0 if it has none.
func (p *Page) Offset() int64 {
	if len(p.Buffers) == 0 {
		return 0
	}
	return p.Buffers[0].Offset
}

// PageEncoding parses a page's encoding into a *pb.ArrayEncoding in format 2.0,
// or a *pb.PageLayout later. It refuses one with a field it does not know.
func (r *Reader) PageEncoding(page *Page, into proto.Message) error {
	return r.unpack(page.encoding, pageURL(r.version), into, page.Offset())
}

func (r *Reader) unpack(encoding *pb.Encoding, url string, into proto.Message, near int64) error {
	typed := encoding.GetDirect().GetEncoding()
	switch {
	case encoding.GetIndirect() != nil:
		return r.Unsupported("an encoding stored apart from its column")
	case typed == nil:
		return r.Damaged(near, "an encoding is missing")
	case typed.GetTypeUrl() != url:
		return r.Unsupported(fmt.Sprintf("the encoding %.80q", typed.GetTypeUrl()))
	case proto.UnmarshalOptions{RecursionLimit: 4 * schema.MaxDepth}.Unmarshal(typed.GetValue(), into) != nil:
		return r.Damaged(near, "an encoding is unreadable")
	}
	return r.refuseUnknown(into)
}

func (r *Reader) refuseUnknown(m proto.Message) error {
	if name := pb.FirstUnknown(m); name != "" {
		return r.Unsupported("an unknown encoding (" + name + ")")
	}
	return nil
}

// Unsupported makes the error that refuses a feature of the file.
func (r *Reader) Unsupported(feature string) error {
	return fault.Unsupported("%s uses %s, which graft cannot read", r.name, feature)
}
