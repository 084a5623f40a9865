package parquet

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"slices"
	"strconv"
)

const (
	magic          = "PAR1"
	magicEncrypted = "PARE"
	arrowSchemaKey = "ARROW:schema"
)

// Physical types.
const (
	typeGroup = iota - 1 // no type: the element has children
	typeBool
	typeInt32
	typeInt64
	typeInt96
	typeFloat
	typeDouble
	typeBytes
	typeFixed
)

// Repetitions.
const (
	required = iota
	optional
	repeated
)

// Logical types, by their ids in the LogicalType union.
const (
	logicalInterval  = -1 // exists only as a converted type
	logicalNone      = 0
	logicalString    = 1
	logicalMap       = 2
	logicalList      = 3
	logicalEnum      = 4
	logicalDecimal   = 5
	logicalDate      = 6
	logicalTime      = 7
	logicalTimestamp = 8
	logicalInteger   = 10
	logicalNull      = 11
	logicalJSON      = 12
	logicalBSON      = 13
	logicalUUID      = 14
	logicalFloat16   = 15
	logicalVariant   = 16
	logicalGeometry  = 17
	logicalGeography = 18
)

// Encodings.
const (
	encodingPlain       = 0
	encodingPlainDict   = 2
	encodingRLE         = 3
	encodingDelta       = 5
	encodingDeltaLength = 6
	encodingDeltaBytes  = 7
	encodingDict        = 8
	encodingSplit       = 9
)

// Page types.
const (
	pageData = iota
	pageIndex
	pageDictionary
	pageDataV2
)

// logical is a logical type with its parameters.
type logical struct {
	kind             int
	unit             int // 1 to 3, which are also Arrow's milli-, micro- and nanoseconds
	utc              bool
	bits             int
	signed           bool
	scale, precision int
}

// convertedTypes gives the meaning of each older "converted type", by its number.
var convertedTypes = [...]logical{
	{kind: logicalString}, {kind: logicalMap}, {kind: logicalMap}, {kind: logicalList},
	{kind: logicalEnum}, {kind: logicalDecimal}, {kind: logicalDate},
	{kind: logicalTime, unit: 1, utc: true}, {kind: logicalTime, unit: 2, utc: true},
	{kind: logicalTimestamp, unit: 1, utc: true}, {kind: logicalTimestamp, unit: 2, utc: true},
	{kind: logicalInteger, bits: 8}, {kind: logicalInteger, bits: 16},
	{kind: logicalInteger, bits: 32}, {kind: logicalInteger, bits: 64},
	{kind: logicalInteger, bits: 8, signed: true}, {kind: logicalInteger, bits: 16, signed: true},
	{kind: logicalInteger, bits: 32, signed: true}, {kind: logicalInteger, bits: 64, signed: true},
	{kind: logicalJSON}, {kind: logicalBSON}, {kind: logicalInterval},
}

// element is one node of the schema tree, which the footer lists depth first.
type element struct {
	name       string
	physical   int
	length     int // of typeFixed
	repetition int
	children   int
	logical    logical
	id         *int // written, and never read
}

// chunk is where one leaf's pages of one row group lie.
type chunk struct {
	physical, codec     int
	rows, entries       int64
	offset, size        int64
	uncompressed        int64
	dictionary          int64 // the size of that page
	external, encrypted bool
	statistics          statistics
}

type rowGroup struct {
	rows   int64
	chunks []chunk
}

type footer struct {
	elements    []element
	groups      []rowGroup
	arrowSchema string
	createdBy   string
	bySpark     bool // read, and never written
}

var parquetMRVersion = regexp.MustCompile(`^parquet-mr(?:$| version (\d+)\.(\d+)\.(\d+))`)

// omitsDictionaryHeaders reports whether the size of a chunk leaves out the header
// of its dictionary page, as it did before parquet-mr 1.2.9 (PARQUET-816).
func (f *footer) omitsDictionaryHeaders() bool {
	match := parquetMRVersion.FindStringSubmatch(f.createdBy)
	if match == nil {
		return false
	}
	version := make([]int, 3)
	for i := range version {
		version[i], _ = strconv.Atoi(match[i+1]) // the first releases gave none
	}
	return slices.Compare(version, []int{1, 2, 9}) < 0
}

