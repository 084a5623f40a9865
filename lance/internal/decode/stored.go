package decode

import (
	"sort"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// page decodes one page, whose tables it has loaded.
type page interface {
	// read appends the selected rows, counted from the page's first, to dst.
	read(dst *vector, sel []span) error
}

// storedColumn reads one column of one file.
type storedColumn struct {
	window
	node   *node
	column *file.Column
	pages  []page // nil until used

	levels     levels // from 2.1 on
	items      []span // the items of the lists read, in 2.0
	itemStarts []int  // each page's first item, in 2.0

	sequential bool  // the rows after this read will be wanted next
	at         int64 // the offset being decoded, for messages
	local      []span
	zip        zipScratch
}

func newStoredColumn(n *node, f *file.Reader, index int, rows int64) (*storedColumn, error) {
	metadata, err := f.Column(index)
	if err != nil {
		return nil, err
	}
	s := &storedColumn{window: window{file: f}, node: n, column: metadata, pages: make([]page, len(metadata.Pages))}
	s.levels = newLevels(n)
	if metadata.Rows != rows && (!s.isV20() || !s.levels.underList()) {
		err = malformed("its number of rows is not the expected one")
	}
	if len(metadata.Pages) > 0 {
		s.at = metadata.Pages[0].Offset()
	}
	return s, explain(err, f, s.at, n.field.Path())
}

func (s *storedColumn) isV20() bool { return s.file.Version() == file.V2_0 }

func (s *storedColumn) read(sel []span, sequential bool) error {
	s.levels.reset()
	s.items, s.sequential = s.items[:0], sequential
	return explain(s.readPages(s.node.values, sel), s.file, s.at, s.node.field.Path())
}

func (s *storedColumn) readPages(dst *vector, sel []span) error {
	if len(sel) == 0 {
		return nil
	}
	if int64(sel[len(sel)-1].hi) > s.column.Rows {
		return errOffsets
	}
	rows := total(sel)
	if max(dst.slotBytes(), 1)*float64(rows) > maxBytes && rows > 1 {
		return column.ErrTooLarge
	}
	if dst.kind == kindFixed && !s.levels.underList() {
		dst.data = reserve(dst.data, rows*dst.width)
	}
	pages := s.column.Pages
	for done := 0; len(sel) > 0; sel = after(sel, done) {
		row := int64(max(sel[0].lo, done))
		i := sort.Search(len(pages), func(i int) bool { return pages[i].FirstRow+pages[i].Rows > row })
		s.at, done = pages[i].Offset(), int(pages[i].FirstRow+pages[i].Rows)
		if s.sequential {
			s.expectPages(pages[i:])
		}
		if s.pages[i] == nil {
			opened, err := s.open(i)
			if err != nil {
				return err
			}
			s.pages[i] = opened
		}
		s.local = clip(s.local, sel, int(pages[i].FirstRow), done)
		if err := s.pages[i].read(dst, s.local); err != nil {
			return err
		}
		if err := dst.checkRoom(0); err != nil {
			return err
		}
		if s.sequential && sel[len(sel)-1].hi >= done {
			s.pages[i] = nil // a scan does not come back
		}
	}
	return nil
}

func (s *storedColumn) open(i int) (page, error) {
	if s.isV20() && s.column.Blob {
		return openArrayBlobs(s, i)
	}
	if s.isV20() {
		return s.openArray(i)
	}
	p := &s.column.Pages[i]
	var layout pb.PageLayout
	if err := s.file.PageEncoding(p, &layout); err != nil {
		return nil, err
	}
	return s.openLayout(p, &layout)
}

func (s *storedColumn) openLayout(p *file.Page, layout *pb.PageLayout) (page, error) {
	switch layout := layout.GetLayout().(type) {
	case *pb.PageLayout_MiniBlockLayout:
		return openMiniBlock(s, p, layout.MiniBlockLayout)
	case *pb.PageLayout_FullZipLayout:
		return openFullZip(s, p, layout.FullZipLayout)
	case *pb.PageLayout_ConstantLayout:
		return openConstant(s, p, layout.ConstantLayout)
	case *pb.PageLayout_BlobLayout:
		return openBlobs(s, p, layout.BlobLayout)
	}
	return nil, malformed("a page has no layout")
}
