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

// messages is an ipc.MessageReader that verifies what it reads.
type messages struct {
	r     io.Reader
	limit int64 // of the size of a message
	views *viewCounts
}

func (messages) Retain()  {}
func (messages) Release() {}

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

func (m messages) Message() (*ipc.Message, error) {
	metadata, h, err := m.metadata()
	if err != nil {
		return nil, err
	}
	body, err := m.read(h.bodySize)
	if err != nil {
		return nil, err
	}
	return ipc.NewMessage(memory.NewBufferBytes(metadata), memory.NewBufferBytes(body)), nil
}

// verifyFile checks a file's footer and dictionaries. It returns a function that
// checks the next record batch.
func verifyFile(r io.ReaderAt, size int64) (func() error, error) {
	counts := &viewCounts{}
	from := func(offset int64) messages {
		return messages{io.NewSectionReader(r, offset, size-offset), size, counts}
	}
	const trailer = int64(4 + len(FileMagic))
	end, err := from(max(size-trailer, 0)).read(trailer)
	if _, storage := errors.AsType[*fs.PathError](err); storage {
		return nil, err
	}
	if err != nil || string(end[4:]) != FileMagic || int64(binary.LittleEndian.Uint32(end)) > size-trailer {
		return nil, errors.New("it has no footer at its end")
	}
	length := int64(binary.LittleEndian.Uint32(end))
	footer, err := from(size - trailer - length).read(length)
	if err != nil {
		return nil, err
	}
	dictionaries, batches, err := verifyFooter(footer, counts)
	verifyAt := func(offset, kind int64) error {
		_, h, err := from(offset).metadata()
		if errors.Is(err, io.EOF) || (err == nil && h.kind != kind) { // the library goes by the footer
			return errMetadata
		}
		return err
	}
	for i := 0; err == nil && i < len(dictionaries); i++ {
		err = verifyAt(dictionaries[i], dictionaryMessage)
	}
	return func() (err error) {
		if len(batches) > 0 {
			err, batches = verifyAt(batches[0], batchMessage), batches[1:]
		}
		return err
	}, err
}
