package dataset

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// ownRoots returns those of the cleanup's branch in some folders, by their snapshots' ids.
func (c *cleanup) ownRoots(dirs ...string) []*root {
	roots := slices.DeleteFunc(slices.Collect(maps.Values(c.roots)), func(r *root) bool {
		return r.folder != c.folder() || !slices.Contains(dirs, r.dir)
	})
	slices.SortFunc(roots, func(a, b *root) int { return cmp.Or(cmp.Compare(a.head.ID, b.head.ID), cmp.Compare(a.name, b.name)) })
	return roots
}

// chooseExpired returns the changelog entries and snapshots that go, oldest first. Together
// those are one history, in which Paimon allows no gap.
func (c *cleanup) chooseExpired(ctx context.Context, newest table.Head) ([]*root, error) {
	rule, err := retentionOf(c.schema, c.OlderThan)
	if err != nil {
		return nil, err
	}
	if c.ownRetention && c.OlderThan == 0 {
		rule = rule.asSetBy(c.schema)
	}
	history := slices.DeleteFunc(c.ownRoots(changelogDir, snapshotDir), func(r *root) bool { return r.head.ID > newest.Version })
	n := 0
	for ; n+1 < len(history) && history[n].head.ID < newest.Version; n++ {
		age := c.start.Sub(time.UnixMilli(history[n+1].head.TimeMillis))
		_, listed := c.object(history[n].name) // which one behind a link is not
		if !listed || !rule.expires(max(age, 0), newest.Version-history[n].head.ID) {
			break
		}
	}
	expired := history[:n]
	if n == 0 {
		return nil, nil
	}
	keepFrom := func(version uint64, why string) {
		if at := slices.IndexFunc(expired, func(r *root) bool { return r.head.ID >= version }); at >= 0 {
			c.note("kept the versions from %d on %s", expired[at].head.ID, why)
			expired = expired[:at]
		}
	}
	slowest, err := c.slowestConsumer(ctx)
	if err != nil {
		return nil, err
	}
	if slowest.name != "" {
		keepFrom(slowest.Next, "for the consumer "+strconv.Quote(slowest.name))
	}
	if version, file := c.baseOfWriter(history); version > 0 {
		keepFrom(version, "for a writer that may still be running ("+file+")")
	}
	if version := c.lastOfStreamingJob(history); version > 0 {
		keepFrom(version, "since they show graft's merges that a streaming job is writing to the table")
	}
	version, err := c.lastWithCommitIDs(ctx, history)
	if err != nil {
		return nil, err
	}
	if version > 0 {
		keepFrom(version, "since they tell which commit ids count; the next merge with a commit id frees them")
	}
	for _, r := range expired {
		c.removed[r.name] = true
	}
	return expired, nil
}

// longestCommit is far more than any writer takes from its last file to its snapshot.
const longestCommit = time.Hour

// baseOfWriter returns the oldest snapshot on which a running writer may be about to commit, or 0,
// and a file of that writer. It is the last one before that file. Both times are the store's.
//
// Since that snapshot stays, a file that is older than all snapshots is no such writer's. It
// was left by a tag that has been dropped, or by a cleanup that was cut short.
func (c *cleanup) baseOfWriter(history []*root) (version uint64, file string) {
	snapshots := slices.DeleteFunc(slices.Clone(history), func(r *root) bool { return r.dir != snapshotDir })
	if len(snapshots) == 0 {
		return 0, ""
	}
	stored := func(r *root) time.Time {
		o, _ := c.object(r.name)
		return o.Modified
	}
	since := c.start.Add(-longestCommit)
	if first := snapshots[0]; first.head.ID > 1 && stored(first).After(since) {
		since = stored(first)
	}
	var oldest store.Object
	for _, o := range c.objects {
		isWriters := c.isYoung(o) && !o.Modified.Before(since) && !c.wasCommitted(o.Name) && c.own.names.MatchString(o.Name)
		if isWriters && (oldest.Name == "" || o.Modified.Before(oldest.Modified)) {
			oldest = o
		}
	}
	if oldest.Name == "" {
		return 0, ""
	}
	at := 0
	for at+1 < len(snapshots) && stored(snapshots[at+1]).Before(oldest.Modified) {
		at++
	}
	return snapshots[at].head.ID, oldest.Name
}

// lastOfStreamingJob returns the oldest snapshot that checkNoJob needs to see, or 0.
func (c *cleanup) lastOfStreamingJob(history []*root) uint64 {
	for _, kind := range slices.Backward(jobKinds) {
		showsJob := findJob(kind)
		for _, r := range slices.Backward(history) {
			if c.schema.Kind() == schema.PrimaryKey && showsJob(r.head) && c.start.Sub(time.UnixMilli(r.head.TimeMillis)) <= streamingSilence {
				return r.head.ID
			}
		}
	}
	return 0
}