func (f *footer) read(r *thriftReader) {
	r.fields(func(id int) {
		switch id {
		case 2:
			r.list(func() { f.elements = append(f.elements, readElement(r)) })
		case 4:
			r.list(func() { f.groups = append(f.groups, readRowGroup(r)) })
		case 5:
			r.list(func() {
				var pair [3][]byte
				r.fields(func(id int) {
					if id == 1 || id == 2 {
						pair[id] = r.bytes()
					}
				})
				if string(pair[1]) == arrowSchemaKey {
					f.arrowSchema = string(pair[2])
				}
				if bytes.HasPrefix(pair[1], []byte("org.apache.spark.")) {
					f.bySpark = true
				}
			})
		case 6:
			f.createdBy = string(r.bytes())
		}
	})
}

func readElement(r *thriftReader) element {
	e, older := element{physical: typeGroup}, logical{}
	r.fields(func(id int) {
		switch id {
		case 1:
			e.physical = r.int()
		case 2:
			e.length = r.int()
		case 3:
			e.repetition = r.int()
		case 4:
			e.name = string(r.bytes())
		case 5:
			e.children = r.int()
		case 6:
			if n := r.int(); n >= 0 && n < len(convertedTypes) {
				older = convertedTypes[n]
			}
		case 7:
			older.scale = r.int()
		case 8:
			older.precision = r.int()
		case 10:
			r.fields(func(kind int) { e.logical = readLogical(r, kind) })
		}
	})
	// The format has a reader ignore a logical type that is newer than itself.
	if !e.logical.known() {
		e.logical = older
	}
	return e
}

func (l logical) known() bool {
	const reserved = 9
	return l.kind >= logicalString && l.kind <= logicalGeography && l.kind != reserved
}

func readLogical(r *thriftReader, kind int) logical {
	l, timed := logical{kind: kind}, kind == logicalTime || kind == logicalTimestamp
	r.fields(func(id int) {
		switch {
		case kind == logicalDecimal && id == 1:
			l.scale = r.int()
		case kind == logicalDecimal && id == 2:
			l.precision = r.int()
		case kind == logicalInteger && id == 1:
			l.bits = r.int()
		case kind == logicalInteger && id == 2:
			l.signed = r.bool()
		case timed && id == 1:
			l.utc = r.bool()
		case timed && id == 2:
			r.fields(func(unit int) { l.unit = unit })
		}
	})
	return l
}

func readRowGroup(r *thriftReader) (g rowGroup) {
	r.fields(func(id int) {
		switch id {
		case 1:
			r.list(func() { g.chunks = append(g.chunks, readChunk(r)) })
		case 3:
			g.rows = r.int64()
		}
	})
	for i := range g.chunks {
		g.chunks[i].rows = g.rows
	}
	return g
}

func readChunk(r *thriftReader) (c chunk) {
	var dictionary int64
	r.fields(func(id int) {
		switch id {
		case 1:
			c.external = len(r.bytes()) > 0
		case 8:
			c.encrypted = true
		case 3:
			r.fields(func(id int) {
				switch id {
				case 1:
					c.physical = r.int()
				case 4:
					c.codec = r.int()
				case 5:
					c.entries = r.int64()
				case 6:
					c.uncompressed = r.int64()
				case 7:
					c.size = r.int64()
				case 9:
					c.offset = r.int64()
				case 11:
					dictionary = r.int64()
				case 12:
					c.statistics = readStatistics(r)
				}
			})
		}
	})
	if dictionary > 0 && dictionary < c.offset {
		c.offset, c.dictionary = dictionary, c.offset-dictionary
	}
	c.statistics.unbounded = c.statistics.low == nil && c.statistics.nulls < c.entries
	return c
}

type pageHeader struct {
	kind, size, uncompressed int
	entries, encoding        int
	defEncoding, repEncoding int // version 1
	defSize, repSize         int // version 2, whose levels are never compressed
	stored                   bool
	checksum                 uint32
	hasChecksum              bool
}

func (h *pageHeader) read(r *thriftReader) {
	*h = pageHeader{}
	r.fields(func(id int) {
		switch id {
		case 1:
			h.kind = r.int()
		case 2:
			h.uncompressed = r.int()
		case 3:
			h.size = r.int()
		case 4:
			h.checksum, h.hasChecksum = uint32(r.int()), true
		case 5, 7, 8:
			r.fields(func(inner int) { h.readDetail(r, id, inner) })
		}
	})
}

func (h *pageHeader) readDetail(r *thriftReader, outer, inner int) {
	switch [2]int{outer, inner} {
	case [2]int{5, 1}, [2]int{7, 1}, [2]int{8, 1}:
		h.entries = r.int()
	case [2]int{5, 2}, [2]int{7, 2}, [2]int{8, 4}:
		h.encoding = r.int()
	case [2]int{5, 3}:
		h.defEncoding = r.int()
	case [2]int{5, 4}:
		h.repEncoding = r.int()
	case [2]int{8, 5}:
		h.defSize = r.int()
	case [2]int{8, 6}:
		h.repSize = r.int()
	case [2]int{8, 7}:
		h.stored = !r.bool()
	}
}

