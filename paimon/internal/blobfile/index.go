package blobfile

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
)

var le = binary.LittleEndian

// Index says where the payloads of a file are. Its entries are the rows that are no
// placeholders, so that of an update is small.
type Index struct {
	rows []uint32
	// starts has the position of each entry's record, and then the end of the last.
	starts []int64
}

// ReadIndex reads the index of a file that should have so many rows. If the file's bytes are
// wrong, the error is a fault.ErrInput that does not name the file.
func ReadIndex(r io.ReaderAt, size, rows int64) (*Index, error) {
	var footer [footerBytes]byte
	if size < footerBytes {
		return nil, fault.Input("it has no footer")
	}
	if err := readAt(r, footer[:], size-footerBytes); err != nil {
		return nil, err
	}
	if footer[4] != version {
		return nil, fault.Input("its last byte states version %d, and graft knows version %d", footer[4], version)
	}
	indexSize := int64(le.Uint32(footer[:]))
	recordsEnd := size - footerBytes - indexSize
	if recordsEnd < 0 || indexSize < rows || indexSize > rows*binary.MaxVarintLen64 {
		return nil, fault.Input("an index of %d bytes fits neither the file nor its %d rows", indexSize, rows)
	}
	encoded := make([]byte, indexSize)
	if err := readAt(r, encoded, recordsEnd); err != nil {
		return nil, err
	}
	return parseIndex(encoded, recordsEnd, rows)
}

func readAt(r io.ReaderAt, data []byte, position int64) error {
	n, err := r.ReadAt(data, position)
	if n == len(data) {
		return nil
	}
	return shortIsInput(err)
}

func shortIsInput(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fault.Input("it ends too early")
	}
	return err
}

func parseIndex(encoded []byte, recordsEnd, rows int64) (*Index, error) {
	x := &Index{starts: []int64{0}}
	var size, end int64
	for row := range rows {
		step, n := binary.Varint(encoded)
		if n <= 0 {
			return nil, fault.Input("its index ends at row %d of %d", row, rows)
		}
		encoded = encoded[n:]
		size += step
		switch {
		case size == placeholderSize:
			continue
		case size == nullSize:
		case size < headerBytes+trailerBytes || size > recordsEnd-end:
			return nil, fault.Input("its index gives row %d the impossible size %d", row, size)
		default:
			end += size
		}
		x.rows = append(x.rows, uint32(row))
		x.starts = append(x.starts, end)
	}
	if len(encoded) > 0 || end != recordsEnd {
		return nil, fault.Input("its index does not describe %d rows in %d bytes", rows, recordsEnd)
	}
	return x, nil
}

// Bytes is the memory that the index takes.
func (x *Index) Bytes() int64 { return int64(4*cap(x.rows) + 8*cap(x.starts)) }

// Find returns the entry of a row, and false if the row is a placeholder. It looks only from
// an entry on, so pass 0 or what it has returned for a row that is not after this one.
func (x *Index) Find(row uint32, from int) (entry int, found bool) {
	for entry = from; entry < from+2; entry++ { // which settles a read of every row
		if entry == len(x.rows) || x.rows[entry] >= row {
			return entry, entry < len(x.rows) && x.rows[entry] == row
		}
	}
	skipped, found := slices.BinarySearch(x.rows[entry:], row)
	return entry + skipped, found
}

// Payload returns the place of an entry's payload, and false if it is NULL.
func (x *Index) Payload(entry int) (position, size int64, valid bool) {
	start, end := x.starts[entry], x.starts[entry+1]
	return start + headerBytes, end - start - headerBytes - trailerBytes, end > start
}

// Check reads every record from the start of the file, and compares it with its checksum.
func (x *Index) Check(file io.Reader) error {
	const bufferBytes = 1 << 20
	r := bufio.NewReaderSize(file, int(min(bufferBytes, x.starts[len(x.rows)])))
	sum, buffer := crc32.NewIEEE(), make([]byte, 32<<10)
	var frame [headerBytes + trailerBytes]byte
	header, trailer := frame[:headerBytes], frame[headerBytes:]
	for entry, row := range x.rows {
		_, size, valid := x.Payload(entry)
		if !valid {
			continue
		}
		sum.Reset()
		_, err := io.ReadFull(r, header)
		if err == nil {
			sum.Write(header)
			_, err = io.CopyBuffer(sum, io.LimitReader(r, size), buffer)
		}
		if err == nil {
			_, err = io.ReadFull(r, trailer)
		}
		if err != nil {
			return shortIsInput(err)
		}
		sum.Write(trailer[:8])
		if le.Uint32(header) != recordMagic || le.Uint64(trailer) != uint64(size)+uint64(len(frame)) || le.Uint32(trailer[8:]) != sum.Sum32() {
			return fault.Input("the blob of its row %d does not match its checksum", row)
		}
	}
	return nil
}