// lastWithCommitIDs returns the snapshot that must stay for the table's commit ids, or 0. Mostly
// their index file serves once it is gone. It does not if graft 0.1.0 wrote the ids, or if it has
// outlived an overwrite that undid their batches.
func (c *cleanup) lastWithCommitIDs(ctx context.Context, history []*root) (uint64, error) {
	newest := history[len(history)-1]
	for _, r := range slices.Backward(history) {
		if _, has := r.head.Properties[table.CommitIDsKey]; !has || r.dir != snapshotDir {
			continue
		}
		if r == newest {
			return 0, nil
		}
		contents, err := c.readContents(ctx, newest.head)
		if err != nil {
			return 0, err
		}
		s := &Snapshot{Table: c.Table, schema: c.schema, state: &state{head: newest.head, contents: contents}}
		counting, err := s.commitIDs(ctx)
		if err != nil {
			return 0, err
		}
		indexed, err := s.indexedCommitIDs(ctx)
		if err != nil || indexed == counting {
			return 0, err
		}
		return r.head.ID, nil
	}
	return 0, nil
}

// chooseTags returns those of graft's own tags that have served their purpose. It notes the
// other tags, and the branches, that hold old data.
func (c *cleanup) chooseTags(ctx context.Context, newest uint64) (spent []*root, _ error) {
	branches, err := c.readBranches(ctx)
	if err != nil {
		return nil, err
	}
	snapshots := slices.DeleteFunc(c.ownRoots(snapshotDir), func(r *root) bool { return c.removed[r.name] })
	tags := c.ownRoots(tagDir)
	for _, tag := range tags {
		object, listed := c.object(tag.name)
		var isSpent bool
		switch {
		case !listed:
		case isBranchTag(tag.label):
			isSpent = !c.isYoung(object) && !slices.ContainsFunc(branches, func(b branchState) bool { return b.needsTag(tag.label, c.branchName()) })
		case restoreTags().MatchString(tag.label):
			isSpent = restoreTagIsSpent(tag, tags, snapshots, c.isYoung(object))
		}
		if isSpent {
			spent = append(spent, tag)
			c.removed[tag.name] = true
		} else if tag.head.ID != newest && !isBranchTag(tag.label) {
			c.result.Tags = append(c.result.Tags, tag.label)
		}
	}
	slices.Sort(c.result.Tags)
	for _, b := range branches {
		if c.branch == nil || b.record.Parent == c.branchName() {
			c.result.Branches = append(c.result.Branches, b.name)
		}
	}
	return spent, nil
}

// expire removes roots, and then learns of any that have been added.
func (c *cleanup) expire(ctx context.Context, newest table.Head, expired, tags []*root) error {
	if newest.Version > 0 {
		// The names of another table's snapshots are the same.
		present, err := table.Has(ctx, c.Log(), newest)
		if err != nil {
			return err
		}
		if !present {
			return fault.Conflict("version %d of %s was removed during the cleanup, or the table was made again; run it again", newest.Version, c.store.Path(""))
		}
	}
	if len(expired)+len(tags) == 0 {
		return nil
	}
	for _, dir := range []string{changelogDir, snapshotDir} {
		if err := c.expireIn(ctx, dir, newest.Version, expired); err != nil {
			return err
		}
	}
	var names []string
	for _, tag := range tags {
		names = append(names, tag.name)
	}
	if err := store.RemoveDurably(ctx, c.main.store, names...); err != nil {
		return err
	}
	return c.update(ctx)
}

// expireIn removes the expired files of the folder of snapshots, or of that of changelog entries.
func (c *cleanup) expireIn(ctx context.Context, dir string, newest uint64, expired []*root) error {
	expired = slices.DeleteFunc(slices.Clone(expired), func(r *root) bool { return r.dir != dir })
	if len(expired) == 0 {
		return nil
	}
	left := slices.DeleteFunc(c.ownRoots(dir), func(r *root) bool { return c.removed[r.name] })
	earliest := dir + "/EARLIEST"
	// Paimon believes this hint if the next file is absent, as it is after an expiry.
	var err error
	if dir == snapshotDir {
		err = c.raiseHint(ctx, expired[len(expired)-1].head.ID+1, newest)
	} else {
		err = c.store.Delete(ctx, dir+"/LATEST")
	}
	for i := 0; i < len(expired) && err == nil; i++ {
		err = cmp.Or(ctx.Err(), c.store.Delete(ctx, strings.TrimPrefix(expired[i].name, c.folder())))
	}
	if err != nil {
		return err
	}
	if len(left) == 0 {
		err = c.store.Delete(ctx, earliest)
	} else {
		err = c.store.Replace(ctx, earliest, []byte(left[0].label))
	}
	if err != nil {
		return err
	}
	// No snapshot may come back without its files after a power failure.
	return store.SyncRemovals(ctx, c.store, dir)
}

// raiseHint leaves alone a hint at a snapshot that stays, which may be newer than newest.
func (c *cleanup) raiseHint(ctx context.Context, earliest, newest uint64) error {
	hint, err := fileLog{c.store, c.guess}.hint(ctx)
	if err != nil || hint >= earliest {
		return err
	}
	return c.store.Replace(ctx, latestHint, strconv.AppendUint(nil, newest, 10))
}
