package upkeep

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/index"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// purge commits a version whose files hold no deleted or replaced value, so that a
// cleanup can then erase those values. It compacts the fragments that hold one, and
// then builds every index anew. Even an index whose entries are all current is rebuilt,
// since a page's bounds, a key without rows or a centroid may come from a deleted row.
func purge(ctx context.Context, t *dataset.Table, o CompactOptions, r table.Resources) (out CompactOutcome, err error) {
	defer out.Guard(&err, "the fragments are purged as of version %d, but not the indexes: %s; run the purge again")
	start, err := t.At(ctx, 0)
	if err == nil {
		err = checkPurge(ctx, start)
	}
	if err != nil {
		return CompactOutcome{}, err
	}
	o.Uncover = true // what the compaction cannot carry is built anew anyway
	out, err = compact(ctx, t, o, r)
	if err != nil {
		return out, err
	}
	out.Warnings = warnOfOtherBases(start)
	indexed, err := changeIndexes(ctx, t, r, func(b *index.Builder, c *indexChange) error { return c.rebuildAll(ctx, b) })
	if err == nil && len(indexed.Changed) > 0 {
		out.Version, out.Committed, out.Rebuilt, out.Warnings = indexed.Version, true, indexed.Changed, append(out.Warnings, indexed.Warnings...)
	}
	if err == nil && !out.Committed {
		out.Outcome, err = commitNothing(ctx, t, r, (*dataset.Snapshot).MayRecordValues)
	}
	return out, err
}

// holdsDeadValues says whether a fragment's files may have values that no live row has.
// Those are values of deleted rows, of replaced or dropped columns, or in a dictionary,
// which Lance stores whole however few of its entries are used.
func holdsDeadValues(s *dataset.Snapshot, f table.Fragment) bool {
	seen := map[int32]bool{}
	for _, data := range s.ByID[f.ID].Files {
		for _, id := range data.Fields {
			if field := s.FieldTree.ByID(id); field == nil || isDictionary(field) || seen[id] && len(field.Children) == 0 {
				return true
			}
			seen[id] = true
		}
	}
	return f.Deleted > 0
}

func isDictionary(f *schema.Field) bool { return f.Declared().Type.ID() == arrow.DICTIONARY }

// checkPurge returns an error that lists everything that a purge could not rewrite.
func checkPurge(ctx context.Context, s *dataset.Snapshot) error {
	if err := s.CheckWrite(nil); err != nil {
		return err
	}
	var obstacles []string
	held := slices.DeleteFunc(slices.Clone(s.Fragments()), func(f table.Fragment) bool { return !holdsDeadValues(s, f) })
	if err := s.CheckWrite(table.AllColumns(s)); err != nil && len(held) > 0 {
		obstacles = append(obstacles, fmt.Sprintf("%d of the fragments, such as number %d: %v", len(held), held[0].ID, err))
	}
	for _, f := range held {
		if f.Deleted == f.Rows {
			obstacles = append(obstacles, fmt.Sprintf("fragment %d, which has no live row; compact it with Lance", f.ID))
		}
	}
	if s.HasIndex(dataset.FragmentReuseIndex) {
		obstacles = append(obstacles, "any fragment or index, while there is a fragment reuse index; use Lance to compact this table")
	}
	for _, name := range index.Names(s) {
		if _, err := index.PlanRebuild(ctx, s, name); index.Unreadable(err) {
			obstacles = append(obstacles, fmt.Sprintf("index %q: %v; drop it with graft index drop, and have Lance build it again after the purge", name, err))
		} else if err != nil {
			return err
		}
	}
	if len(obstacles) > 0 {
		return fault.Unsupported("graft cannot purge %s", strings.Join(obstacles, ". Nor "))
	}
	return nil
}

func warnOfOtherBases(s *dataset.Snapshot) []string {
	if len(s.Manifest.BasePaths) == 0 {
		return nil
	}
	var paths []string
	for _, base := range s.Manifest.BasePaths {
		paths = append(paths, base.Path)
	}
	return []string{fmt.Sprintf("this table may have used files under %s, which a cleanup of it leaves; erase them there", strings.Join(paths, ", "))}
}

func (c *indexChange) rebuildAll(ctx context.Context, b *index.Builder) error {
	for _, name := range index.Names(b.Head) {
		plan, err := index.PlanRebuild(ctx, b.Head, name)
		if err == nil {
			err = c.buildFromAllRows(ctx, b, plan)
		}
		if err != nil {
			return fault.Wrap(fmt.Sprintf("index %q", name), err)
		}
	}
	return nil
}
