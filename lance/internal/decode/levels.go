package decode

import (
	"math"
	"slices"

	"github.com/lakegraft/graft/lance/internal/pb"
)

// levels collects the repetition and definition levels of one leaf for a batch.
//
// The fields from the leaf up to the top are its layers, numbered from 0. There
// is one entry for each value, and one for each NULL or empty list. An entry's
// repetition level is the number of lists, innermost first, that it starts. Its
// definition level is 0 for a value, and otherwise names the layer that is NULL
// or empty. A page numbers only the cases that occur in it, so its definition
// levels are translated to nullAt and emptyAt as they arrive.
//
// A fixed-size list of structs is a layer too. It has each entry of the layers
// above it repeated once per item, and so multiplies its columns' rows.
type levels struct {
	path   []*node // the layers
	maxRep uint16
	// Entries whose definition level is below this have a slot among the values.
	visible uint16

	count int
	rep   []uint16 // empty if there are no lists
	def   []uint16 // may end early, and the rest is 0

	firstRep, firstDef []uint16
}

func nullAt(layer int) uint16  { return uint16(2*layer + 1) }
func emptyAt(layer int) uint16 { return uint16(2*layer + 2) }

func newLevels(leaf *node) levels {
	var l levels
	for n := leaf; n != nil; n = n.parent {
		l.path = append(l.path, n)
		if n != leaf && n.values.kind == kindList {
			l.maxRep++
		}
	}
	l.visible = l.firstHidden(0)
	return l
}

func (l *levels) underList() bool { return l.maxRep > 0 }

// firstHidden returns the least definition level of entries that have no slot
// in a layer, because a list above it is NULL or empty.
func (l *levels) firstHidden(layer int) uint16 {
	for above := layer + 1; above < len(l.path); above++ {
		if l.path[above].values.kind == kindList {
			return nullAt(above)
		}
	}
	return math.MaxUint16
}

func (l *levels) reset() { l.count, l.rep, l.def = 0, l.rep[:0], l.def[:0] }

// levelMap maps a page's own definition levels to those of nullAt and emptyAt.
type levelMap []uint16

func (l *levels) newLevelMap(layers []pb.RepDefLayer) (levelMap, error) {
	// Early writers of version 2 blobs gave a descriptor two layers, of which one has no NULL.
	if len(layers) == len(l.path)+1 && l.path[0].field.BlobVersion() == 2 {
		if extra := slices.Index(layers[:2], pb.RepDefLayer_REPDEF_ALL_VALID_ITEM); extra >= 0 {
			layers = slices.Delete(slices.Clone(layers), extra, extra+1)
		}
	}
	if len(layers) != len(l.path) {
		return nil, errType
	}
	m := levelMap{0}
	for i, layer := range layers {
		list := true
		switch layer {
		case pb.RepDefLayer_REPDEF_ALL_VALID_ITEM:
			list = false
		case pb.RepDefLayer_REPDEF_NULLABLE_ITEM:
			list, m = false, append(m, nullAt(i))
		case pb.RepDefLayer_REPDEF_ALL_VALID_LIST:
		case pb.RepDefLayer_REPDEF_NULLABLE_LIST:
			m = append(m, nullAt(i))
		case pb.RepDefLayer_REPDEF_EMPTYABLE_LIST:
			m = append(m, emptyAt(i))
		case pb.RepDefLayer_REPDEF_NULL_AND_EMPTY_LIST:
			m = append(m, nullAt(i), emptyAt(i))
		default:
			return nil, unsupported("the level layer " + layer.String())
		}
		if list != (l.path[i].values.kind == kindList) {
			return nil, errType
		}
	}
	return m, nil
}

func (m levelMap) translate(def []uint16) error {
	for i, level := range def {
		if int(level) >= len(m) {
			return errLevels
		}
		def[i] = m[level]
	}
	return nil
}

// add appends the selected entries. Either kind of level may be absent.
func (l *levels) add(rep, def []uint16, sel ...span) {
	n := total(sel)
	if len(rep) > 0 {
		pickWords(extend(&l.rep, n), rep, sel, 0)
	}
	if len(def) > 0 {
		l.padDef()
		pickWords(extend(&l.def, n), def, sel, 0)
	}
	l.count += n
}

func (l *levels) padDef() { clear(extend(&l.def, l.count-len(l.def))) }

// unravel gives v the nulls, and for a list the offsets, of one of the layers.
// It returns the number of slots in that layer, or -1 if the levels are unsound.
func (l *levels) unravel(n *node, v *vector) int {
	layer := slices.Index(l.path, n)
	// A slot begins at an entry that starts all lists up to its layer.
	rep, def, count, starts := l.rep, l.def, l.count, uint16(0)
	if len(def) > 0 || len(rep) > 0 && layer > 0 {
		l.padDef()
		def = l.def
	}
	for _, below := range l.path[1 : layer+1] {
		switch below.values.kind {
		case kindList:
			starts++
		case kindFixedList:
			count /= below.values.width
			rep, def = l.firstItems(rep, def, starts, below.values.width)
		}
	}
	if len(def) == 0 {
		return count
	}
	null, hidden := nullAt(layer), l.firstHidden(layer)
	if v.kind == kindList {
		return unravelList(v, rep, def, starts, layer, hidden)
	}
	slots := 0
	for i, level := range def {
		if level < hidden && (starts == 0 || rep[i] >= starts) {
			if level >= null {
				v.setNull(slots)
			}
			slots++
		}
	}
	return slots
}

// firstItems keeps the entry that begins the first item of each fixed-size list.
func (l *levels) firstItems(rep, def []uint16, starts uint16, size int) (_, _ []uint16) {
	l.firstRep, l.firstDef = l.firstRep[:0], l.firstDef[:0]
	items := 0
	for i, level := range def {
		if starts > 0 && rep[i] < starts {
			continue
		}
		if items%size == 0 {
			l.firstDef = append(l.firstDef, level)
			if len(rep) > 0 {
				l.firstRep = append(l.firstRep, rep[i])
			}
		}
		items++
	}
	return l.firstRep, l.firstDef
}

func unravelList(v *vector, rep, def []uint16, starts uint16, layer int, hidden uint16) int {
	offsets, items := v.offsets[:0], int64(0)
	null, empty := nullAt(layer), emptyAt(layer)
	for i, level := range def {
		if rep[i] >= starts && level < hidden {
			if level >= null && level != empty {
				v.setNull(len(offsets))
			}
			offsets = append(offsets, items)
		}
		if rep[i] >= starts-1 && level < null {
			items++
		}
	}
	offsets = append(offsets, items)
	v.offsets = offsets
	if offsets[0] != 0 {
		return -1
	}
	return len(offsets) - 1
}
