package file

import (
	"encoding/binary"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// Writer lays out one file. It does not buffer, and is for one goroutine. After
// a failed write every call returns that error.
type Writer struct {
	out     io.Writer
	version Version
	size    int64
	columns []*pb.ColumnMetadata
	globals []Span
	err     error
}

// NewWriter starts a file with this many columns.
func NewWriter(out io.Writer, version Version, columns int) *Writer {
	w := &Writer{out: out, version: version, columns: make([]*pb.ColumnMetadata, columns), globals: make([]Span, 1)}
	plain := w.direct(pb.ColumnEncodingURL, plainColumn())
	for i := range w.columns {
		w.columns[i] = &pb.ColumnMetadata{Encoding: plain}
	}
	return w
}

// Size returns the number of bytes written so far.
func (w *Writer) Size() int64 { return w.size }

// WriteBuffer appends one aligned buffer made of the parts in order.
func (w *Writer) WriteBuffer(parts ...[]byte) (Span, error) {
	var padding [alignment]byte
	w.write(padding[:-w.size&(alignment-1)])
	start := w.size
	for _, part := range parts {
		w.write(part)
	}
	return Span{start, w.size - start}, w.err
}

// Write adds to the buffer that WriteBuffer has last started.
func (w *Writer) Write(data []byte) (int, error) {
	w.write(data)
	if w.err != nil {
		return 0, w.err
	}
	return len(data), nil
}

// MarkBlobs says that a column of format 2.0 holds the positions of blobs.
func (w *Writer) MarkBlobs(column int) {
	blob := &pb.ColumnEncoding_Blob{Inner: plainColumn()}
	w.columns[column].Encoding = w.direct(pb.ColumnEncodingURL, &pb.ColumnEncoding{Kind: &pb.ColumnEncoding_Blob_{Blob: blob}})
}

func plainColumn() *pb.ColumnEncoding {
	return &pb.ColumnEncoding{Kind: &pb.ColumnEncoding_Values_{Values: &pb.ColumnEncoding_Values{}}}
}

// AddPage records the next page of a column. The encoding is a *pb.ArrayEncoding
// in format 2.0 and a *pb.PageLayout later. firstRow is the top-level row at
// which the page starts.
func (w *Writer) AddPage(column int, rows, firstRow int64, encoding proto.Message, buffers []Span) error {
	page := &pb.Page{Length: uint64(rows), Priority: uint64(firstRow), Encoding: w.direct(pageURL(w.version), encoding)}
	for _, buffer := range buffers {
		page.BufferOffsets = append(page.BufferOffsets, uint64(buffer.Offset))
		page.BufferSizes = append(page.BufferSizes, uint64(buffer.Size))
	}
	w.columns[column].Pages = append(w.columns[column].Pages, page)
	return w.err
}

// AddGlobal writes a global buffer and returns its number, counted from 1.
func (w *Writer) AddGlobal(data []byte) (int, error) {
	span, err := w.WriteBuffer(data)
	w.globals = append(w.globals, span)
	return len(w.globals) - 1, err
}

// Finish writes the descriptor, the metadata and the footer, and returns the
// size of the file. It does not close the underlying writer.
func (w *Writer) Finish(s *schema.Schema, rows int64) (int64, error) {
	descriptor := &pb.FileDescriptor{Schema: &pb.Schema{Fields: s.FileProto(), Metadata: s.Metadata}, Length: uint64(rows)}
	var err error
	w.globals[0], err = w.WriteBuffer(w.marshal(nil, descriptor))
	if err != nil {
		return 0, err
	}
	var tail []byte
	spans := make([]Span, 0, len(w.columns)+len(w.globals))
	for _, column := range w.columns {
		start := len(tail)
		tail = w.marshal(tail, column)
		spans = append(spans, Span{w.size + int64(start), int64(len(tail) - start)})
	}
	le := binary.LittleEndian
	columnTable := w.size + int64(len(tail))
	for _, span := range append(spans, w.globals...) {
		tail = le.AppendUint64(le.AppendUint64(tail, uint64(span.Offset)), uint64(span.Size))
	}
	major, minor := w.version.Numbers()
	if w.version == V2_0 {
		major, minor = 0, 3
	}
	tail = le.AppendUint64(tail, uint64(w.size))
	tail = le.AppendUint64(tail, uint64(columnTable))
	tail = le.AppendUint64(tail, uint64(columnTable)+entrySize*uint64(len(w.columns)))
	tail = le.AppendUint32(le.AppendUint32(tail, uint32(len(w.globals))), uint32(len(w.columns)))
	tail = le.AppendUint16(le.AppendUint16(tail, uint16(major)), uint16(minor))
	w.write(append(tail, magic...))
	return w.size, w.err
}

func (w *Writer) write(data []byte) {
	if w.err == nil && len(data) > 0 {
		_, w.err = w.out.Write(data)
		w.size += int64(len(data))
	}
}

func (w *Writer) marshal(dst []byte, m proto.Message) []byte {
	if w.err == nil {
		dst, w.err = proto.MarshalOptions{Deterministic: true}.MarshalAppend(dst, m)
	}
	return dst
}

func (w *Writer) direct(url string, m proto.Message) *pb.Encoding {
	typed := &pb.TypedEncoding{TypeUrl: url, Value: w.marshal(nil, m)}
	return &pb.Encoding{Location: &pb.Encoding_Direct_{Direct: &pb.Encoding_Direct{Encoding: typed}}}
}

func pageURL(version Version) string {
	if version == V2_0 {
		return pb.ArrayEncodingURL
	}
	return pb.PageLayoutURL
}
