package store

import (
	"io"

	"github.com/RoaringBitmap/roaring/v2"
)

// Selection is the rows from Start up to End or, if Offsets is set, those of them that it has.
type Selection struct {
	Start, End int64
	Offsets    *roaring.Bitmap
}

// HasAny says whether a row from start up to end is selected.
func (s Selection) HasAny(start, end int64) bool {
	start = max(start, s.Start)
	end = min(end, s.End)
	return start < end && (s.Offsets == nil || s.Offsets.IntersectsWithInterval(uint64(start), uint64(end)))
}

// Between returns the selected rows from start up to end.
func (s Selection) Between(start, end int64) []uint32 {
	rows := roaring.New()
	rows.AddRange(uint64(max(start, s.Start)), uint64(min(end, s.End)))
	if s.Offsets != nil {
		rows.And(s.Offsets)
	}
	return rows.ToArray()
}

// Pieces cuts a range of a file, which holds the rows from start up to end in order, into
// pieces of RequestBytes. It returns those that would have a selected row if all rows were of
// one size, give or take half a piece. A wrong guess only costs the reader a request.
func (s Selection) Pieces(file io.ReaderAt, r Range, start, end int64) (needs []Need) {
	rowAt := func(offset int64) int64 {
		share := float64(min(max(offset, r.Start), r.End)-r.Start) / float64(r.End-r.Start)
		return start + int64(share*float64(end-start))
	}
	for at := r.Start; at < r.End; at += RequestBytes {
		if s.HasAny(rowAt(at-RequestBytes/2), min(rowAt(at+RequestBytes*3/2)+1, end)) {
			needs = append(needs, Need{Row: rowAt(at), End: rowAt(at + RequestBytes), Bytes: min(RequestBytes, r.End-at), File: file, Offset: at})
		}
	}
	return needs
}