// write encodes the header of a dictionary page or a version 1 data page.
func (h *pageHeader) write(w *thriftWriter) {
	w.fields(func() {
		w.int(1, h.kind)
		w.int(2, h.uncompressed)
		w.int(3, h.size)
		w.int(4, int(int32(h.checksum)))
		if h.kind == pageDictionary {
			w.child(7, func() {
				w.int(1, h.entries)
				w.int(2, encodingPlain)
			})
			return
		}
		w.child(5, func() {
			w.int(1, h.entries)
			w.int(2, h.encoding)
			w.int(3, encodingRLE)
			w.int(4, encodingRLE)
		})
	})
}

// write encodes a footer. paths holds the names that lead to each leaf.
func (f *footer) write(w *thriftWriter, paths [][]string) {
	w.fields(func() {
		w.int(1, 2)
		w.list(2, wireStruct, len(f.elements))
		for i, e := range f.elements {
			w.fields(func() { e.write(w, i == 0) })
		}
		var rows int64
		for _, g := range f.groups {
			rows += g.rows
		}
		w.int64(3, rows)
		w.list(4, wireStruct, len(f.groups))
		for _, g := range f.groups {
			w.fields(func() { g.write(w, paths) })
		}
		if f.arrowSchema != "" {
			w.list(5, wireStruct, 1)
			w.fields(func() {
				w.string(1, arrowSchemaKey)
				w.string(2, f.arrowSchema)
			})
		}
		w.string(6, f.createdBy)
		// Without these, readers must ignore the bounds. Each leaf has its type's own order.
		w.list(7, wireStruct, len(paths))
		for range paths {
			w.fields(func() { w.child(1, func() {}) })
		}
	})
}

func (e element) write(w *thriftWriter, root bool) {
	if e.physical != typeGroup {
		w.int(1, e.physical)
	}
	if e.physical == typeFixed {
		w.int(2, e.length)
	}
	if !root {
		w.int(3, e.repetition)
	}
	w.string(4, e.name)
	if e.physical == typeGroup {
		w.int(5, e.children)
	}
	older := e.logical
	older.scale, older.precision = 0, 0
	if n := slices.Index(convertedTypes[:], older); n >= 0 {
		w.int(6, n)
	}
	if e.logical.kind == logicalDecimal {
		w.int(7, e.logical.scale)
		w.int(8, e.logical.precision)
	}
	if e.id != nil {
		w.int(9, *e.id)
	}
	if e.logical.kind != logicalNone {
		w.child(10, func() { w.child(e.logical.kind, func() { e.logical.write(w) }) })
	}
}

func (l logical) write(w *thriftWriter) {
	switch l.kind {
	case logicalDecimal:
		w.int(1, l.scale)
		w.int(2, l.precision)
	case logicalInteger:
		w.header(1, wireByte)
		w.data = append(w.data, byte(l.bits))
		w.bool(2, l.signed)
	case logicalTime, logicalTimestamp:
		w.bool(1, l.utc)
		w.child(2, func() { w.child(l.unit, func() {}) })
	}
}

func (g rowGroup) write(w *thriftWriter, paths [][]string) {
	var size int64
	w.list(1, wireStruct, len(g.chunks))
	for i, c := range g.chunks {
		size += c.uncompressed
		w.fields(func() {
			w.int64(2, 0)
			w.child(3, func() { c.write(w, paths[i]) })
		})
	}
	w.int64(2, size)
	w.int64(3, g.rows)
}

func (c chunk) write(w *thriftWriter, path []string) {
	w.int(1, c.physical)
	encodings := []int64{encodingPlain, encodingRLE}
	if c.dictionary > 0 {
		encodings = append(encodings, encodingDict)
	}
	w.list(2, wireI32, len(encodings))
	for _, encoding := range encodings {
		w.data = binary.AppendVarint(w.data, encoding)
	}
	w.list(3, wireBinary, len(path))
	for _, name := range path {
		w.stringItem(name)
	}
	w.int(4, c.codec)
	w.int64(5, c.entries)
	w.int64(6, c.uncompressed)
	w.int64(7, c.size)
	w.int64(9, c.offset+c.dictionary)
	if c.dictionary > 0 {
		w.int64(11, c.offset)
	}
	if c.statistics.known {
		w.child(12, func() { c.statistics.write(w) })
	}
}
