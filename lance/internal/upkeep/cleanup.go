package upkeep

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
)

// A cleanup takes no lock, and deletes only what its own listing has shown: no
// name in a manifest is ever deleted as such. Three rules make it safe beside
// writers.
//
// A file that no version has had may be a running writer's, and stays for the
// grace period.
//
// A writer stores its transaction file, checks that its version is the newest, and
// only then publishes the next. If that next version had meanwhile come and been
// removed, the writer would succeed unseen. So a cleanup lists the transactions
// after the versions, and keeps the successor of each pending one.
//
// A restore stores its transaction file, checks that the old manifest is there, and
// only then publishes. A cleanup removes the manifests, lists the transactions
// again, and only then removes files. So at least one sees the other.

type cleanup struct {
	inventory
	table.CleanupOptions
	table.CleanupResult
	start   time.Time
	removed map[string]bool // manifests
}

// Cleanup removes old versions, and the files that no remaining version needs.
func Cleanup(ctx context.Context, t *dataset.Table, options table.CleanupOptions) (table.CleanupResult, error) {
	options.OlderThan = cmp.Or(options.OlderThan, table.DefaultAge)
	options.Grace = cmp.Or(options.Grace, table.DefaultAge)
	c := &cleanup{CleanupOptions: options, CleanupResult: table.NewCleanupResult(), start: time.Now(), removed: map[string]bool{}}
	root := t.Store()
	versions, names, err := t.ListManifests(ctx)
	if err != nil {
		return table.CleanupResult{}, err
	}
	newest, err := t.Log().At(ctx, versions[len(versions)-1])
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return table.CleanupResult{}, err
	}
	c.inventory = inventory{store: root, numbers: map[string]uint32{}, manifests: map[string]*manifestUsage{}}
	objects, err := root.Walk(ctx, "")
	if err != nil {
		return table.CleanupResult{}, err
	}
	slices.SortFunc(objects, func(a, b store.Object) int { return cmp.Compare(a.Name, b.Name) })
	if err := c.chooseVersions(ctx, versions, names, objects); err != nil {
		return table.CleanupResult{}, err
	}
	needed, restoring, err := c.findNeeded(ctx)
	if err == nil && !c.DryRun && len(c.Versions) > 0 {
		if _, err := commitNothing(ctx, t, table.Resources{}, (*dataset.Snapshot).HasUndoneCommitIDs); err != nil {
			return table.CleanupResult{}, err
		}
		if err := checkSameTable(ctx, t, newest); err != nil {
			return table.CleanupResult{}, err
		}
		if err = c.removeVersions(ctx, newest.Version); err == nil {
			needed, restoring, err = c.findNeeded(ctx)
		}
	}
	if err != nil {
		return table.CleanupResult{}, err
	}
	if restoring != "" {
		c.Notes = append(c.Notes, fmt.Sprintf("kept all files, because %s belongs to a restore that may still be running", restoring))
		return c.CleanupResult, nil
	}
	garbage := c.chooseFiles(objects, needed)
	table.AddRemoved(&c.CleanupResult, garbage...)
	if c.DryRun {
		return c.CleanupResult, nil
	}
	return c.CleanupResult, pool.Each(ctx, store.Requests(), c.Files[len(c.Versions):], root.Delete)
}

// checkSameTable fails if the table was made again since a version was its newest. The new
// table's manifests have the names of those that are about to be removed.
func checkSameTable(ctx context.Context, t *dataset.Table, newest table.Head) error {
	now, err := t.Log().At(ctx, newest.Version)
	same := now.Is(newest)
	if errors.Is(err, fs.ErrNotExist) { // which another cleanup may do, once there is a later one
		now, err = t.Log().Latest(ctx)
		same = now.Version > newest.Version
	}
	if err == nil && !same {
		return fault.Conflict("%s was made again during the cleanup; run it again", t.Store().Path(""))
	}
	return err
}

func (c *cleanup) isYoung(o store.Object) bool {
	return c.Grace > 0 && c.start.Sub(o.Modified) < c.Grace
}

// chooseVersions picks the versions to remove: those that are old enough, are not the
// newest, and that no tag, branch or running writer needs. The names are their manifests.
func (c *cleanup) chooseVersions(ctx context.Context, versions []uint64, names []string, objects []store.Object) error {
	if _, err := c.read(ctx, names); err != nil {
		return err
	}
	// The tags and the children of a branch are recorded in its parent, out of sight.
	if slices.ContainsFunc(names, func(name string) bool { return c.manifests[name] != nil && c.manifests[name].IsBranch }) {
		return fault.Unsupported("%s is a branch, whose files other branches may need; clean it up with Lance", c.store.Path(""))
	}
	writers, err := c.listPending(ctx)
	if err != nil {
		return err
	}
	refs, err := readReferences(ctx, c.store)
	if err != nil {
		return err
	}
	c.noteWhatStays(refs, versions[len(versions)-1], objects)
	for _, w := range writers {
		for _, version := range []uint64{w.read + 1, w.restores} {
			refs.versions[version] = cmp.Or(refs.versions[version], "a writer that may still be running ("+w.name+")")
		}
	}
	for i, version := range versions[:len(versions)-1] {
		n := c.manifests[names[i]]
		at, listed := slices.BinarySearchFunc(objects, names[i], func(o store.Object, name string) int { return cmp.Compare(o.Name, name) })
		switch {
		case n == nil || !listed || n.Time.IsZero() || c.OlderThan > 0 && c.start.Sub(n.Time) < c.OlderThan:
		case refs.versions[version] != "":
			c.Notes = append(c.Notes, fmt.Sprintf("kept version %d for %s", version, refs.versions[version]))
		default:
			c.Versions = append(c.Versions, version)
			c.removed[names[i]] = true
			table.AddRemoved(&c.CleanupResult, objects[at])
		}
	}
	return nil
}

// noteWhatStays tells the user what keeps old data however long one waits: tags, branches,
// detached versions and unknown files.
func (c *cleanup) noteWhatStays(refs references, newest uint64, objects []store.Object) {
	c.Branches = refs.branches
	for _, name := range slices.Sorted(maps.Keys(refs.tags)) {
		if refs.tags[name] != newest {
			c.Tags = append(c.Tags, name)
		}
	}
	var unknown []string
	for _, o := range objects {
		dir, _, _ := strings.Cut(o.Name, "/")
		if dir == dataset.VersionsDir && !dataset.IsAttached(o.Name) && path.Ext(o.Name) == ".manifest" {
			c.Notes = append(c.Notes, "kept the detached version "+o.Name)
		} else if slices.Contains([]string{dataset.DataDir, dataset.IndicesDir, dataset.DeletionsDir, dataset.TransactionsDir}, dir) && ownerOf(o.Name) == "" {
			unknown = append(unknown, o.Name)
		}
	}
	if len(unknown) > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("kept what graft does not know as a table's file: %d in all, such as %s", len(unknown), unknown[0]))
	}
}

func (c *cleanup) removeVersions(ctx context.Context, newest uint64) error {
	// Lance probes upward from the hint, and would stop at the first gap.
	if err := dataset.UpdateHint(ctx, c.store, newest); err != nil {
		return err
	}
	if err := pool.Each(ctx, store.Requests(), c.Files, c.store.Delete); err != nil {
		return err
	}
	// A durable write in their folder makes the removals durable too, so that no
	// manifest comes back without its files after a power failure.
	barrier := dataset.VersionsDir + "/." + rand.Text() + ".tmp"
	if err := store.WriteAll(ctx, c.store, barrier, nil); err != nil {
		return err
	}
	return c.store.Delete(ctx, barrier)
}
