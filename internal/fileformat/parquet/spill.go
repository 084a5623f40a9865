package parquet

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sync/atomic"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// Writers cut pages by a count of values, so large values make pages of any size,
// and a scan holds a page and a dictionary of every leaf at once. A page that does
// not fit the reader's room is decompressed into a temporary file, and that is
// mapped. The decoders see bytes like any other, and the reader evicts what they
// have touched after each batch.

// pageRoom is the memory that the leaves of a scan share for their pages.
type pageRoom struct {
	feed.ReadLimit
	held atomic.Int64
}

// fits says whether a page may stay in memory.
func (r *pageRoom) fits(size int64) bool {
	// The system maps whole blocks of this size, so a file would not save memory.
	const small = 4 << 10
	switch {
	case r.Bytes == 0:
		return true
	case size > r.Bytes/8:
		return false
	}
	return size <= small || r.held.Load()+size <= r.Bytes
}

// loadPage returns a page's content in *buffer or, if it is large, in *mapped. It
// releases what *mapped held.
func (l *leafReader) loadPage(h *pageHeader, buffer, mapped *[]byte) (err error) {
	unmap(buffer, mapped)
	l.room.held.Add(-int64(len(*buffer)))
	codec := l.chunk.codec
	if h.stored {
		codec = codecNone
	}
	streams := codec == codecNone || codec == codecSnappy || codec == codecGzip || codec == codecBrotli || codec == codecZstd
	if !canMap || !streams || l.room.fits(int64(h.uncompressed-h.defSize-h.repSize)) {
		if h.uncompressed >= hugePageBytes && cap(*buffer) < hugePageBytes {
			if huge, ok := hugePages.Get().(*[]byte); ok {
				*buffer = *huge
			}
		}
		*buffer, err = l.pages.body(h, l.chunk.codec, *buffer, &l.levels)
		l.room.held.Add(int64(len(*buffer)))
		return err
	}
	file, err := exchange.CreateUnnamed(l.room.TempDir)
	if err != nil {
		return spillError{err}
	}
	defer file.Close()
	*mapped, err = l.pages.spill(h, codec, file, &l.levels)
	if err == nil {
		*buffer = *mapped
	}
	return err
}

func unmap(buffer, mapped *[]byte) {
	if *mapped != nil {
		unmapFile(*mapped)
		*buffer, *mapped = nil, nil
	}
}

// spillError is a failure of the temporary file, and not of the source.
type spillError struct{ error }

func (e spillError) Error() string {
	return fmt.Sprintf(fault.Spell("cannot spill a large page: %v; free space in the temporary folder, choose another with --temp-dir, or raise --memory"), e.error)
}

// spillFile tells its own failures from those of what is copied to it.
type spillFile struct{ file *os.File }

func (s spillFile) Write(p []byte) (int, error) {
	n, err := s.file.Write(p)
	if err != nil {
		return n, spillError{err}
	}
	return n, nil
}

// spill does what body does, for a large page: it decompresses the page into file and
// maps that.
func (p *pageReader) spill(h *pageHeader, codec int, file *os.File, levels *[]byte) ([]byte, error) {
	held := min(h.size, len(p.ahead))
	checksum, rest := crc32.NewIEEE(), io.NewSectionReader(p.file, p.next, int64(h.size-held))
	stored := bufio.NewReaderSize(io.TeeReader(io.MultiReader(bytes.NewReader(p.ahead[:held]), rest), checksum), min(h.size, 1<<20))
	p.ahead, p.next = p.ahead[held:], p.next+rest.Size()
	*levels = resize(*levels, h.defSize+h.repSize)
	if _, err := io.ReadFull(stored, *levels); err != nil {
		return nil, readFailure(err)
	}
	size := h.uncompressed - len(*levels)
	if err := expand(codec, file, stored, size); err != nil {
		if _, isOurs := errors.AsType[spillError](err); isOurs {
			return nil, err
		}
		return nil, fmt.Errorf("%w: %w", errPageSize, err)
	}
	if _, err := io.Copy(io.Discard, stored); err != nil {
		return nil, readFailure(err)
	}
	if h.hasChecksum && checksum.Sum32() != h.checksum {
		return nil, errors.New("a page does not match its checksum")
	}
	mapped, err := mapFile(file, size)
	if err != nil {
		return nil, spillError{err}
	}
	return mapped, nil
}

// expand writes exactly size bytes to file, or fails.
func expand(codec int, file *os.File, stored *bufio.Reader, size int) (err error) {
	var plain io.Reader = stored
	switch codec {
	case codecSnappy:
		return expandSnappy(file, stored, size)
	case codecGzip:
		plain, err = gzip.NewReader(stored)
	case codecBrotli:
		plain = brotli.NewReader(stored)
	case codecZstd:
		var decoder *zstd.Decoder
		decoder, err = zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true))
		if err == nil {
			defer decoder.Close()
		}
		plain = decoder
	}
	if err != nil {
		return err
	}
	n, err := io.CopyBuffer(spillFile{file}, io.LimitReader(plain, int64(size)+1), make([]byte, min(size+1, 1<<20)))
	if err == nil && n != int64(size) {
		return io.ErrUnexpectedEOF
	}
	return err
}
