package dataset

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
)

// restoredProperty gives the version of which a snapshot is a copy.
const restoredProperty = "graft.restored"

// Summary is one line of a table's history.
type Summary struct {
	Version     uint64
	Time        time.Time
	Operation   string
	Transaction string
	Rows        int64
	CommitID    string
	Merge       *table.MergeRecord
}

// History lists the snapshots that have not expired, oldest first.
func (t Table) History(ctx context.Context) (history []Summary, err error) {
	f, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	versions, err := f.numbered(ctx, snapshotPrefix)
	if err != nil {
		return nil, err
	}
	history = make([]Summary, len(versions))
	err = each(len(versions), func(i int) error {
		h, err := f.version(ctx, versions[i])
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		s, err := f.load(ctx, h, h.SchemaID)
		if err == nil {
			history[i] = s.summary()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(history, func(s Summary) bool { return s.Version == 0 }), nil
}

func (s *Snapshot) summary() Summary {
	h := s.head
	out := Summary{Version: h.ID, Time: s.Time(), Operation: strings.ToLower(cmp.Or(h.Operation, h.CommitKind)), Transaction: cmp.Or(h.UUID, h.CommitUser)}
	if h.Properties[restoredProperty] != "" {
		out.Operation = "restore"
	} else if out.Operation == "write" {
		out.Operation = "append"
	}
	out.Rows = table.LiveRows(s.fragments)
	out.CommitID, out.Merge = table.Recorded(h.Properties)
	return out
}

// Restore commits the files and indexes of an old version again, after whatever
// other writers commit meanwhile, and returns the new version.
func (t Table) Restore(ctx context.Context, version uint64, retries int, dryRun bool) (uint64, error) {
	if version == 0 {
		return 0, fault.Input("versions count from 1; graft history lists them")
	}
	old, err := t.At(ctx, version)
	if err != nil {
		return 0, err
	}
	if err := old.checkFiles(ctx, func(problem error) error { return problem }); err != nil {
		return 0, err
	}
	newest, err := t.Latest(ctx)
	if err != nil {
		return 0, err
	}
	if err := newest.(*Snapshot).checkRestore(old); err != nil || dryRun {
		return newest.Version(), err
	}
	race := table.Racer{Table: t, Retries: retries}
	version, _, err = race.Run(ctx, newest, func(s table.Snapshot) (uint64, error) { return s.(*Snapshot).restore(ctx, old) },
		func(_, _ table.Snapshot) (bool, error) { return true, nil })
	return version, err
}

func (s *Snapshot) checkRestore(old *Snapshot) error {
	if unknown := cmp.Or(s.entries.unknown, old.entries.unknown); unknown != "" {
		return errUnknownField(unknown)
	}
	return s.CheckWrite(nil)
}

// restore tags the old version too, as Paimon's own procedure does. Without that,
// an expiry of the snapshots between would remove files that are live again.
func (s *Snapshot) restore(ctx context.Context, old *Snapshot) (uint64, error) {
	list, err := s.commitIDs(ctx, old.head)
	if err = cmp.Or(err, s.checkRestore(old)); err != nil {
		return 0, err
	}
	d := s.newDraft()
	d.fold, d.next.CommitKind, d.next.IndexManifest, d.next.Statistics = true, "OVERWRITE", old.head.IndexManifest, ""
	d.next.Properties = map[string]string{table.CommitIDsKey: string(list), restoredProperty: strconv.FormatUint(old.Version(), 10)}
	for _, e := range lacking(s.entries.items, old.entries.items) {
		removal := *e
		removal.Kind = meta.Remove
		d.delta = append(d.delta, &removal)
	}
	added := lacking(old.entries.items, s.entries.items)
	if d.delta = append(d.delta, added...); len(added) > 0 || old.head.IndexManifest != s.head.IndexManifest && old.head.IndexManifest != "" {
		d.files[newName(tagDir+"/tag-")+"-restored-"+d.next.Properties[restoredProperty]] = old.head.text
	}
	d.confirm = func(ctx context.Context) error {
		_, err := s.version(ctx, old.Version())
		if errors.Is(err, fs.ErrNotExist) {
			return fault.Conflict("version %d of %s has just expired; graft history lists those that are left", old.Version(), s.store.Path(""))
		}
		return err
	}
	return d.publish(ctx)
}

// lacking returns those of some entries that others lack.
func lacking(some, others []*meta.Entry) []*meta.Entry {
	has := make(map[identity]bool, len(others))
	for _, e := range others {
		has[identify(e)] = true
	}
	return slices.DeleteFunc(slices.Clone(some), func(e *meta.Entry) bool { return has[identify(e)] })
}
