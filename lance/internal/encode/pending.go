package encode

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
)

// codeLag is how many pages back a page looks for a trained string code. It
// must wait for that page, so this many of one field can be encoded at once.
const codeLag = 8

// pendingRows holds the rows of one top-level field that are not yet in a page.
//
// Small pages keep the work in cache and leave little for Close to do. But every
// page repeats its dictionary, so fields that may have a large one get large pages.
type pendingRows struct {
	root     *node
	spans    []span
	weight   int64
	firstRow int64
	limit    int64 // on the weight of a page
	large    int64 // the limit for large pages, until a sample has decided
	memos    []*trainedCodes
}

func newPendingRows(root *node, budget int64) *pendingRows {
	s := &pendingRows{root: root, limit: budget / 16}
	switch {
	case len(root.children) > 0 || root.indexWidth > 0:
		s.limit = budget / 4
	case root.kind == kindFixed || root.kind == kindBytes && !root.field.IsJSON():
		s.large = budget / 4
	}
	return s
}

// full reports whether a page must be cut before rows of this weight are added.
func (s *pendingRows) full(weight int64) bool {
	if s.weight+weight > s.limit && s.large > 0 && len(s.spans) > 0 {
		if s.needsLargeDictionary() {
			s.limit = s.large
		}
		s.large = 0
	}
	return s.weight+weight > s.limit
}

func (s *pendingRows) needsLargeDictionary() bool {
	var e encoder
	defer e.pooled.release()
	v, err := e.gather(s.root, s.spans, nil)
	if err != nil {
		return false // the worker that meets these rows reports it
	}
	distinct := e.dictionary.estimate(v)
	return distinct > 256 && distinct < 3*v.count
}

func (s *pendingRows) cut() *job {
	j := &job{root: s.root, spans: s.spans, firstRow: s.firstRow, weight: s.weight, trained: &trainedCodes{done: make(chan struct{})}}
	if len(s.memos) > 0 {
		j.earlier = s.memos[0]
	}
	s.memos = append(s.memos, j.trained)
	if len(s.memos) > codeLag {
		s.memos = s.memos[1:]
	}
	s.firstRow += int64(countSpans(s.spans))
	s.spans, s.weight = nil, 0
	return j
}

// weigh estimates the memory that rows take while they are encoded. To their
// size it adds that of levels, which dwarfs a boolean or a NULL.
func weigh(rows span) int64 {
	return column.SizeOf(rows.data, rows.from, rows.len()) + 2*countSlots(rows)
}

func countSlots(s span) int64 {
	slots := int64(s.len())
	if slots == 0 {
		return 0
	}
	if t, ok := s.data.DataType().(*arrow.FixedSizeListType); ok && column.Width(t.Elem()) > 0 {
		return slots
	}
	for i := range s.data.Children() {
		slots += countSlots(s.child(i))
	}
	return slots
}
