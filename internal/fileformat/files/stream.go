package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/arrowipc"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// spoolInMemory is the size up to which a stream needs no temporary file.
const spoolInMemory = 8 << 20

// interruptible copies a stream through a pipe, so that a read which blocks ends
// with any context that is being watched. The goroutine itself ends when the
// stream's own read returns.
func interruptible(open func() (io.ReadCloser, error)) (_ *io.PipeReader, watch func(context.Context) (stop func() bool)) {
	r, w := io.Pipe()
	go func() {
		var err error
		defer func() { w.CloseWithError(err) }()
		defer fault.Recover(&err)
		var source io.ReadCloser
		source, err = open()
		if err == nil {
			defer source.Close()
			_, err = io.CopyBuffer(w, struct{ io.Reader }{source}, make([]byte, 256<<10))
		}
	}()
	return r, func(ctx context.Context) func() bool {
		return context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	}
}

// openStream returns the Feed of an Arrow stream, or of one in parts. Every other format needs its
// end or two passes, so the stream is spooled and in becomes a file.
func (u *union) openStream(ctx context.Context, in *input, tempDir string) (feed.Feed, error) {
	pipe, watch := interruptible(in.stream)
	defer watch(ctx)()
	u.closers = append(u.closers, pipe)
	u.hasStream = true
	r := bufio.NewReader(pipe)
	head, err := r.Peek(len(arrowipc.FileMagic))
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fault.Wrap(in.name, unreadable(err))
	}
	inParts := string(head) == partsMagic
	if inParts {
		in.format = "arrow"
	}
	if in.format == "" {
		in.format = formatStarting(head)
	}
	if in.format == "arrow" && string(head) != arrowipc.FileMagic && !inParts {
		stream, err := arrowipc.NewStream(r, 0)
		if err != nil {
			return nil, fault.Wrap(in.name, err)
		}
		return &onceFeed{name: in.name, schema: stream.Schema(), read: stream.Read, watch: watch, stream: stream}, nil
	}
	spooled, err := spool(r, tempDir)
	if err != nil {
		return nil, fault.Wrap(in.name, err)
	}
	u.closers = append(u.closers, spooled)
	if inParts {
		return openParts(in.name, spooled, u.hint)
	}
	in.open = func(context.Context) (store.File, error) { return borrowed{spooled}, nil }
	return nil, nil
}

// formatStarting tells the format of a stream, which has no extension. It is empty
// for text, whose kind shows only once it is decompressed and decoded.
func formatStarting(head []byte) string {
	switch {
	case bytes.HasPrefix(head, []byte("PAR1")):
		return "parquet"
	case bytes.HasPrefix(head, []byte(arrowipc.FileMagic)), bytes.HasPrefix(head, []byte(arrowipc.StreamMagic)):
		return "arrow"
	}
	return ""
}

// spooled is the whole of a stream, in memory or in a temporary file.
type spooled struct {
	*io.SectionReader
	file *os.File
}

func (s spooled) Stamp() (store.Stamp, error) { return store.Stamp{Size: s.Size()}, nil }

func (s spooled) Close() error {
	if s.file == nil {
		return nil
	}
	return s.file.Close()
}

// borrowed is a File whose user does not end its life.
type borrowed struct{ store.File }

func (borrowed) Close() error { return nil }

func spool(r io.Reader, tempDir string) (store.File, error) {
	head, err := io.ReadAll(io.LimitReader(r, spoolInMemory))
	if err != nil || len(head) < spoolInMemory {
		return spooled{SectionReader: io.NewSectionReader(bytes.NewReader(head), 0, int64(len(head)))}, err
	}
	file, err := exchange.CreateUnnamed(tempDir)
	if err != nil {
		return nil, fmt.Errorf("keeping it in a temporary file: %w", err)
	}
	size, err := io.Copy(file, io.MultiReader(bytes.NewReader(head), r))
	s := spooled{SectionReader: io.NewSectionReader(file, 0, size), file: file}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}
