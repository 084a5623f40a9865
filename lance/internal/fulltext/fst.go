package fulltext

import (
	"errors"
	"hash/crc32"
)

// A partition's terms are a finite state transducer in the format of the Rust crate fst. The
// library vellum writes its version 1, which Lance reads. Lance writes version 3, which vellum
// cannot read, so this file has a reader of all three.
//
//	version: u64, 0: u64, nodes ..., terms: u64, root's address: u64, [checksum: u32, from version 3]
//
// A term is a path from the root to a final node, and its number is the sum of the outputs on
// the way. A node is read backwards from its address, and leads only to earlier nodes. The
// address 0 is a final node with nothing more. A node's last byte says what it is:
//
//	11iiiiii  one edge, without output, to the node just before
//	10iiiiii  one edge:      output, distance, sizes, [input]
//	0fnnnnnn  n edges:       [final output], outputs, distances, inputs, [table], sizes, [n]
//
// i is a place in commonInputs, from 1, or 0 if the input has its own byte. f marks a final
// node. n has its own byte if it is 0 there, and that byte is 1 for 256. sizes has the bytes of
// a distance in its upper half, and those of an output in its lower half. A distance counts back
// from the node's first byte, or is 0 for the address 0. From version 2, a node with over 32
// edges has a table of 256 bytes that speeds up a lookup.
const commonInputs = "te/oasripcnw.hlm-du012g=:bf3y5&_4v9678k%?xCDASFIBEjPTzRNM+LOqHG"

const fstHeader = 16

var errBrokenFST = errors.New("its map of terms is broken")

// leastFST is the size below which Lance refuses a transducer of any version.
const leastFST = 36

// longEnough returns a transducer of version 1 as it is, unless it is too short for Lance, as
// that of one letter is. It then makes it one of version 3, whose checksum adds the bytes that
// are missing. The nodes stay, since none has room for over 32 edges.
func longEnough(data []byte) []byte {
	if len(data) >= leastFST {
		return data
	}
	le.PutUint64(data, 3)
	sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	return le.AppendUint32(data, (sum>>15|sum<<17)+0xA282EAD8) // masked as in Snappy's frames
}

// fst is a stored transducer.
type fst struct {
	nodes   []byte // from the start of the header
	root    int
	version uint64
}

func parseFST(data []byte) (*fst, error) {
	if len(data) < 2*fstHeader {
		return nil, errBrokenFST
	}
	f := &fst{version: le.Uint64(data)}
	if f.version == 3 {
		data = data[:len(data)-4]
	}
	f.nodes = data[:len(data)-16]
	root := le.Uint64(data[len(data)-8:])
	if f.version < 1 || f.version > 3 || root >= uint64(len(f.nodes)) {
		return nil, errBrokenFST
	}
	f.root = int(root)
	return f, nil
}

// node is a decoded node. Its lists are stored last edge first.
type node struct {
	final                      bool
	edges                      int
	first                      int // its lowest address
	input                      byte
	inputs, distances, outputs []byte // inputs is nil if there is just input
	distanceSize, outputSize   int
	finalOutput                uint64
	toPrevious                 bool
}

// backwards reads bytes from the end.
type backwards input

func (r *backwards) take(n int) []byte {
	if n > len(r.data)-fstHeader {
		r.broken = true
		return make([]byte, n)
	}
	taken := r.data[len(r.data)-n:]
	r.data = r.data[:len(r.data)-n]
	return taken
}

// decode fills n from an address, and says whether a node fits there.
func (f *fst) decode(n *node, address int) bool {
	*n = node{final: true}
	if address <= 0 {
		return address == 0
	}
	r := backwards{data: f.nodes[:address+1]}
	state := r.take(1)[0]
	low := int(state & 63)
	single := state >= 0x80
	n.final = !single && state >= 0x40
	switch {
	case single && low > 0:
		n.edges, n.input = 1, commonInputs[low-1]
	case single:
		n.edges, n.input = 1, r.take(1)[0]
	case low > 0:
		n.edges = low
	default:
		n.edges = int(r.take(1)[0])
		if n.edges == 1 {
			n.edges = 256
		}
	}
	n.toPrevious = state >= 0xC0
	if !n.toPrevious {
		sizes := int(r.take(1)[0])
		n.distanceSize, n.outputSize = sizes>>4, sizes&15
		if n.edges > 32 && f.version >= 2 {
			r.take(256)
		}
		if !single {
			n.inputs = r.take(n.edges)
		}
		n.distances = r.take(n.edges * n.distanceSize)
		n.outputs = r.take(n.edges * n.outputSize)
		if n.final {
			n.finalOutput = unsigned(r.take(n.outputSize))
		}
	}
	n.first = len(r.data)
	return !r.broken && n.distanceSize <= 8 && n.outputSize <= 8
}

func unsigned(data []byte) (v uint64) {
	for i, c := range data {
		v |= uint64(c) << (8 * i)
	}
	return v
}

// edge returns edge i in the order of the inputs. Its address is negative if it leads nowhere.
func (n *node) edge(i int) (input byte, address int, output uint64) {
	if n.toPrevious {
		return n.input, n.first - 1, 0
	}
	at := n.edges - 1 - i
	input = n.input
	if n.inputs != nil {
		input = n.inputs[at]
	}
	output = unsigned(n.outputs[at*n.outputSize:][:n.outputSize])
	switch distance := unsigned(n.distances[at*n.distanceSize:][:n.distanceSize]); {
	case distance == 0:
		return input, 0, output
	case distance >= uint64(n.first):
		return input, -1, output
	default:
		return input, n.first - int(distance), output
	}
}

// each passes visit every term in ascending order, with its number, which is below limit. The
// term lasts for the call. A few nodes can spell any number of terms, so it stops after limit.
func (f *fst) each(limit int64, visit func(term []byte, number int) error) error {
	type step struct {
		node
		next   int // edge
		output uint64
	}
	var path []step
	var term []byte
	left := limit
	for address, output := f.root, uint64(0); ; {
		path = append(path, step{output: output})
		top := &path[len(path)-1]
		// Every path must end in a term, or the walk might not end in any useful time.
		if !f.decode(&top.node, address) || top.edges == 0 && !top.final && len(path) > 1 {
			return errBrokenFST
		}
		if top.final {
			left--
			if left < 0 || output+top.finalOutput >= uint64(limit) {
				return errBrokenFST
			}
			if err := visit(term, int(output+top.finalOutput)); err != nil {
				return err
			}
		}
		for top.next == top.edges {
			path = path[:len(path)-1]
			if len(path) == 0 {
				return nil
			}
			top = &path[len(path)-1]
		}
		var input byte
		input, address, output = top.edge(top.next)
		if top.next > 0 && input <= term[len(path)-1] {
			return errBrokenFST
		}
		top.next++
		output += top.output
		term = append(term[:len(path)-1], input)
	}
}
