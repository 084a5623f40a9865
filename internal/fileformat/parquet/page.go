package parquet

import (
	"errors"
	"hash/crc32"
	"io"
	"math/bits"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/internal/blob"
)

// A read goes past what is known to be needed, so that it brings the next page's
// header, or several small pages. Every leaf keeps those bytes, so with many leaves
// it goes less far.
const (
	leastReadAhead = 256
	mostReadAhead  = 16 << 10
)

// compressedPool lends the buffers that hold a page until it is decompressed.
var compressedPool = sync.Pool{New: func() any { return new([]byte) }}

// pageReader walks over the pages of a chunk.
type pageReader struct {
	file      io.ReaderAt
	next, end int64  // the part of the chunk that has not been read
	ahead     []byte // read, but not yet consumed
	buffer    []byte // backs ahead
	readAhead int
}

func (p *pageReader) done() bool { return len(p.ahead) == 0 && p.next == p.end }

// fetch returns ahead and then up to n more bytes of the chunk, in buffer if
// that has room.
func (p *pageReader) fetch(buffer []byte, n int) ([]byte, error) {
	n = int(min(int64(n), p.end-p.next))
	size := len(p.ahead) + n
	if size > cap(buffer) { // else it keeps its content, of which ahead may be a part
		buffer = resize(nil, size)
	}
	buffer = buffer[:size]
	rest := buffer[copy(buffer, p.ahead):]
	poison.Fill(rest)
	if got, err := p.file.ReadAt(rest, p.next); got < n {
		return nil, readFailure(err)
	}
	p.next += int64(n)
	return buffer, nil
}

func (p *pageReader) header(h *pageHeader) (err error) {
	for {
		r := thriftReader{data: p.ahead, wire: wireStruct}
		h.read(&r)
		if r.err == nil {
			p.ahead = r.data
			break
		}
		if !errors.Is(r.err, errShort) || p.next == p.end {
			return r.err
		}
		p.buffer, err = p.fetch(p.buffer, max(p.readAhead, len(p.ahead)))
		if err != nil {
			return err
		}
		p.ahead = p.buffer
	}
	if min(h.size, h.uncompressed, h.entries, h.defSize, h.repSize) < 0 || h.defSize+h.repSize > min(h.size, h.uncompressed) ||
		int64(h.size) > int64(len(p.ahead))+p.end-p.next {
		return errors.New("a page header has impossible sizes")
	}
	return nil
}

// body returns a page's content in buffer, if that has room. The levels of a
// version 2 page are copied to levels.
func (p *pageReader) body(h *pageHeader, codec int, buffer []byte, levels *[]byte) ([]byte, error) {
	stored := p.ahead
	if h.size <= len(stored) {
		p.ahead = stored[h.size:]
	} else {
		lent := compressedPool.Get().(*[]byte)
		defer func() {
			poison.Fill(*lent)
			compressedPool.Put(lent)
		}()
		var err error
		stored, err = p.fetch(*lent, h.size-len(p.ahead)+p.readAhead)
		if err != nil {
			return nil, err
		}
		*lent, p.buffer = stored, append(p.buffer[:0], stored[h.size:]...)
		p.ahead = p.buffer
	}
	stored = stored[:h.size]
	if h.hasChecksum && crc32.ChecksumIEEE(stored) != h.checksum {
		return nil, errors.New("a page does not match its checksum")
	}
	plain := h.defSize + h.repSize
	*levels = append(poison.Reuse(*levels), stored[:plain]...)
	if h.stored {
		codec = codecNone
	}
	return decompress(codec, buffer, stored[plain:], h.uncompressed-plain)
}

// nextPage moves to the next data page, in this chunk or a later one. It reports
// false at the end of the last chunk.
func (l *leafReader) nextPage() (bool, error) {
	for l.pageLeft == 0 {
		if l.chunk.entries == 0 {
			if l.chunk.rows != 0 {
				return false, errRows
			}
			if len(l.chunks) == 0 {
				return false, nil
			}
			l.chunk, l.chunks, l.dictionary.count, l.fresh = l.chunks[0], l.chunks[1:], 0, true
			l.pages.next, l.pages.end, l.pages.ahead = l.chunk.offset, l.chunk.offset+l.chunk.size, nil
			continue
		}
		if l.pages.done() {
			return false, errRows
		}
		if err := l.readPage(); err != nil {
			return false, err
		}
	}
	return true, nil
}

func (l *leafReader) readPage() (err error) {
	var h pageHeader
	if err := l.pages.header(&h); err != nil {
		return err
	}
	// A page whose mean value is too large is not even decompressed.
	const overhead = 64 // of a value's size and levels
	if l.blobLimit > 0 && int64(h.uncompressed/max(h.entries, 1)) > l.blobLimit+overhead {
		return blob.ErrValueTooLarge(l.blobLimit)
	}
	if h.kind == pageDictionary {
		if h.encoding != encodingPlain && h.encoding != encodingPlainDict || l.node.element.physical == typeBool {
			return fault.Unsupported("a dictionary in encoding %d is not supported", h.encoding)
		}
		if err := l.loadPage(&h, &l.dictionary.page, &l.dictionary.mapped); err != nil {
			return err
		}
		return l.dictionary.load(h.entries, l.width)
	}
	if (h.kind == pageData || h.kind == pageDataV2) && h.entries > 0 && h.entries <= l.unwanted {
		l.pages.skipPage(&h)
		l.unwanted, l.chunk.rows, l.chunk.entries = l.unwanted-h.entries, l.chunk.rows-int64(h.entries), l.chunk.entries-int64(h.entries)
		if l.chunk.entries < 0 {
			return errRows
		}
		return nil
	}
	if err := l.loadPage(&h, &l.page, &l.mapped); err != nil {
		return err
	}
	rep, def, values := l.levels[:h.repSize], l.levels[h.repSize:], l.page
	switch h.kind {
	case pageIndex:
		return nil
	case pageData:
		rep, values, err = cutLevels(values, l.node.rep, h.repEncoding)
		if err != nil {
			return err
		}
		def, values, err = cutLevels(values, l.node.def, h.defEncoding)
		if err != nil {
			return err
		}
	case pageDataV2:
	default:
		return errors.New("a page is of no known type")
	}
	l.chunk.entries -= int64(h.entries)
	if l.chunk.entries < 0 {
		return errRows
	}
	l.pageLeft = h.entries
	l.reps = hybrid{data: rep, width: bits.Len8(l.node.rep), limit: uint32(l.node.rep) + 1}
	l.defs = hybrid{data: def, width: bits.Len8(l.node.def), limit: uint32(l.node.def) + 1}
	if len(values) == 0 { // all NULL
		l.values = noValues{}
		return nil
	}
	l.values, err = l.newDecoder(h.encoding, values)
	return err
}

func cutLevels(data []byte, highest uint8, encoding int) (levels, rest []byte, err error) {
	switch {
	case highest == 0:
		return nil, data, nil
	case encoding != encodingRLE:
		return nil, nil, fault.Unsupported("levels in encoding %d are not supported; write the file again with a current writer", encoding)
	}
	return cutSized(data)
}

type noValues struct{ fixedWidth }

func (noValues) read(*output, int) error { return errShort }
