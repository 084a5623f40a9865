package textfile

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/internal/store"
)

const (
	maxRecord = 64 << 20  // the longest line or record
	readSize  = 256 << 10 // fits the CPU's cache
	// pastStop is how far a read goes beyond its span, for the byte after a record's CR.
	pastStop = 64
	// probeBytes covers a sample, and most records that go on beyond it.
	probeBytes = sampleBytes + 64<<10
)

var buffers = sync.Pool{New: func() any { return new([readSize]byte) }}

// lineBuffer holds a window of a file's text, decompressed and in UTF-8.
type lineBuffer struct {
	ctx    context.Context
	file   *file
	object store.File
	source io.Reader
	// seekable says that the text is the file's own bytes, at their own offsets.
	seekable bool
	span     span

	pooled *[readSize]byte
	buffer []byte
	rest   []byte // the part of buffer that is not consumed
	eof    bool   // rest is all that is left
	line   int64  // on which rest starts
	total  int64  // the offset of the end of rest
	// backslashes is false if rest surely has none, and validUTF8 true if all its whole
	// records are valid. Each spares a search in every record.
	backslashes, validUTF8 bool
}

// probe waits until the start of a remote file has arrived.
func (f *file) probe(ctx context.Context) error {
	if !f.Remote {
		return nil
	}
	object, err := f.Open(ctx)
	if err != nil {
		return err
	}
	defer object.Close()
	if remote, ok := object.(store.Remote); ok {
		remote.Prefetch(store.Range{End: probeBytes})
	}
	_, err = firstBytes(object)
	return err
}

func firstBytes(object store.File) ([]byte, error) {
	head := make([]byte, min(4, object.Size()))
	if n, err := object.ReadAt(head, 0); n < len(head) {
		return nil, err
	}
	return head, nil
}

