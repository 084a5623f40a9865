package dataset

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// A cleanup takes no lock, and removes only what its own listing has shown. Its order is:
//
//  1. List the snapshots, and then all files.
//  2. Read the snapshots, changelog entries and tags of all branches (roots.go, inventory.go).
//  3. Remove the expired snapshot files, oldest first (expire.go).
//  4. Read whatever has been added to those of step 2.
//  5. Remove the files that none of them needs.
//
// So every snapshot that is there is whole, wherever the cleanup stops. Three rules make it
// safe beside other processes.
//
// A file that no metadata mentions may be a running writer's, and stays for the grace period.
//
// A writer makes sure that its base is the newest snapshot, and then stores the next. If that
// next one had meanwhile come and been removed, the writer would succeed unseen. But by then
// it has written files. So the snapshots stay from the last one before a recent such file.
//
// A tag is a copy of a snapshot. A new branch, and a restore that brings files back, begin
// by storing one. Each stores its tag and then checks that the snapshot is still there. So
// either step 4 sees the tag, or its creator sees that it came too late.

type cleanup struct {
	*Table
	table.CleanupOptions
	result table.CleanupResult
	*inventory
	schema *schema.Schema
	own    ownFiles
	start  time.Time
	// objects are all the files of all branches, by name.
	objects []store.Object
	// removed has the roots that this cleanup removes.
	removed map[string]bool
	// ownRetention says that a retention which the table sets counts even if it is short.
	ownRetention bool
}

// Cleanup expires the snapshots of one branch, and removes the files that no branch needs.
// The table must be newly opened.
func (t *Table) Cleanup(ctx context.Context, options table.CleanupOptions) (table.CleanupResult, error) {
	return t.cleanup(ctx, options, false)
}

func (t *Table) cleanup(ctx context.Context, options table.CleanupOptions, ownRetention bool) (table.CleanupResult, error) {
	options.Grace = cmp.Or(options.Grace, table.DefaultAge)
	c := &cleanup{
		Table: t, CleanupOptions: options, result: table.NewCleanupResult(), inventory: newInventory(t.mainBranch()),
		start: time.Now(), removed: map[string]bool{}, ownRetention: ownRetention,
	}
	if err := c.run(ctx); err != nil {
		return table.CleanupResult{}, err
	}
	return c.result, nil
}

func (c *cleanup) run(ctx context.Context) error {
	newest, err := c.Log().Latest(ctx)
	if err != nil {
		return err
	}
	if err := c.survey(ctx); err != nil {
		return err
	}
	expired, err := c.chooseExpired(ctx, newest)
	if err != nil {
		return err
	}
	tags, err := c.chooseTags(ctx, newest.Version)
	if err != nil {
		return err
	}
	if !c.DryRun {
		if err := c.expire(ctx, newest, expired, tags); err != nil {
			return err
		}
	}
	for _, r := range slices.Concat(expired, tags) {
		if r.dir == snapshotDir {
			c.result.Versions = append(c.result.Versions, r.head.ID)
		}
		object, _ := c.object(r.name)
		table.AddRemoved(&c.result, object)
	}
	roots := len(c.result.Files)
	table.AddRemoved(&c.result, c.chooseFiles()...)
	if c.DryRun {
		return nil
	}
	return pool.Each(ctx, store.Requests(), c.result.Files[roots:], c.main.store.Delete)
}

// survey lists the files, and reads the schema and the roots.
func (c *cleanup) survey(ctx context.Context) (err error) {
	c.objects, err = c.main.store.Walk(ctx, "")
	if err != nil {
		return err
	}
	slices.SortFunc(c.objects, func(a, b store.Object) int { return cmp.Compare(a.Name, b.Name) })
	c.schema, err = c.chooseSchema(ctx, head{}, true)
	if err != nil {
		return err
	}
	if err := c.checkRemovable(c.schema, c.objects); err != nil {
		return err
	}
	c.own = newOwnFiles(c.schema)
	return c.updateWithCatalog(ctx)
}

// checkRemovable refuses a table of which more than snapshots and tags may name files.
func (t *Table) checkRemovable(d *schema.Schema, objects []store.Object) error {
	const instead = "use Paimon's procedures expire_snapshots and remove_orphan_files"
	isIceberg := func(o store.Object) bool {
		return path.Dir(o.Name) == "metadata" && strings.HasSuffix(o.Name, ".metadata.json")
	}
	switch {
	case !d.Is("metadata.iceberg.storage", "disabled", "disabled") || slices.ContainsFunc(objects, isIceberg):
		return fault.Unsupported("%s has Iceberg metadata (metadata.iceberg.storage), which names its files too; %s", t.store.Path(""), instead)
	case d.Version > 3:
		return fault.Unsupported("%s has a schema of version %d, and graft knows those up to 3; %s", t.store.Path(""), d.Version, instead)
	case !d.Is("type", "table", "table") && !d.Is("type", "materialized-table", ""):
		return fault.Unsupported("%s has the option type = %s, and so no snapshots that say which files it needs", t.store.Path(""), d.Options["type"])
	}
	return nil
}

func (c *cleanup) object(name string) (_ store.Object, listed bool) {
	at, listed := slices.BinarySearchFunc(c.objects, name, func(o store.Object, name string) int { return cmp.Compare(o.Name, name) })
	if !listed {
		return store.Object{}, false
	}
	return c.objects[at], true
}

func (c *cleanup) isYoung(o store.Object) bool {
	return c.Grace > 0 && c.start.Sub(o.Modified) < c.Grace
}

// chooseFiles returns the files that no remaining root needs.
func (c *cleanup) chooseFiles() (garbage []store.Object) {
	isNeeded := c.neededBy(func(r *root) bool { return !c.removed[r.name] })
	var unknown []string
	for _, o := range c.objects {
		switch inPlace := c.own.isInPlace(o.Name); {
		case !inPlace && !scratchFiles().MatchString(o.Name), isNeeded(o.Name):
		case inPlace && c.wasCommitted(o.Name):
			garbage = append(garbage, o)
		case inPlace && !c.own.names.MatchString(o.Name):
			unknown = append(unknown, o.Name)
		case c.isYoung(o):
			c.result.YoungFiles++
		default:
			garbage = append(garbage, o)
		}
	}
	if len(unknown) > 0 {
		c.note("kept what graft does not know as a table's file: %d in all, such as %s", len(unknown), unknown[0])
	}
	if len(c.result.Versions) > 0 && c.hasExternal {
		c.note("kept all files at external paths; Paimon's procedure remove_orphan_files removes those that no version needs")
	}
	return garbage
}

func (c *cleanup) note(format string, values ...any) {
	c.result.Notes = append(c.result.Notes, fmt.Sprintf(format, values...))
}
