package dataset

import (
	"bytes"
	"context"
	"slices"

	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
)

// A manifest has the least and the greatest value of each column of a file, and keeps them
// after the file has left the table. So a purge also writes the manifests anew.

func (s *Snapshot) hasBounds(e *meta.Entry) bool {
	return e.File.StatsColumns == nil || len(*e.File.StatsColumns) > 0 || len(s.schema.Key) > 0 && !bytes.Equal(e.File.MinKey, s.nullKey())
}

// nullKey takes the place of an erased key, since Paimon expects each of its fields.
func (s *Snapshot) nullKey() []byte {
	return row.Append(nil, s.schema.Types(s.schema.Key), slices.Repeat([]row.Value{{Null: true}}, len(s.schema.Key)))
}

// hasBoundsOfRemovedFiles says whether a purge has work to do in the manifests.
func (s *Snapshot) hasBoundsOfRemovedFiles(ctx context.Context) (bool, error) {
	removing := slices.DeleteFunc(slices.Clone(s.manifests.items), func(m meta.Manifest) bool { return m.Removed == 0 })
	entries, err := s.readEntries(ctx, removing)
	return slices.ContainsFunc(entries.items, func(e *meta.Entry) bool { return e.Kind == meta.Remove && s.hasBounds(e) }), err
}

// eraseBounds leaves the draft with the bounds of no file but those that stay.
func (d *compactDraft) eraseBounds() {
	key := d.base.nullKey()
	without := func(e *meta.Entry) *meta.Entry {
		bare := *e
		bare.File.Stats = meta.Stats{Low: row.Empty, High: row.Empty, Nulls: &[]*int64{}}
		bare.File.StatsColumns = &[]string{}
		bare.File.MinKey = key
		bare.File.MaxKey = key
		bare.File.KeyStats = meta.Stats{Low: key, High: key, Nulls: new(make([]*int64, len(d.base.schema.Key)))}
		return &bare
	}
	removed := map[identity]bool{}
	for i, e := range d.delta {
		if e.Kind == meta.Remove {
			removed[identify(e)] = true
			d.delta[i] = without(e)
		}
	}
	// Paimon's ANALYZE has recorded the least and greatest values of the whole table.
	d.next.Statistics = ""
	d.rewriteBase = true
	d.baseEntries = slices.Clone(d.baseEntries)
	for i, e := range d.baseEntries {
		if removed[identify(e)] {
			d.baseEntries[i] = without(e)
		}
	}
}