// open prepares to read a span. Only one of a seekable file may start after offset 0.
func (f *file) open(ctx context.Context, part span) (*lineBuffer, error) {
	object, err := f.Open(ctx)
	if err != nil {
		return nil, err
	}
	in := &lineBuffer{ctx: ctx, file: f, object: object, span: part, line: part.firstLine(), pooled: buffers.Get().(*[readSize]byte)}
	in.buffer = in.pooled[:]
	if part.Offset > 0 {
		in.seek(part.Offset)
		return in, nil
	}
	if err := in.startDecoding(); err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func (in *lineBuffer) seek(offset int64) {
	in.source = io.NewSectionReader(in.object, offset, in.object.Size()-offset)
	in.total = offset
	in.seekable = true
}

const byteOrderMark = "\ufeff"

// startDecoding sets the source by the first bytes of the file.
func (in *lineBuffer) startDecoding() error {
	head, err := firstBytes(in.object)
	if err != nil {
		return err
	}
	decoder, err := in.file.options.decoder()
	if err != nil {
		return err
	}
	starts := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	isGzip, isZstd := starts("\x1f\x8b"), starts("\x28\xb5\x2f\xfd")
	switch {
	case starts(byteOrderMark):
		in.seek(int64(len(byteOrderMark)))
		return nil
	case !isGzip && !isZstd && !starts("\xff\xfe") && !starts("\xfe\xff") && decoder == transform.Nop:
		in.seek(0)
		return nil
	}
	size := in.object.Size()
	var source io.Reader = bufio.NewReaderSize(io.NewSectionReader(in.object, 0, size), int(min(size, readSize)))
	if isGzip {
		source, err = gzip.NewReader(source)
	} else if isZstd {
		source, err = zstd.NewReader(source, zstd.WithDecoderConcurrency(1)) // starts no goroutine, so needs no Close
	}
	if err != nil {
		return in.failure(err)
	}
	in.source = transform.NewReader(source, unicode.BOMOverride(decoder))
	return nil
}

// expect says that all of the span will be read. A remote file is then fetched ahead, and
// one that has to be decoded is decoded on another core.
func (in *lineBuffer) expect() {
	store.Expect(in.object, store.Range{Start: in.span.Offset, End: in.span.stop})
	if !in.seekable && in.span.stop == noStop && in.object.Size() > readSize/4 {
		in.source = newReadAhead(in.source)
	}
}

func (in *lineBuffer) close() {
	if ahead, ok := in.source.(*readAhead); ok {
		ahead.stop()
	}
	_ = in.object.Close()
	buffers.Put(in.pooled)
}

func (in *lineBuffer) failure(err error) error {
	if _, storage := errors.AsType[*fs.PathError](err); storage || in.ctx.Err() != nil {
		return err
	}
	return fault.Input("%s is cut short or damaged (%v); write or copy it again", in.file.Name, err)
}

func (in *lineBuffer) consumed() int64 { return in.total - int64(len(in.rest)) }

// atStart reports whether the buffer began at the start of the file.
func (in *lineBuffer) atStart() bool { return in.span.Offset == 0 }

// hasRecord reports whether another record of the span may follow.
func (in *lineBuffer) hasRecord() bool {
	return (len(in.rest) > 0 || !in.eof) && in.consumed() < in.span.stop
}

// more makes rest longer, or sets eof.
func (in *lineBuffer) more() error {
	if err := in.ctx.Err(); err != nil {
		return err
	}
	if len(in.rest) > maxRecord {
		return in.file.errorf(in.line, "longer than the limit of %d MiB; is a closing quote or a line break missing?", maxRecord>>20)
	}
	if len(in.rest) > len(in.buffer)/2 {
		in.buffer = make([]byte, min(2*len(in.buffer), maxRecord+2))
	}
	n := copy(in.buffer, in.rest)
	poison.Fill(in.buffer[n:])
	end := len(in.buffer)
	// A record that goes on beyond the span is read in steps that double.
	if left := max(in.span.stop-in.total, int64(n)); left < int64(end-n-pastStop) {
		end = n + int(left) + pastStop
	}
	for n < end && !in.eof {
		read, err := in.source.Read(in.buffer[n:end])
		in.eof = err == io.EOF
		if err != nil && !in.eof { //nolint:errorlint // a wrapped EOF is a truncation
			return in.failure(err)
		}
		n, in.total = n+read, in.total+int64(read)
	}
	in.rest = in.buffer[:n]
	in.backslashes = bytes.IndexByte(in.rest, '\\') >= 0
	for !in.eof && n > 0 && in.rest[n-1] >= utf8.RuneSelf { // the last character may go on
		n--
	}
	in.validUTF8 = utf8.Valid(in.rest[:n])
	return nil
}

// fillSample makes rest long enough to tell the layout of a file by it, and by so many lines.
func (in *lineBuffer) fillSample(lines int64) error {
	const least, most = 64 << 10, 1 << 20
	for !in.eof && len(in.rest) < most {
		if len(in.rest) >= least && (lines == 0 || countBreaks(in.rest) > lines) {
			break
		}
		if err := in.more(); err != nil {
			return err
		}
	}
	return nil
}

// checkUTF8 refuses a record, starting on line, that is in another encoding.
func (in *lineBuffer) checkUTF8(record []byte, line int64) error {
	if in.validUTF8 {
		return nil
	}
	return in.file.checkUTF8(record, line)
}

func (f *file) checkUTF8(record []byte, line int64) error {
	if utf8.Valid(record) {
		return nil
	}
	for at := 0; ; {
		r, size := utf8.DecodeRune(record[at:])
		if r == utf8.RuneError && size <= 1 {
			return f.notUTF8(line+countBreaks(record[:at]), fmt.Sprintf("byte 0x%02X", record[at]), "windows-1252")
		}
		at += size
	}
}

func (f *file) notUTF8(line int64, what, example string) error {
	return f.errorf(line, "%s is not UTF-8 text; name the file's encoding, as in --encoding %s", what, example)
}

// checkStart refuses files that are plainly something else.
func (f *file) checkStart(head []byte) error {
	switch {
	case bytes.HasPrefix(head, []byte("PK\x03\x04")), bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return fault.Input("%s is a workbook or a zip archive, not text; save it as CSV", f.Name)
	case bytes.HasPrefix(head, []byte("PAR1\x15")):
		return fault.Input("%s is a Parquet file, not text; pass --source-format parquet", f.Name)
	case len(head) > 1 && head[0] == 0:
		return f.notUTF8(1, "a zero byte", "utf-16be")
	case len(head) > 1 && head[1] == 0:
		return f.notUTF8(1, "a zero byte", "utf-16le")
	}
	return nil
}

// countBreaks counts line breaks, whether LF, CRLF or CR.
func countBreaks(s []byte) int64 {
	n := bytes.Count(s, []byte{'\n'})
	if returns := bytes.Count(s, []byte{'\r'}); returns > 0 {
		n += returns - bytes.Count(s, []byte("\r\n"))
	}
	return int64(n)
}
