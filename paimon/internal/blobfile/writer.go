package blobfile

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"
)

// Writer writes one file, a row after another. It holds only the index.
type Writer struct {
	out   *bufio.Writer // which keeps the first error
	index []byte
	last  int64 // the index's last number

	rows, size int64
	// recordStart and sum are those of the open record.
	recordStart int64
	sum         uint32
	word        [8]byte
}

// NewWriter starts a file.
func NewWriter(out io.Writer) *Writer { return &Writer{out: bufio.NewWriterSize(out, 64<<10)} }

// Rows counts those that are complete.
func (w *Writer) Rows() int64 { return w.rows }

// Size counts the bytes so far, which lack the index until Close.
func (w *Writer) Size() int64 { return w.size }

func (w *Writer) addRow(size int64) {
	w.index = binary.AppendVarint(w.index, size-w.last)
	w.last = size
	w.rows++
}

// AddNull adds a row without a value.
func (w *Writer) AddNull() { w.addRow(nullSize) }

// AddPlaceholder adds a row that keeps the value of an older file.
func (w *Writer) AddPlaceholder() { w.addRow(placeholderSize) }

// Begin starts a row, whose payload is all that is written until End.
func (w *Writer) Begin() {
	w.recordStart = w.size
	w.sum = 0
	_ = w.Append(le.AppendUint32(w.word[:0], recordMagic))
}

// Append adds bytes to the open row.
func (w *Writer) Append(data []byte) error {
	w.sum = crc32.Update(w.sum, crc32.IEEETable, data)
	w.size += int64(len(data))
	_, err := w.out.Write(data)
	return err
}

// End completes the open row.
func (w *Writer) End() error {
	size := w.size - w.recordStart + trailerBytes
	w.addRow(size)
	_ = w.Append(le.AppendUint64(w.word[:0], uint64(size)))
	return w.Append(le.AppendUint32(w.word[:0], w.sum))
}

// Close writes the index. It does not close the underlying writer.
func (w *Writer) Close() error {
	_ = w.Append(append(le.AppendUint32(w.index, uint32(len(w.index))), version))
	return w.out.Flush()
}
