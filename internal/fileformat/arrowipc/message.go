package arrowipc

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// The format lets a stream just stop, but that is also how a crashed writer
// leaves it, and merging half a source would go unnoticed.
var errCutShort = errors.New("it stops before its end-of-stream marker")

// messages reads messages, and verifies them.
type messages struct {
	r     io.Reader
	limit int64 // of the size of a message
	views *viewCounts
}

func (m messages) read(size int64) ([]byte, error) {
	if size < 0 || size > m.limit {
		return nil, errors.New("a message states an impossible size")
	}
	data := make([]byte, size)
	_, err := io.ReadFull(m.r, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutShort
	}
	return data, err
}

// metadata reads a message up to its body. At the end marker it fails with io.EOF.
func (m messages) metadata() (data []byte, h header, err error) {
	data, err = m.read(4)
	if err == nil && string(data) == StreamMagic {
		data, err = m.read(4)
	}
	if err != nil {
		return nil, h, err
	}
	switch size := binary.LittleEndian.Uint32(data); {
	case size == 0:
		return nil, h, io.EOF
	case size > maxMetadata:
		return nil, h, errMetadata
	default:
		data, err = m.read(int64(size))
		if err != nil {
			return nil, h, err
		}
	}
	h, err = verifyMessage(data, m.views)
	return data, h, err
}

// gatedMessages is an ipc.MessageReader.
type gatedMessages struct {
	messages
	gate *gate
}

func (gatedMessages) Retain()  {}
func (gatedMessages) Release() {}

func (m gatedMessages) Message() (*ipc.Message, error) {
	metadata, h, err := m.metadata()
	if err == nil {
		err = m.gate.admit(h)
	}
	if err != nil {
		return nil, err
	}
	body, err := m.read(h.bodySize)
	if err != nil {
		return nil, err
	}
	return ipc.NewMessage(memory.NewBufferBytes(metadata), memory.NewBufferBytes(body)), nil
}

// framing reads messages at any offset of a file or a stream.
type framing struct {
	r     io.ReaderAt
	size  int64
	views *viewCounts
}

func newFraming(r io.ReaderAt, size int64) framing { return framing{r, size, &viewCounts{}} }

// headerAt checks the metadata of a message, and returns where its body starts.
func (f framing) headerAt(offset int64) (h header, body int64, err error) {
	section := io.NewSectionReader(f.r, offset, f.size-offset)
	_, h, err = messages{section, f.size, f.views}.metadata()
	if err != nil {
		return h, 0, err
	}
	read, err := section.Seek(0, io.SeekCurrent)
	return h, offset + read, err
}

// listedAt is headerAt for a message that the footer lists, since the library goes by that.
func (f framing) listedAt(offset, kind int64) (header, error) {
	h, _, err := f.headerAt(offset)
	if errors.Is(err, io.EOF) || (err == nil && h.kind != kind) {
		return h, errMetadata
	}
	return h, err
}

func (f framing) read(offset, size int64) ([]byte, error) {
	return messages{io.NewSectionReader(f.r, offset, f.size-offset), f.size, f.views}.read(size)
}

// footer checks a file's footer and dictionaries. It returns its record batches, and the
// bytes that must be read before any of them.
func (f framing) footer() (batches []block, shared int64, err error) {
	const trailer = int64(4 + len(FileMagic))
	end, err := f.read(max(f.size-trailer, 0), trailer)
	if _, storage := errors.AsType[*fs.PathError](err); storage {
		return nil, 0, err
	}
	if err != nil || string(end[4:]) != FileMagic || int64(binary.LittleEndian.Uint32(end)) > f.size-trailer {
		return nil, 0, errors.New("it has no footer at its end")
	}
	shared = int64(binary.LittleEndian.Uint32(end))
	footer, err := f.read(f.size-trailer-shared, shared)
	if err != nil {
		return nil, 0, err
	}
	dictionaries, batches, err := verifyFooter(footer, f.views)
	for i := 0; err == nil && i < len(dictionaries); i++ {
		_, err = f.listedAt(dictionaries[i].offset, dictionaryMessage)
		shared += dictionaries[i].size
	}
	return batches, shared, err
}
