package textfile

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
	maxRecord = 64 << 20 // the longest line or record
	readSize  = 1 << 20
)

// lineBuffer holds a window of a file's text, decompressed and in UTF-8.
type lineBuffer struct {
	ctx    context.Context
	file   *file
	source io.Reader
	close  func()

	buffer []byte
	rest   []byte // the part of buffer that is not consumed
	eof    bool   // rest is all that is left
	line   int64  // on which rest starts
	total  int64  // bytes read
	// backslashes is false if rest surely has none, which spares a search in each record.
	backslashes bool
}

func (f *file) open(ctx context.Context) (*lineBuffer, error) {
	object, err := f.Open(ctx)
	if err != nil {
		return nil, err
	}
	store.Expect(object, store.Range{End: object.Size()})
	size := int(min(object.Size(), readSize))
	in := &lineBuffer{ctx: ctx, file: f, line: 1, buffer: make([]byte, size+512), close: func() { _ = object.Close() }}
	raw := bufio.NewReaderSize(io.NewSectionReader(object, 0, object.Size()), size)
	in.source, err = in.decompress(raw)
	if err != nil {
		in.close()
		return nil, in.failure(err)
	}
	decoder, err := f.options.decoder()
	in.source = transform.NewReader(in.source, unicode.BOMOverride(decoder))
	return in, err
}

func (in *lineBuffer) decompress(raw *bufio.Reader) (io.Reader, error) {
	head, err := raw.Peek(4)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return gzip.NewReader(raw)
	case string(head) == "\x28\xb5\x2f\xfd":
		return zstd.NewReader(raw, zstd.WithDecoderConcurrency(1)) // starts no goroutine, so needs no Close
	}
	return raw, nil
}

func (in *lineBuffer) failure(err error) error {
	if _, storage := errors.AsType[*fs.PathError](err); storage || in.ctx.Err() != nil {
		return err
	}
	return fault.Input("%s is cut short or damaged (%v); write or copy it again", in.file.Name, err)
}

func (in *lineBuffer) consumed() int64 { return in.total - int64(len(in.rest)) }

// more makes rest longer, or sets eof.
func (in *lineBuffer) more() error {
	if err := in.ctx.Err(); err != nil {
		return err
	}
	if len(in.rest) > maxRecord {
		return in.file.errorf(in.line, "longer than the limit of %d MiB; is a closing quote or a line break missing?", maxRecord>>20)
	}
	if len(in.rest) > len(in.buffer)/2 || (in.total > 0 && len(in.buffer) < readSize) {
		in.buffer = make([]byte, min(2*len(in.buffer), maxRecord+2))
	}
	n := copy(in.buffer, in.rest)
	poison.Fill(in.buffer[n:])
	for n < len(in.buffer) && !in.eof {
		read, err := in.source.Read(in.buffer[n:])
		in.eof = err == io.EOF
		if err != nil && !in.eof { //nolint:errorlint // a wrapped EOF is a truncation
			return in.failure(err)
		}
		n, in.total = n+read, in.total+int64(read)
	}
	in.rest = in.buffer[:n]
	in.backslashes = bytes.IndexByte(in.rest, '\\') >= 0
	return nil
}

// fillSample makes rest long enough to tell the layout of a file by it.
func (in *lineBuffer) fillSample() error {
	for !in.eof && len(in.rest) < 64<<10 {
		if err := in.more(); err != nil {
			return err
		}
	}
	return nil
}

// checkUTF8 refuses a record, starting on line, that is in another encoding.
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
