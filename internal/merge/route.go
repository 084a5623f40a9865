package merge

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/merge/task"
)

// route returns copies of lists from which a task can read the given source
// columns.
func (c *coordinator) route(ctx context.Context, lists []task.PairList, columns []int) ([]task.PairList, error) {
	j := c.job
	if !j.NeedsRoute(columns) {
		return lists, nil
	}
	routed, places := slices.Clone(lists), make([][]*task.Segment, len(j.Groups))
	for i := range routed {
		routed[i].Segments = slices.Clone(routed[i].Segments)
		for k, segment := range routed[i].Segments {
			if segment.Group >= 0 {
				places[segment.Group] = append(places[segment.Group], &routed[i].Segments[k])
			}
		}
	}
	places = slices.DeleteFunc(places, func(segments []*task.Segment) bool { return len(segments) == 0 })
	tasks := make([]task.Task, len(places))
	for i, segments := range places {
		t := &task.RouteTask{Group: segments[0].Group, Columns: columns}
		for _, segment := range segments {
			t.Segments = append(t.Segments, segment.Ref)
		}
		tasks[i] = t
	}
	results, err := c.run(ctx, j, "routing source rows", tasks)
	for i, r := range results {
		for k, ref := range r.Routed {
			places[i][k].Ref = ref
		}
	}
	if err != nil {
		return routed, err
	}
	return routed, c.regroupLists(ctx, j, routed)
}
