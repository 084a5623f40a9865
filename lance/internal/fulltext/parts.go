package fulltext

import (
	"context"

	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// largeListsShare is the share of the memory from which a part's partition is not merged with others.
// A partition cannot be many times as large, so a merge would encode all lists again for little gain.
const largeListsShare = 64

// takeParts copies the large partitions of the parts, and adds the others to the old segments.
func (w *segmentWriter) takeParts(ctx context.Context) error {
	for _, part := range w.Parts {
		small := &Segment{Spec: part.Spec}
		for _, p := range part.partitions {
			if p.lists.Reader.Size() < w.Memory/largeListsShare {
				small.partitions = append(small.partitions, p)
			} else if err := w.copyPartition(ctx, p); err != nil {
				return err
			}
		}
		w.Old = append(w.Old, Old{small, indexfile.KeepIDs})
	}
	return nil
}

// copyPartition gives the files of a partition the next number. Nothing in them has the former one.
func (w *segmentWriter) copyPartition(ctx context.Context, p partitionFiles) error {
	number := uint64(w.partitions)
	w.partitions++
	for _, f := range []struct {
		name string
		*decode.File
	}{{"invert", p.lists}, {"tokens", p.terms}, {"docs", p.docs}} {
		if err := w.folder.Copy(ctx, partitionFile(number, f.name), f.Reader); err != nil {
			return err
		}
	}
	w.Progress(p.docs.Rows)
	return nil
}
