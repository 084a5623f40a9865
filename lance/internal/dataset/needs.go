package dataset

import (
	"context"

	"github.com/lakegraft/graft/internal/store"
)

// deletionBytes is a guess at the size of a deletion file, which no manifest records.
const deletionBytes = 16 << 10

func (r *fragmentReader) Openings(columns []int) (needs []store.Need) {
	s := r.snapshot
	if r.fragment.DeletionFile != nil {
		needs = append(needs, store.Need{Bytes: deletionBytes, Find: func() { _, _ = s.ReadDeletions(r.ctx, r.fragment) }})
	}
	wanted := make([]bool, len(r.fragment.Files))
	for _, c := range columns {
		if c < 0 {
			continue
		}
		for _, field := range s.FieldTree.Fields[c].Tree() {
			if place, stored := r.places[field.ID]; stored {
				wanted[place.file] = true
			}
		}
	}
	for i, data := range r.fragment.Files {
		if wanted[i] {
			needs = append(needs, s.Opening(r.ctx, data.BaseId, DataDir, data.Path, data.FileSizeBytes))
		}
	}
	return needs
}

// Opening returns the need to open a file, with the arguments of OpenFiles.Open.
func (s *Snapshot) Opening(ctx context.Context, base *uint32, dir, name string, size uint64) store.Need {
	return store.Need{Bytes: store.OpeningBytes(int64(size)), Find: func() {
		var files OpenFiles
		_, _ = files.Open(ctx, s, base, dir, name, size)
		_ = files.Close()
	}}
}

func (r *fragmentReader) Needs(c int, rows store.Selection) []store.Need {
	if c < 0 {
		return nil
	}
	column, err := r.column(c)
	if err != nil {
		return nil
	}
	return column.Needs(rows)
}
