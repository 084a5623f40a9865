package dataset

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// NewIndex describes an index to build.
type NewIndex struct {
	Column, Type, Name string
	Replace            bool
	// The rest are for vector indexes. Zeros are defaults.
	Metric                 string
	Partitions, SubVectors int
}

var scalarDetails = map[string]string{"btree": "/lance.table.BTreeIndexDetails", "bitmap": "/lance.table.BitmapIndexDetails"}

// CreateIndex builds an index over all rows.
func (t Table) CreateIndex(ctx context.Context, index NewIndex, r Resources) (IndexOutcome, error) {
	describe := (*upkeep).vectorRecipe
	index.Type = strings.ToLower(cmp.Or(index.Type, "btree"))
	if scalarDetails[index.Type] != "" {
		describe = (*upkeep).scalarRecipe
	} else if vector.ParseKind(index.Type) == 0 {
		return IndexOutcome{}, fault.Input("the type of an index is btree, bitmap, ivf_flat, ivf_pq, ivf_sq or ivf_hnsw_sq, not %q", index.Type)
	}
	return t.changeIndexes(ctx, r, func(u *upkeep, c *indexChange) error {
		s := u.head
		field, err := s.findField(index.Column)
		if err != nil {
			return err
		}
		r, err := describe(u, index, field)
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
		r.like.Name, r.like.Fields = name, []int32{field.ID}
		return c.buildWhole(ctx, u, r)
	})
}

// buildWhole gives an index one segment, made from all rows of the table.
func (c *indexChange) buildWhole(ctx context.Context, u *upkeep, r recipe) error {
	r.fresh = u.head.fragmentIDs()
	segment, err := u.build(ctx, r)
	if errors.Is(err, errTooFew) {
		segment, err, c.Warnings = u.head.newSegment(r.like, roaring.New()), nil, append(c.Warnings, tooFewWarning(r.like.Name))
	} else {
		c.Rows += table.LiveRows(u.head.fragments)
	}
	c.Changed, c.segments = append(c.Changed, r.like.Name), append(c.segments, segment)
	return err
}

func (u *upkeep) scalarRecipe(index NewIndex, f *schema.Field) (recipe, error) {
	switch _, vectors := u.head.vectorColumnOf(f); {
	case vectors:
		return recipe{}, fault.Input("column %q holds vectors; choose --type ivf_flat, ivf_pq, ivf_sq or ivf_hnsw_sq", f.Path())
	case index.Metric != "" || index.Partitions != 0 || index.SubVectors != 0:
		return recipe{}, fault.Input("--metric, --partitions and --sub-vectors go only with the types of vector index")
	case !keys.Supported(f.Plain().Type) || f.IsJSON() || f.IsBlob() || f.Declared().Type.ID() == arrow.DICTIONARY:
		return recipe{}, fault.Unsupported("column %q cannot be indexed: BTREE and bitmap indexes take booleans, numbers, strings, binary values and times, but no nested, dictionary, JSON or blob column", f.Path())
	}
	// Every release of Lance knows version 0, which stores row ids. One that does
	// not know a segment's version drops the segment at its next commit.
	return recipe{like: &pb.IndexMetadata{IndexDetails: &pb.IndexDetails{TypeUrl: scalarDetails[index.Type]}, IndexVersion: new(int32(0))}}, nil
}

func (u *upkeep) vectorRecipe(index NewIndex, f *schema.Field) (recipe, error) {
	column, ok := u.head.vectorColumnOf(f)
	if !ok {
		return recipe{}, notVectors(f)
	}
	metric, err := vector.ParseMetric(index.Metric)
	if err != nil {
		return recipe{}, err
	}
	spec, rows := vector.Spec{Kind: vector.ParseKind(index.Type), Metric: metric, Partitions: index.Partitions, SubVectors: index.SubVectors}, table.LiveRows(u.head.fragments)
	spec, err = spec.Settle(column.Shape, rows, u.Memory)
	if err != nil {
		return recipe{}, err
	}
	if asked := int64(index.Partitions); asked > rows {
		return recipe{}, fault.Input("--partitions cannot be more than the table's %d rows", rows)
	} else if asked > 0 {
		spec = spec.WithTarget((rows + asked - 1) / asked)
	}
	return recipe{like: &pb.IndexMetadata{IndexDetails: spec.Details(), IndexVersion: new(int32(1))}, train: &spec}, nil
}

// reachableFields lists the columns, and then the children of their structs.
func (s *Snapshot) reachableFields() []*schema.Field {
	fields := append([]*schema.Field{}, s.schema.Fields...)
	for i := 0; i < len(fields); i++ {
		if f := fields[i]; f.Plain().Type.ID() == arrow.STRUCT && !f.IsBlob() {
			fields = append(fields, f.Children...)
		}
	}
	return fields
}

// findField finds a column, or a struct's child by a path with dots.
func (s *Snapshot) findField(path string) (*schema.Field, error) {
	fields := s.reachableFields()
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
