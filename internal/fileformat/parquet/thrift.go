package parquet

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
)

// The types of Thrift's compact protocol. A boolean field's type is its value.
const (
	wireTrue = iota + 1
	wireFalse
	wireByte
	wireI16
	wireI32
	wireI64
	wireDouble
	wireBinary
	wireList
	wireSet
	wireMap
	wireStruct
	wireUUID
)

var (
	errShort  = errors.New("data ends too early")
	errThrift = errors.New("malformed metadata")
)

// thriftReader decodes the compact protocol. After the first error, which it
// keeps, it yields zeros.
type thriftReader struct {
	data  []byte
	wire  byte // the type of the value that comes next; 0 once it is read
	depth int
	err   error
}

func (r *thriftReader) fail(err error) {
	r.data = nil
	r.err = cmp.Or(r.err, err)
}

func (r *thriftReader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.fail(errShort)
		return nil
	}
	taken := r.data[:n]
	r.data = r.data[n:]
	return taken
}

func (r *thriftReader) byte() byte {
	if b := r.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (r *thriftReader) uvarint() uint64 {
	v, n := binary.Uvarint(r.data)
	if n <= 0 {
		r.fail(errShort)
		return 0
	}
	r.data = r.data[n:]
	return v
}

func (r *thriftReader) varint() int64 {
	v := r.uvarint()
	return int64(v>>1) ^ -int64(v&1)
}

// expect consumes the pending type, which must lie between first and last.
func (r *thriftReader) expect(first, last byte) byte {
	wire := r.wire
	r.wire = 0
	if wire < first || wire > last {
		r.fail(errThrift)
	}
	return wire
}

func (r *thriftReader) bool() bool { return r.expect(wireTrue, wireFalse) == wireTrue }

func (r *thriftReader) int64() int64 {
	if r.expect(wireByte, wireI64) == wireByte {
		return int64(int8(r.byte()))
	}
	return r.varint()
}

func (r *thriftReader) int() int {
	v := r.int64()
	if v < math.MinInt32 || v > math.MaxInt32 {
		r.fail(errThrift)
		return 0
	}
	return int(v)
}

func (r *thriftReader) bytes() []byte {
	r.expect(wireBinary, wireBinary)
	return r.take(r.uvarint())
}

// fields reads a struct. It skips each field that the callback leaves unread.
func (r *thriftReader) fields(field func(id int)) {
	r.expect(wireStruct, wireStruct)
	for id := 0; r.err == nil; {
		header := r.byte()
		if header == 0 {
			return
		}
		id += int(header >> 4)
		if header>>4 == 0 {
			id = int(r.varint())
		}
		r.wire = header & 15
		if r.wire == 0 {
			r.fail(errThrift)
		}
		field(id)
		r.skip()
	}
}

// list calls item for each element.
func (r *thriftReader) list(item func()) {
	r.expect(wireList, wireSet)
	header := r.byte()
	n := uint64(header >> 4)
	if n == 15 {
		n = r.uvarint()
	}
	for ; n > 0 && r.err == nil; n-- {
		r.wire = max(header&15, wireByte) // a boolean element takes a byte
		item()
	}
}

func (r *thriftReader) skip() {
	r.depth++
	if r.depth > 32 {
		r.fail(errThrift)
		r.wire = 0
	}
	switch r.wire {
	case 0, wireTrue, wireFalse:
	case wireByte, wireI16, wireI32, wireI64:
		r.int64()
	case wireDouble:
		r.take(8)
	case wireUUID:
		r.take(16)
	case wireBinary:
		r.bytes()
	case wireList, wireSet:
		r.list(r.skip)
	case wireStruct:
		r.fields(func(int) {})
	default: // Parquet's metadata has no maps
		r.fail(errThrift)
	}
	r.wire = 0
	r.depth--
}

// thriftWriter encodes the compact protocol.
type thriftWriter struct {
	data []byte
	last int // the id of the current struct's previous field
}

func (w *thriftWriter) header(id int, wire byte) {
	if step := id - w.last; step > 0 && step < 16 {
		w.data = append(w.data, byte(step)<<4|wire)
	} else {
		w.data = binary.AppendVarint(append(w.data, wire), int64(id))
	}
	w.last = id
}

func (w *thriftWriter) bool(id int, v bool) {
	if v {
		w.header(id, wireTrue)
	} else {
		w.header(id, wireFalse)
	}
}

func (w *thriftWriter) int(id, v int) {
	w.header(id, wireI32)
	w.data = binary.AppendVarint(w.data, int64(v))
}

func (w *thriftWriter) int64(id int, v int64) {
	w.header(id, wireI64)
	w.data = binary.AppendVarint(w.data, v)
}

func (w *thriftWriter) string(id int, s string) {
	w.header(id, wireBinary)
	w.stringItem(s)
}

func (w *thriftWriter) stringItem(s string) {
	w.data = append(binary.AppendUvarint(w.data, uint64(len(s))), s...)
}

// list opens a field of n elements, which the caller then writes.
func (w *thriftWriter) list(id int, wire byte, n int) {
	w.header(id, wireList)
	w.data = append(w.data, byte(min(n, 15))<<4|wire)
	if n >= 15 {
		w.data = binary.AppendUvarint(w.data, uint64(n))
	}
}

func (w *thriftWriter) child(id int, fields func()) {
	w.header(id, wireStruct)
	w.fields(fields)
}

func (w *thriftWriter) fields(fields func()) {
	outer := w.last
	w.last = 0
	fields()
	w.data, w.last = append(w.data, 0), outer
}
