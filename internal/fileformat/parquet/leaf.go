package parquet

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/internal/blob"
)

// stepEntries is how many entries are decoded at a time, to stay in the cache.
const stepEntries = 8 << 10

var errRows = errors.New("the pages do not hold the rows that the footer states")

// run is some whole rows of one leaf.
type run struct {
	rows, entries int
	rep           []byte // empty outside of lists
	def           []byte // empty when every entry has a value
	values        arrow.Array
}

// cut removes the first rows from r and returns them.
func (r *run) cut(n *node, rows int) run {
	head := *r
	if rows == r.rows {
		*r = run{}
		return head
	}
	head.rows, head.entries = rows, rows
	if n.rep > 0 {
		head.entries = rowStart(r.rep, rows)
		head.rep, r.rep = r.rep[:head.entries], r.rep[head.entries:]
	}
	slots := head.entries
	if len(r.def) > 0 {
		head.def, r.def = r.def[:head.entries], r.def[head.entries:]
		slots = countFrom(head.def, n.slotDef)
	}
	head.values = array.NewSlice(r.values, 0, int64(slots))
	r.values = array.NewSlice(r.values, int64(slots), int64(r.values.Len()))
	r.rows, r.entries = r.rows-rows, r.entries-head.entries
	return head
}

// rowStart returns the entry at which row number skip starts. A row starts at each
// repetition level of 0.
func rowStart(rep []byte, skip int) int {
	at := bytes.IndexByte(rep, 0)
	for range skip {
		at += 1 + bytes.IndexByte(rep[at+1:], 0)
	}
	return at
}

func countFrom(def []byte, lowest uint8) (n int) {
	if lowest == 0 {
		return len(def)
	}
	for _, d := range def {
		if d >= lowest {
			n++
		}
	}
	return n
}

