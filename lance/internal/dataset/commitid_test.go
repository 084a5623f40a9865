package dataset

import (
	"context"
	"fmt"
	"testing"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/file"
)

// Two versions are stored: the newest, and the one at which its list starts.
func TestOldCommitIDsAreFoundWhileTheirVersionsAreKept(t *testing.T) {
	ctx, location := context.Background(), openSimulated(t)
	blank, err := location.NewBlank(simulatedSchema, file.V2_2, false)
	if err != nil {
		t.Fatal(err)
	}
	const newest, link = table.KeptCommitIDs + 100, 101
	s, d := blank, blank.NewDraft()
	for version := uint64(1); version <= newest; version++ {
		d.Manifest.Version = version
		d.recordCommitID(fmt.Sprint("batch ", version))
		if version == link || version == newest {
			data, err := encodeManifest(d.Manifest, nil, nil)
			if err != nil || store.WriteAll(ctx, s.Store, descending.file(version), data) != nil {
				t.Fatal(err)
			}
		}
	}
	expect := func(want map[string]uint64) {
		t.Helper()
		s, err := location.At(ctx, 0)
		if err != nil {
			t.Fatal(err)
		}
		for id, version := range want {
			if got, err := s.Applied(ctx, id); err != nil || got != version {
				t.Errorf("%q gave version %d, want %d: %v", id, got, version, err)
			}
		}
	}
	expect(map[string]uint64{"batch 1": 1, "batch 101": link, "batch 1100": newest, "other": 0})
	if err := s.Store.Delete(ctx, descending.file(link)); err != nil {
		t.Fatal(err)
	}
	expect(map[string]uint64{"batch 100": 0, "batch 101": link})
}
