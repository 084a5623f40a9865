package arrowipc

import (
	"encoding/binary"
	"errors"
)

// maxDepth is how deeply a schema may nest.
const maxDepth = 64

var errMetadata = errors.New("its metadata is malformed")

// The kinds of message.
const (
	schemaMessage = iota + 1
	dictionaryMessage
	batchMessage
)

// header is what a message says of itself.
type header struct {
	kind, bodySize int64
	rows           int64 // of a record batch
	// compressed lists the buffers of a record batch that is compressed, by their places in the body.
	compressed []block
}

// block is some bytes of a file, such as a whole message.
type block struct{ offset, size int64 }

// viewCounts holds how many view arrays a schema puts in a record batch, and in each
// dictionary. A batch lists a number of buffers for each such array. The library does
// not check the length of that list, so the verifier does.
type viewCounts struct {
	inBatch      int
	inDictionary map[int64]int
}

// verifier walks the FlatBuffers of Arrow's metadata. The Arrow library allocates
// by the lengths that they state, and running out of memory cannot be recovered
// from, so every length is checked here first.
//
// A table starts with the distance back to its vtable, which lists the offset of
// each field in the table, or 0 for an absent one. Here, place 0 means absent.
type verifier struct {
	data   []byte
	budget int // of vector entries, since tables can be shared
	bad    bool
	views  *viewCounts
}

func newVerifier(data []byte, counts *viewCounts) (v *verifier, root int) {
	v = &verifier{data: data, budget: len(data), views: counts}
	return v, int(v.number(0, 4))
}

func (v *verifier) err() error {
	if v.bad {
		return errMetadata
	}
	return nil
}

func (v *verifier) number(at, size int) int64 {
	if at < 0 || at+size > len(v.data) {
		v.bad = true
		return 0
	}
	var word [8]byte
	copy(word[:], v.data[at:at+size])
	return int64(binary.LittleEndian.Uint64(word[:]))
}

func (v *verifier) field(table, id int) int {
	if table == 0 {
		return 0
	}
	vtable := table - int(int32(v.number(table, 4)))
	if entry := 4 + 2*id; entry < int(v.number(vtable, 2)) && v.number(vtable+entry, 2) != 0 {
		return table + int(v.number(vtable+entry, 2))
	}
	return 0
}

func (v *verifier) scalar(table, id, size int) int64 {
	if at := v.field(table, id); at != 0 {
		return v.number(at, size)
	}
	return 0
}

func (v *verifier) follow(at int) int {
	if at == 0 {
		return 0
	}
	return at + int(v.number(at, 4))
}

// vector returns the places of the entries, of the given size, of a field.
func (v *verifier) vector(table, id, size int) (entries []int) {
	at := v.follow(v.field(table, id))
	if at == 0 {
		return nil
	}
	n := int(v.number(at, 4))
	v.budget -= n
	if v.bad || v.budget < 0 || at+4+n*size > len(v.data) {
		v.bad = true
		return nil
	}
	for i := range n {
		entries = append(entries, at+4+i*size)
	}
	return entries
}

func (v *verifier) schema(table int) {
	const fields, metadata = 1, 2
	v.vector(table, metadata, 4)
	v.views.inDictionary = map[int64]int{}
	v.views.inBatch = v.fields(v.vector(table, fields, 4), 0)
}

// fields returns how many view arrays they hold outside dictionaries.
func (v *verifier) fields(entries []int, depth int) (total int) {
	const typeKind, typeTable, dictionary, children, metadata = 2, 3, 4, 5, 6
	const union, binaryView, stringView, unionIDs, dictionaryID = 14, 23, 24, 1, 0
	v.bad = v.bad || (depth > maxDepth && len(entries) > 0)
	for _, entry := range entries {
		field := v.follow(entry)
		v.vector(field, metadata, 4)
		count := v.fields(v.vector(field, children, 4), depth+1)
		switch v.scalar(field, typeKind, 1) {
		case union:
			v.vector(v.follow(v.field(field, typeTable)), unionIDs, 4)
		case binaryView, stringView:
			count++
		}
		if encoding := v.follow(v.field(field, dictionary)); encoding != 0 {
			id := v.scalar(encoding, dictionaryID, 8)
			v.views.inDictionary[id] = max(v.views.inDictionary[id], count)
		} else {
			total += count
		}
	}
	return total
}

func (v *verifier) batch(table, viewArrays int) {
	const nodes, buffers, variadicCounts = 1, 2, 4
	v.vector(table, nodes, 16)
	most := int64(len(v.vector(table, buffers, 16)))
	counts := v.vector(table, variadicCounts, 8)
	v.bad = v.bad || len(counts) < viewArrays
	for _, entry := range counts {
		if count := v.number(entry, 8); count < 0 || count > most {
			v.bad = true
		}
	}
}

// compressedBuffers returns the buffers of a batch, or nil if it is not compressed.
func (v *verifier) compressedBuffers(table int) (found []block) {
	const buffers, compression = 2, 3
	if v.field(table, compression) == 0 {
		return nil
	}
	for _, entry := range v.vector(table, buffers, 16) {
		found = append(found, block{offset: v.number(entry, 8), size: v.number(entry+8, 8)})
	}
	return found
}

// verifyMessage sets counts from a schema, and holds other messages to them.
func verifyMessage(data []byte, counts *viewCounts) (header, error) {
	const headerKind, headerTable, bodyLength, metadata = 1, 2, 3, 4
	const dictionaryID, dictionaryData, batchLength = 0, 1, 0
	v, message := newVerifier(data, counts)
	h := header{kind: v.scalar(message, headerKind, 1), bodySize: v.scalar(message, bodyLength, 8)}
	switch table := v.follow(v.field(message, headerTable)); h.kind {
	case schemaMessage:
		v.schema(table)
	case dictionaryMessage:
		v.batch(v.follow(v.field(table, dictionaryData)), counts.inDictionary[v.scalar(table, dictionaryID, 8)])
	case batchMessage:
		v.batch(table, counts.inBatch)
		h.rows = v.scalar(table, batchLength, 8)
		h.compressed = v.compressedBuffers(table)
	default:
		v.bad = true
	}
	v.vector(message, metadata, 4)
	return h, v.err()
}

// verifyFooter sets counts, and returns the messages of a file's dictionaries and record batches.
func verifyFooter(data []byte, counts *viewCounts) (dictionaries, batches []block, err error) {
	const schema, dictionaryBlocks, batchBlocks, metadata = 1, 2, 3, 4
	v, footer := newVerifier(data, counts)
	v.schema(v.follow(v.field(footer, schema)))
	v.vector(footer, metadata, 4)
	dictionaries = v.blocks(footer, dictionaryBlocks)
	batches = v.blocks(footer, batchBlocks)
	return dictionaries, batches, v.err()
}

// blocks reads a list whose entries each have an offset, a size of metadata and one of a body.
func (v *verifier) blocks(footer, id int) (blocks []block) {
	for _, entry := range v.vector(footer, id, 24) {
		blocks = append(blocks, block{offset: v.number(entry, 8), size: v.number(entry+8, 4) + v.number(entry+16, 8)})
	}
	return blocks
}
