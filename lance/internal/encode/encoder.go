package encode

import (
	"bytes"
	"errors"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/fsst"
	"github.com/lakegraft/graft/lance/internal/jsonb"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// encoder is the state of one worker. The bytes of a finished page lie in pooled buffers
// or in the caller's arrays. All other buffers here are scratch that the next page
// overwrites.
type encoder struct {
	version file.Version
	job     *job
	pooled  pooledBuffers

	shredder     shredder
	dictionary   dictionary
	compressor   compressor
	json         jsonb.Encoder
	fsst         *fsst.Encoder
	text         []byte  // strings, compressed or joined
	ends         []int32 // their offsets
	window       []byte  // values of a chunk that lie in several parts
	uncompressed []byte  // a chunk's first buffer
	scratch      []byte
}

func (e *encoder) run(j *job, version file.Version) (err error) {
	defer fault.Recover(&err)
	e.job, e.version = j, version
	if version == file.V2_0 {
		err = e.encodeArrays(j.root, j.spans)
	} else {
		err = e.encodeLeaves([]layer{{node: j.root}})
	}
	j.pooled, e.pooled, e.job = e.pooled, nil, nil
	return err
}

// encodeLeaves makes pages for every leaf at or below the end of path.
func (e *encoder) encodeLeaves(path []layer) error {
	last := len(path) - 1
	if path[last].isLeaf() {
		return e.encodeLeaf(path, e.job.spans, e.job.firstRow)
	}
	for i, child := range path[last].children {
		path[last].child = i
		if err := e.encodeLeaves(append(path, layer{node: child})); err != nil {
			return err
		}
	}
	return nil
}

func (e *encoder) encodeLeaf(path []layer, rows []span, firstRow int64) error {
	l, spans, err := e.shredder.shred(path, rows)
	if err != nil {
		return err
	}
	count := countSpans(rows)
	p := page{column: path[len(path)-1].node, rows: count * path[0].times, firstRow: firstRow}
	err = e.encodePage(&p, l, spans, count == 1)
	if errors.Is(err, errTooManyLevels) {
		if count == 1 {
			return fault.Unsupported("column %q: one row has more empty or NULL lists than Lance can store with this type", p.column.field.Path())
		}
		// The empty stretch ends up in pages of its own, which need no chunks.
		head, tail := splitSpans(rows, count/2)
		if err := e.encodeLeaf(path, head, firstRow); err != nil {
			return err
		}
		return e.encodeLeaf(path, tail, firstRow+int64(count/2))
	}
	e.job.pages = append(e.job.pages, p)
	return err
}

// encodePage chooses the layout. It returns errTooManyLevels if the rows must be divided.
func (e *encoder) encodePage(p *page, l *levels, spans []span, oneRow bool) error {
	n, count := p.column, countSpans(spans)
	if n.kind == kindStruct {
		if l.def != nil {
			return fault.Input("column %q has a NULL, which Lance cannot store in or above a struct without fields", n.field.Path())
		}
		p.encoding = constantPage(&pb.ConstantLayout{Layers: []pb.RepDefLayer{pb.RepDefLayer_REPDEF_NULLABLE_ITEM}})
		return nil
	}
	var valid []byte
	if l.def != nil && l.maxVisible > 0 {
		valid = l.appendValidity(e.pooled.take(count))
	}
	if n.field.BlobVersion() == 1 {
		return e.encodeBlobPage(p, l, spans, valid)
	}
	if count == 0 || valid != nil && bytes.IndexByte(valid, 1) < 0 {
		p.encoding, p.buffers = e.encodeNulls(l)
		return nil
	}
	v, err := e.gather(n, spans, valid)
	if err != nil {
		return err
	}
	if layout, buffers := e.encodeConstant(n, l, v); layout != nil {
		p.encoding, p.buffers = layout, buffers
		return nil
	}
	if n.indexWidth > 0 {
		p.entries, err = e.dictionary.buildDeclared(n, v)
		if err != nil {
			return err
		}
		return e.encodeIndices(p, l, v.valid, n.indexWidth)
	}

	if n.kind == kindBytes {
		err = e.encodeBytes(p, l, v)
	} else {
		err = e.encodeFixed(p, l, v)
	}
	if errors.Is(err, errTooManyLevels) && oneRow && !n.boolean && n.kind != kindPacked {
		p.encoding, p.buffers = e.encodeFullZip(l, v, n.offsetWidth, describePlain(n, v.items))
		return nil
	}
	return err
}

func (e *encoder) encodeBytes(p *page, l *levels, v *values) error {
	n := p.column
	offsets := v.count * n.offsetWidth
	indexed, ok := e.tryDictionary(n, v, offsets+v.size)
	if ok && indexed < offsets+v.size/8 { // smaller than FSST can be
		return e.encodeIndices(p, l, v.valid, 4)
	}
	longest := v.longest()
	stored, encoding := e.compressStrings(n, v, longest)
	if ok && indexed < offsets+stored.size {
		return e.encodeIndices(p, l, v.valid, 4)
	}
	if encoding.GetGeneral() != nil || !suitsChunks(v, longest) || stored != v && !suitsChunks(stored, stored.longest()) {
		p.encoding, p.buffers = e.encodeFullZip(l, stored, n.offsetWidth, encoding)
		return nil
	}
	return e.encodeChunks(p, l, e.variableChunks(stored, n.offsetWidth, encoding), v.count, offsets+stored.size)
}

func (e *encoder) encodeFixed(p *page, l *levels, v *values) error {
	n := p.column
	if n.kind == kindPacked && n.width == 0 || n.kind != kindPacked && !n.boolean && n.width >= wideValue {
		p.encoding, p.buffers = e.encodeFullZip(l, v, n.offsetWidth, describePlain(n, v.items))
		return nil
	}
	c, size := plainChunks(n, v), v.size
	if n.kind != kindFixed || n.scheme == schemeNone {
		return e.encodeChunks(p, l, c, v.count, size)
	}
	if isWord(n.width) {
		c, size = e.chooseNumbers(v)
	}
	// These are the widths for which Lance itself writes dictionaries.
	if n.width == 16 || n.width == 8 && e.version >= file.V2_2 {
		if _, ok := e.tryDictionary(n, v, size); ok {
			return e.encodeIndices(p, l, v.valid, 4)
		}
	}
	if n.scheme.compresses() && (n.width == 4 || n.width == 8) {
		c = e.bestCompressed(n.scheme, v.count, c, plainChunks(n, v), splitChunks{e, v})
	}
	return e.encodeWords(p, l, c, v, size)
}

// bestCompressed returns the chunker whose middle chunk compresses best.
func (e *encoder) bestCompressed(s scheme, count int, choices ...chunker) chunker {
	costs := make([]float64, len(choices))
	for i, c := range choices {
		n := min(c.fit(count/2), count-count/2)
		e.uncompressed = c.append(e.uncompressed[:0], count/2, n, 0)
		e.text = e.compressor.append(s, e.text[:0], e.uncompressed)
		if _, buffers := c.describe(); buffers > 1 {
			e.text = c.append(e.text, count/2, n, 1)
		}
		costs[i] = float64(len(e.text)) / float64(n)
	}
	return choices[slices.Index(costs, slices.Min(costs))]
}

// encodeWords falls back on flat chunks, which can be short, if packed ones have too many levels.
func (e *encoder) encodeWords(p *page, l *levels, c chunker, v *values, size int) error {
	err := e.encodeChunks(p, l, c, v.count, size)
	if _, packed := c.(packedChunks); packed && errors.Is(err, errTooManyLevels) {
		return e.encodeChunks(p, l, flatChunks{v: v, encoding: describeFlat(8 * v.width)}, v.count, v.size)
	}
	return err
}

// encodeIndices makes a page of the dictionary just built.
func (e *encoder) encodeIndices(p *page, l *levels, valid []byte, width int) error {
	indices := e.dictionary.indexValues(width)
	indices.valid = valid
	c, size := e.chooseNumbers(indices)
	if err := e.encodeWords(p, l, c, indices, size); err != nil {
		return err
	}
	layout := p.encoding.(*pb.PageLayout).GetMiniBlockLayout()
	var entries []byte
	entries, layout.Dictionary = e.storeDictionary(p.column)
	layout.NumDictionaryItems = uint64(e.dictionary.len())
	p.buffers = slices.Insert(p.buffers, 2, buffer{entries})
	return nil
}

func (e *encoder) encodeChunks(p *page, l *levels, c chunker, count, size int) error {
	s := p.column.scheme
	if p.column.kind == kindPacked {
		s = schemeNone
	}
	layout, buffers, err := e.encodeMiniBlock(l, c, count, size, s)
	p.encoding, p.buffers = &pb.PageLayout{Layout: &pb.PageLayout_MiniBlockLayout{MiniBlockLayout: layout}}, buffers
	return err
}
