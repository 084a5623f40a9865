package dataset

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
)

// A cleanup and the drop of a branch remove versions, while another process may be making a
// tag or a branch of one. Neither takes a lock. Instead each writes first and then looks:
//
//	the remover  announces the versions in a file, reads the references, removes the
//	             manifests that none needs, and removes the announcement
//	the creator  stores the reference, looks for an announcement of its version, and
//	             looks for the manifest; if it must, it takes the reference back
//
// So at least one sees the other. The announcement of a remover that was killed is a
// temporary file, which a cleanup removes after its grace period.

// announcementPrefix starts the name of such a file in VersionsDir.
const announcementPrefix = ".removing-"

func isAnnouncement(file string) bool { return strings.HasPrefix(file, announcementPrefix) }

// announcement is the content of one.
type announcement struct {
	All      bool     `json:"all,omitempty"`
	Versions []uint64 `json:"versions,omitempty"`
}

// AnnounceRemoval announces versions of the branch in root, or all of them for nil. The
// caller calls done once it has removed them, or never will.
func AnnounceRemoval(ctx context.Context, root store.Store, versions []uint64) (done func(), err error) {
	data, err := json.Marshal(announcement{versions == nil, versions})
	if err != nil {
		return nil, err
	}
	name := VersionsDir + "/" + announcementPrefix + rand.Text() + ".tmp"
	done = func() { commit.Discard(ctx, root, []string{name}, nil) }
	if err := store.WriteAll(ctx, root, name, data); err != nil {
		done()
		return nil, err
	}
	return done, nil
}

// checkStays fails with a conflict if a version is gone or is about to go.
func (t *Table) checkStays(ctx context.Context, head table.Head) error {
	root := t.Store()
	entries, err := root.List(ctx, VersionsDir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if !isAnnouncement(e.Name) {
			continue
		}
		name := VersionsDir + "/" + e.Name
		data, err := store.ReadAll(ctx, root, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		var a announcement
		_ = json.Unmarshal(data, &a) // if it is half written, its writer has yet to read the references
		if a.All || slices.Contains(a.Versions, head.Version) {
			return fault.Conflict("a cleanup or a drop is removing version %d of %s; choose another version or, if that command was killed, remove %s", head.Version, root.Path(""), root.Path(name))
		}
	}
	present, err := table.Has(ctx, t.Log(), head)
	if err == nil && !present {
		return fault.Conflict("version %d of %s has just been removed; graft history lists those that are left", head.Version, root.Path(""))
	}
	return err
}
