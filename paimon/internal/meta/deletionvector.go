package meta

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/RoaringBitmap/roaring/v2"
)

// The numbers that open the 32-bit and the 64-bit form of a deletion vector. The package
// comment has the layout.
const (
	narrowMagic = 1581511376
	wideMagic   = 1681511377
)

var errVector = errors.New("a deletion vector is malformed")

// AppendVector adds a vector to an index file, which may be empty so far.
func AppendVector(file []byte, dataFile string, deleted *roaring.Bitmap, wide bool) ([]byte, Vector, error) {
	if len(file) == 0 {
		file = append(file, 1)
	}
	deleted.RunOptimize()
	bitmap, err := deleted.ToBytes()
	body := binary.BigEndian.AppendUint32(nil, narrowMagic)
	if wide {
		body = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(nil, wideMagic), 1), 0)
	}
	body = append(body, bitmap...)
	v := Vector{DataFile: dataFile, Offset: int32(len(file)), Length: int32(len(body)), Count: new(int64(deleted.GetCardinality()))}
	if wide {
		v.Length += 8
	}
	file = append(binary.BigEndian.AppendUint32(file, uint32(len(body))), body...)
	return binary.BigEndian.AppendUint32(file, crc32.ChecksumIEEE(body)), v, err
}

// Span is the bytes of an index file of a size that hold the vector, and perhaps a few more.
func (v Vector) Span(size int64) (start, end int64) {
	start = min(max(int64(v.Offset), 0), size)
	return start, min(start+max(int64(v.Length), 0)+8, size)
}

// ParseVector reads a vector from the start of data.
func ParseVector(data []byte) (*roaring.Bitmap, error) {
	if len(data) < 12 {
		return nil, errVector
	}
	size := int64(binary.BigEndian.Uint32(data))
	if size < 4 || size+8 > int64(len(data)) {
		return nil, errVector
	}
	body := data[4 : 4+size]
	if crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(data[4+size:]) {
		return nil, errors.New("a deletion vector does not match its checksum")
	}
	return parseBody(body)
}

func parseBody(body []byte) (_ *roaring.Bitmap, err error) {
	defer func() {
		if recover() != nil { // the library trusts its input
			err = errVector
		}
	}()
	deleted, wide := roaring.New(), len(body) >= 12 && binary.LittleEndian.Uint32(body) == wideMagic
	switch {
	case len(body) >= 4 && binary.BigEndian.Uint32(body) == narrowMagic:
		body = body[4:]
	case wide && binary.LittleEndian.Uint64(body[4:]) == 0:
		return deleted, nil
	case wide && len(body) >= 16 && binary.LittleEndian.Uint64(body[4:]) == 1 && binary.LittleEndian.Uint32(body[12:]) == 0:
		body = body[16:]
	default: // no file has rows beyond 32 bits
		return nil, errVector
	}
	if deleted.UnmarshalBinary(body) != nil || deleted.Validate() != nil {
		return nil, errVector
	}
	return deleted, nil
}
