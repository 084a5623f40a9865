// Package project applies a select list and a condition to a source. The result
// is a feed like any other, whose rows are still located in the original files.
package project

import (
	"context"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/sql/expr"
)

// Query is a parsed feed.Projection.
type Query struct {
	items []sql.Item // nil leaves the source as it is
	where *sql.Node
	now   time.Time
}

// Parse reads a projection, in which now() is now.
func Parse(projection feed.Projection, now time.Time) (q Query, err error) {
	q.now = now
	if projection.Where != "" {
		q.items = []sql.Item{{Star: true}}
		q.where, err = sql.ParseExpression(projection.Where)
		if err != nil {
			return q, fault.Wrap("the source's condition", err)
		}
	}
	if projection.Select != "" {
		q.items, err = sql.ParseSelect(projection.Select)
	}
	return q, fault.Wrap("the select list", err)
}

// Opener returns the opener of the projected source.
func (q Query) Opener(open feed.Opener) feed.Opener {
	if q.items == nil {
		return open
	}
	return func(ctx context.Context, hint feed.Hint) (feed.Feed, error) {
		source, err := open(ctx, q.hint(hint))
		if err != nil {
			return nil, err
		}
		var result feed.Feed
		err = feed.Use(ctx, source, func(source feed.Feed) (err error) {
			result, err = q.bind(source)
			return err
		})
		if err != nil {
			_ = source.Close()
		}
		return result, err
	}
}

// Over projects an open source, which the result closes. So does a failure.
func (q Query) Over(source feed.Feed) (feed.Feed, error) {
	result, err := q.bind(source)
	if err != nil {
		_ = source.Close()
	}
	return result, err
}

func (q Query) bind(source feed.Feed) (feed.Feed, error) {
	if q.items == nil || source.Schema().NumFields() == 0 {
		return source, nil
	}
	s := &projected{Feed: source, query: q, passed: map[int]*roaring64.Bitmap{}}
	scope := &expr.Scope{Unaliased: true, Now: q.now}
	scope.Fields[expr.Source] = source.Schema().Fields()
	err := fault.Wrap("the select list", q.bindItems(s, scope))
	if err == nil && q.where != nil {
		s.where, err = expr.BindCondition(q.where, scope)
		err = fault.Wrap("the source's condition", err)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (q Query) bindItems(s *projected, scope *expr.Scope) error {
	var columns []string
	for _, item := range q.items {
		itemNames, values, err := bindItem(item, scope)
		if err != nil {
			return err
		}
		for i, name := range itemNames {
			if item.Star && q.names(name) {
				continue
			}
			if slices.Contains(columns, name) {
				return fault.Input("it gives the column %q twice; name the one that you mean, which then replaces those of a *", name)
			}
			columns = append(columns, name)
			s.values = append(s.values, values[i])
		}
	}
	if len(columns) == 0 {
		return fault.Input("it gives no column, since its structs are NULL in every row; name the key's columns too")
	}
	s.schema = resultSchema(s.Feed.Schema(), columns, s.values)
	s.findGaps()
	return nil
}

// names says whether an item other than a star has a name.
func (q Query) names(name string) bool {
	return slices.ContainsFunc(q.items, func(item sql.Item) bool { return !item.Star && sameName(item.Name, name) })
}

func sameName(a, b string) bool {
	i, _ := names.Find([]string{a}, b)
	return i == 0
}

// bindItem returns an item's columns. A struct that has no type, being NULL in
// every row of a text file, has none.
func bindItem(item sql.Item, scope *expr.Scope) (_ []string, values []expr.Expr, err error) {
	if item.Value == nil {
		fields := scope.Fields[expr.Source]
		for i, f := range fields {
			values = append(values, expr.Column(expr.Ref{Side: expr.Source, Index: i}, f.Type))
		}
		return names.Of(fields), values, nil
	}
	e, err := expr.Bind(item.Value, scope)
	switch {
	case err != nil:
		return nil, nil, err
	case !item.Star:
		return []string{item.Name}, []expr.Expr{e}, nil
	case e.Type().ID() != arrow.STRUCT && e.Type().ID() != arrow.NULL:
		return nil, nil, item.Value.Place.Errorf("only a struct has children for * to list, and this is of type %s", e.Type())
	}
	children := column.Children(e.Type())
	for i := range children {
		values = append(values, expr.Child(e, i))
	}
	return names.Of(children), values, nil
}
