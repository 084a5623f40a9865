package dataset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// purge makes a version that needs no file with a value that the table has lost.
// It compacts the fragments that hold one, and then builds every index anew. No
// index can show that it holds none: its entries may be current while a page's
// bounds, a key without rows or a centroid still tells of a row that is gone.
func (t Table) purge(ctx context.Context, o CompactOptions, r Resources) (CompactOutcome, error) {
	start, err := t.At(ctx, 0)
	if err == nil {
		err = start.checkPurge(ctx)
	}
	if err != nil {
		return CompactOutcome{}, err
	}
	o.Uncover = true // what the compaction cannot carry is built anew anyway
	out, err := t.compact(ctx, o, r)
	if err != nil {
		return out, err
	}
	out.Warnings = start.warnOfOtherBases()
	indexed, err := t.changeIndexes(ctx, r, func(u *upkeep, c *indexChange) error { return c.rebuildAll(ctx, u) })
	if err == nil && len(indexed.Changed) > 0 {
		out.Version, out.Committed, out.Rebuilt, out.Warnings = indexed.Version, true, indexed.Changed, append(out.Warnings, indexed.Warnings...)
	}
	if err == nil && !out.Committed {
		out.Version, out.Committed, err = t.outliveTransaction(ctx, r)
	}
	if err != nil && out.Committed {
		// The cause must not lend its class, which would say that nothing was committed.
		err = fault.Incomplete("the fragments are purged as of version %d, but not the indexes: %s; run the purge again", out.Version, err.Error())
	}
	return out, err
}

// holdsLostValues says whether a fragment's files may have values that are in no
// row: of deleted rows, of replaced or dropped columns, or in a dictionary, which
// Lance stores whole however few of its entries are used.
func (s *Snapshot) holdsLostValues(f table.Fragment) bool {
	seen := map[int32]bool{}
	for _, data := range s.byID[f.ID].Files {
		for _, id := range data.Fields {
			if field := s.schema.ByID(id); field == nil || isDictionary(field) || seen[id] && len(field.Children) == 0 {
				return true
			}
			seen[id] = true
		}
	}
	return f.Deleted > 0
}

func isDictionary(f *schema.Field) bool { return f.Declared().Type.ID() == arrow.DICTIONARY }

// checkPurge names all that a purge could not rewrite.
func (s *Snapshot) checkPurge(ctx context.Context) error {
	if err := s.CheckWrite(nil); err != nil {
		return err
	}
	var obstacles []string
	held := slices.DeleteFunc(slices.Clone(s.fragments), func(f table.Fragment) bool { return !s.holdsLostValues(f) })
	if err := s.CheckWrite(s.allColumns()); err != nil && len(held) > 0 {
		obstacles = append(obstacles, fmt.Sprintf("%d of the fragments, such as number %d: %v", len(held), held[0].ID, err))
	}
	for _, f := range held {
		if f.Deleted == f.Rows {
			obstacles = append(obstacles, fmt.Sprintf("fragment %d, which has no live row; compact it with Lance", f.ID))
		}
	}
	if s.hasIndex(fragmentReuseIndex) {
		obstacles = append(obstacles, "any fragment or index, while there is a fragment reuse index; use Lance to compact this table")
	}
	for _, name := range s.indexNames() {
		if _, err := s.recipeLike(ctx, name); unreadable(err) {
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

func (s *Snapshot) warnOfOtherBases() []string {
	if len(s.manifest.BasePaths) == 0 {
		return nil
	}
	var paths []string
	for _, base := range s.manifest.BasePaths {
		paths = append(paths, base.Path)
	}
	return []string{fmt.Sprintf("this table may have used files under %s, which a cleanup of it leaves; erase them there", strings.Join(paths, ", "))}
}

// recipeLike returns how to build an index anew, with its present settings. That
// needs none of its files, except where an early release recorded no settings.
func (s *Snapshot) recipeLike(ctx context.Context, name string) (r recipe, err error) {
	r.like = proto.CloneOf(s.segmentsOf(name)[0])
	old := proto.CloneOf(r.like)
	r.like.Files = nil
	if err := s.checkReadable(r.like); err != nil {
		return r, err
	}
	if kind := indexType(old); kind != vectorType {
		r.like.IndexDetails = &pb.IndexDetails{TypeUrl: scalarDetails[kind]}
		return r, nil
	}
	spec, _ := vector.SpecOf(old.IndexDetails) // it is readable
	opened, done, err := s.openVector(ctx, old)
	if err == nil {
		done()
		spec = opened.Spec
	} else if spec.Kind == 0 || !unreadable(err) {
		return r, err
	}
	r.train = &spec
	return r, nil
}

func (c *indexChange) rebuildAll(ctx context.Context, u *upkeep) error {
	for _, name := range u.head.indexNames() {
		r, err := u.head.recipeLike(ctx, name)
		if err == nil {
			err = c.buildWhole(ctx, u, r)
		}
		if err != nil {
			return fault.Wrap(fmt.Sprintf("index %q", name), err)
		}
	}
	return nil
}

// outliveTransaction commits a version that changes no row, so that a cleanup can
// remove the newest transaction, which may have a filter of keys or the text of a
// condition. Those of graft's own upkeep have neither.
func (t Table) outliveTransaction(ctx context.Context, r Resources) (version uint64, committed bool, err error) {
	u, err := t.newUpkeep(ctx, r)
	if err != nil {
		return 0, false, err
	}
	last, err := u.head.transaction(ctx, u.head.manifestFile)
	if err != nil && !errors.Is(err, fault.ErrDamaged) {
		return 0, false, err
	}
	if u.head.manifest.WriterVersion.GetLibrary() == writerLibrary && (last.GetRewrite() != nil || last.GetReserveFragments() != nil) {
		return u.head.Version(), false, nil
	}
	version, err = u.commitNothing(ctx)
	return version, err == nil, err
}
