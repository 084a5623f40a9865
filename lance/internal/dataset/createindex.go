package dataset

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// NewIndex describes an index to build.
type NewIndex struct {
	Column, Type, Name string
	Replace            bool
	// The rest are for vector indexes. Zeros are defaults.
	Metric                 string
	Partitions, SubVectors int
}

// CreateIndex builds an index over all rows.
func (t *Table) CreateIndex(ctx context.Context, index NewIndex, r table.Resources) (IndexOutcome, error) {
	index.Type = strings.ToLower(cmp.Or(index.Type, "btree"))
	kind, err := kindNamed(index.Type)
	if err != nil {
		return IndexOutcome{}, err
	}
	return t.changeIndexes(ctx, r, func(u *upkeep, c *indexChange) error {
		s := u.head
		field, err := findField(s, index.Column)
		if err != nil {
			return err
		}
		plan, err := kind.planNew(s, index, field, u.Memory)
		if err != nil {
			return err
		}
		name := cmp.Or(index.Name, field.Path()+"_idx")
		if strings.HasPrefix(name, "__lance") {
			return fault.Input("names that start with __lance are reserved; choose another with --name")
		}
		if s.hasIndex(name) && !index.Replace {
			return fault.Input("the table already has an index %q; bring it up to date with graft index optimize, build it anew with --replace, or choose another --name", name)
		}
		plan.template.Name, plan.template.Fields = name, []int32{field.ID}
		return c.buildFromAllRows(ctx, u, plan)
	})
}

// buildFromAllRows gives an index one segment, made from all rows of the table.
func (c *indexChange) buildFromAllRows(ctx context.Context, u *upkeep, plan segmentPlan) error {
	plan.fragments = u.head.fragmentIDs()
	segment, err := u.build(ctx, plan)
	if errors.Is(err, errTooFewVectors) {
		segment, err = newSegment(u.head, plan.template, roaring.New()), nil
		c.Warnings = append(c.Warnings, tooFewWarning(plan.template.Name))
	} else {
		c.Rows += table.LiveRows(u.head.Fragments())
	}
	c.Changed, c.segments = append(c.Changed, plan.template.Name), append(c.segments, segment)
	return err
}

// reachableFields lists the columns, and then the children of their structs.
func reachableFields(s *Snapshot) []*schema.Field {
	fields := append([]*schema.Field{}, s.schema.Fields...)
	for i := 0; i < len(fields); i++ {
		if f := fields[i]; f.Plain().Type.ID() == arrow.STRUCT && !f.IsBlob() {
			fields = append(fields, f.Children...)
		}
	}
	return fields
}

// findField finds a column, or a struct's child by a path with dots.
func findField(s *Snapshot, path string) (*schema.Field, error) {
	fields := reachableFields(s)
	paths := make([]string, len(fields))
	for i, f := range fields {
		paths[i] = f.Path()
	}
	i, err := names.Find(paths, path)
	if err != nil {
		return nil, err
	}
	if i < 0 {
		return nil, fault.Input("the table has no column %q%s", path, names.Hint(paths, path))
	}
	return fields[i], nil
}
