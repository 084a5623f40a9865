package mergejob

import (
	"cmp"
	"context"
	"time"

	"github.com/lakegraft/graft/internal/cluster/portable"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/feed/project"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// A split of a project.Tree may depend on all the others, as with row_number(). So the
// coordinator runs the read step of such a source itself, and the tasks know only its columns.

// portableTree is a project.Tree and its locations, as plain data.
type portableTree struct {
	Statement string
	Columns   []string
	Locations []portable.Source
}

// MergeTree is Merge for a source that is a tree, with a recipe for each of its locations.
func MergeTree(ctx context.Context, on work.Cluster, t table.Table, tree project.Tree, recipes []*feed.Recipe, request *plan.Request, options merge.Options) (Report, error) {
	sent := &portableTree{Statement: tree.Statement.Text, Columns: tree.Columns}
	for _, recipe := range recipes {
		source, err := portable.SourceOf(recipe)
		if err != nil {
			return Report{}, err
		}
		sent.Locations = append(sent.Locations, source)
	}
	return submit(ctx, on, t, &Submission{Tree: sent, Request: pack(request), Options: options})
}

func (t *portableTree) opener(now time.Time, options merge.Options, target table.Table, wrap store.Wrapper) (feed.Opener, error) {
	statement, err := sql.ParseStatement(t.Statement)
	if err != nil {
		return nil, err
	}
	var locations []feed.Opener
	for _, l := range t.Locations {
		reading, err := portable.OnNode(l.Reading, l.Paths, target, wrap)
		if err != nil {
			return nil, err
		}
		locations = append(locations, func(ctx context.Context, hint feed.Hint) (feed.Feed, error) {
			return files.Open(ctx, l.Paths, reading, hint)
		})
	}
	return project.Tree{Statement: &statement, Columns: t.Columns, Now: now, Memory: options.Memory, TempDir: options.TempDir}.Opener(locations), nil
}

// readHere runs a round of ReadTasks in this process. It has the memory of one task.
func readHere(ctx context.Context, job *task.Job, tasks []work.Task, finished func()) ([]work.Result, error) {
	results, err := work.Goroutines(1).Run(ctx, job, tasks, finished)
	return results, cmp.Or(err, job.Exchange.(*exchange.Shared).Seal())
}
