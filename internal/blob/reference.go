package blob

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
)

// Marker starts each reference of one operation.
type Marker [16]byte

// NewMarker draws a marker.
func NewMarker() (m Marker) {
	_, _ = rand.Read(m[:]) // never fails
	return m
}

type referenceKind uint8

const (
	storedKind   referenceKind = iota // bytes in a file of a table
	ingestedKind                      // bytes of an object in the folder of Options.IngestFrom
	externalKind                      // a descriptor of the table that is written, to be kept as it is
	zeroedKind                        // likewise, for the Kind Zeroed
)

// wholeObject is the size in a reference to an ingested object without a range.
const wholeObject = -1

// reference is what doc.go draws. Its slices may share the memory of an array.
type reference struct {
	kind           referenceKind
	position, size int64
	base           uint32
	store, name    []byte
}

const referenceHeader = len(Marker{}) + 1 + 8 + 8 + 4 + 4

var le = binary.LittleEndian

func (m *Marker) append(dst []byte, r reference) []byte {
	dst = append(append(dst, m[:]...), byte(r.kind))
	dst = le.AppendUint64(le.AppendUint64(dst, uint64(r.position)), uint64(r.size))
	dst = le.AppendUint32(le.AppendUint32(dst, r.base), uint32(len(r.store)))
	return append(append(dst, r.store...), r.name...)
}

func (m *Marker) starts(value []byte) bool { return bytes.HasPrefix(value, m[:]) }

// errReference can only stem from a damaged spill file, or from a fault in graft.
var errReference = errors.New("a reference to a blob is malformed; run the command again")

// parseReference reads a value that starts with the marker.
func parseReference(value []byte) (r reference, err error) {
	if len(value) < referenceHeader {
		return r, errReference
	}
	header, rest := value[len(Marker{}):], value[referenceHeader:]
	r.kind = referenceKind(header[0])
	r.position = int64(le.Uint64(header[1:]))
	r.size = int64(le.Uint64(header[9:]))
	r.base = le.Uint32(header[17:])
	storeSize := le.Uint32(header[21:])
	if r.kind > zeroedKind || uint64(storeSize) > uint64(len(rest)) {
		return r, errReference
	}
	r.store = rest[:storeSize]
	r.name = rest[storeSize:]
	return r, nil
}