// scratch is the memory of a leafReader that outlives it, for the next one.
type scratch struct {
	page, levels []byte
	mapped       []byte // page, if that is a file's mapping
	dictionary   dictionary
	repBlock     []byte
	rep, def     []byte // back a run's levels
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// leafReader decodes one leaf over a series of chunks.
type leafReader struct {
	*scratch
	node   *node
	width  int     // of a stored value; 0 for byte arrays
	perRow float64 // entries, on average
	room   *pageRoom
	budget int // the bytes after which a run ends early
	// blobLimit, if above zero, is the size of the largest byte array that may be read.
	blobLimit int64

	chunks []chunk
	chunk  chunk // counts down its rows and entries
	fresh  bool  // nothing of chunk has been decoded
	pages  pageReader

	unwanted   int // rows whose pages need not be read
	pageLeft   int // entries, those in repAhead included
	reps, defs hybrid
	repAhead   []byte
	values     decoder

	ready run
}

func newLeafReader(file io.ReaderAt, n *node, chunks []chunk) *leafReader {
	return &leafReader{scratch: scratchPool.Get().(*scratch), node: n, width: n.element.width(), chunks: chunks, pages: pageReader{file: file}}
}

func (l *leafReader) release() {
	unmap(&l.page, &l.mapped)
	unmap(&l.dictionary.page, &l.dictionary.mapped)
	// Empty the buffers, or their lengths would count against the memory of the next scan.
	l.page, l.dictionary.page = poison.Reuse(l.page), poison.Reuse(l.dictionary.page)
	for _, buffer := range []*[]byte{&l.page, &l.dictionary.page} {
		if cap(*buffer) >= hugePageBytes {
			hugePages.Put(new(*buffer))
			*buffer = nil
		}
	}
	scratchPool.Put(l.scratch)
}

// hugePages has the buffers of at least hugePageBytes, as pages of blobs are. A scratch may next
// serve any leaf, so if it kept such a buffer, every leaf would soon have one.
var hugePages sync.Pool

const hugePageBytes = 16 << 20

func (e element) width() int {
	return [...]int{typeBool: 1, typeInt32: 4, typeInt64: 8, typeInt96: 12, typeFloat: 4, typeDouble: 8, typeBytes: 0, typeFixed: e.length}[e.physical]
}

// fill makes ready hold the next rows, or fewer if they are large. With last,
// these are to be the leaf's last rows.
func (l *leafReader) fill(rows int, last bool) (err error) {
	defer func() { evict(l.mapped); evict(l.dictionary.mapped) }()
	l.rep, l.def = poison.Reuse(l.rep), poison.Reuse(l.def)
	r, out, expected := run{}, output{budget: l.budget}, float64(rows)*l.perRow
	if l.width == 0 {
		out.offsets = arrow.GetData[int32](column.Allocate(4 * (1 + int(min(expected, batchBytes)))))[:1]
		out.offsets[0] = 0
	}
	for want := rows; l.node.rep > 0 || r.rows < want; {
		more, err := l.nextPage()
		if err != nil {
			return err
		}
		if !more {
			break
		}
		if l.blobLimit > 0 && l.values.fit(1, int(l.blobLimit)+4) == 0 {
			return blob.ErrValueTooLarge(l.blobLimit)
		}
		// Levels and the slots of NULLs take room too.
		used := max(len(out.data), r.entries*max(l.width, 1))
		n := min(l.pageLeft, stepEntries)
		switch room := l.budget - used; {
		case used > math.MaxInt32:
			return errTooLarge
		case room > 0:
			n = max(1, l.values.fit(fixedWidth(l.width).fit(n, room), room))
		default:
			want = max(r.rows, 1)
		}
		n, started, err := l.nextEntries(n, want-r.rows)
		if err != nil {
			return err
		}
		if n == 0 {
			break
		}
		out.growth = expected / float64(r.entries+n)
		if err := l.decode(&out, r.entries, n); err != nil {
			return err
		}
		r.rows, r.entries = r.rows+started, r.entries+n
	}
	if last && r.rows == rows && (l.pageLeft > 0 || l.chunk.entries > 0) || r.rows == 0 {
		return errRows
	}
	r.rep, r.def = l.rep, l.def
	r.values, err = l.node.array(&out, r)
	l.ready = r
	return err
}

// nextEntries takes up to n entries of the page that start at most rows rows.
func (l *leafReader) nextEntries(n, rows int) (taken, started int, err error) {
	if l.node.rep == 0 {
		taken = min(n, rows)
		started = taken
	} else {
		if len(l.repAhead) == 0 {
			l.repBlock = resize(l.repBlock, min(l.pageLeft, stepEntries))
			l.repAhead = l.repBlock
			if err := readHybrid(&l.reps, l.repAhead); err != nil {
				return 0, 0, err
			}
		}
		if l.fresh && l.repAhead[0] != 0 {
			return 0, 0, errRows
		}
		taken = min(n, len(l.repAhead))
		started = bytes.Count(l.repAhead[:taken], []byte{0})
		if started > rows {
			taken, started = rowStart(l.repAhead, rows), rows
		}
		l.rep, l.repAhead = append(l.rep, l.repAhead[:taken]...), l.repAhead[taken:]
	}
	l.fresh, l.pageLeft = false, l.pageLeft-taken
	l.chunk.rows -= int64(started)
	if l.chunk.rows < 0 {
		return 0, 0, errRows
	}
	return taken, started, nil
}

// decode reads the definition levels and values of n entries that follow done
// others. Levels are kept only once one of them is below the highest.
func (l *leafReader) decode(out *output, done, n int) error {
	highest := l.node.def
	if highest == 0 {
		return l.values.read(out, n)
	}
	if len(l.def) == 0 {
		if skipped, err := l.defs.skipRun(n); err != nil {
			return err
		} else if skipped {
			return l.values.read(out, n)
		}
		l.def = slices.Grow(l.def, done+n)[:done]
		fill(l.def, highest)
	}
	l.def = slices.Grow(l.def, n)[:done+n]
	if err := readHybrid(&l.defs, l.def[done:]); err != nil {
		return err
	}
	if present := bytes.Count(l.def[done:], []byte{highest}); present > 0 {
		return l.values.read(out, present)
	}
	return nil
}
