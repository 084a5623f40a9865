package table

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/store/exchange"
)

// Sorter is a Snapshot that keeps its rows in the order of a primary key, if its Traits say
// Sorted. No task then has all the rows of a file, so writing takes two steps:
//
//  1. SortRows, in place of NewRows, stages sorted runs in an exchange. DeleteRows writes nothing.
//  2. Rounds of jobs bring together all that was staged for a bucket, and write its files.
//
// The second step also holds the new rows to the primary key. It depends on what else the
// bucket has, so it is repeated for each snapshot on which a commit is drafted. Finisher runs it.
type Sorter interface {
	SortRows(ctx context.Context, scratch exchange.Exchange, limits Limits) (Writer, error)
	// NextRound parts staged work into jobs, and the rest. Without jobs, the rest is ready for
	// Draft. A job has the same bytes on two snapshots only if its result is right for both.
	NextRound(staged []Staged) (jobs, rest []Staged, err error)
	// Finish runs a job, in any process. Its result joins the rest.
	Finish(ctx context.Context, job Staged, with Finishing) (Staged, error)
	// CheckFinished makes the checks that Draft would make of finished work, for a dry run.
	CheckFinished(ctx context.Context, staged []Staged) error
	// Scratch lists what staged work has in the exchange.
	Scratch(staged []Staged) []exchange.Ref
}

// Finishing is what a job of a Sorter works with.
type Finishing struct {
	Scratch exchange.Exchange
	Limits  Limits
	// MaxRows limits the rows of a file.
	MaxRows int
	// DryRun makes every check, and writes no file.
	DryRun bool
}

// SorterOf returns a snapshot as a Sorter, or nil if its rows are not sorted.
func SorterOf(s Snapshot) Sorter {
	if sorter, ok := s.(Sorter); ok && s.Traits().Sorted {
		return sorter
	}
	return nil
}

// Finisher runs the jobs of one change, each only once however many drafts need it. The zero
// value is ready.
type Finisher struct{ results map[string]Staged }

// Finish returns staged work as Draft takes it on a snapshot. run has a result for each job.
func (f *Finisher) Finish(s Snapshot, staged []Staged, run func(jobs []Staged) ([]Staged, error)) ([]Staged, error) {
	sorter := SorterOf(s)
	if sorter == nil {
		return staged, nil
	}
	if f.results == nil {
		f.results = map[string]Staged{}
	}
	for {
		jobs, rest, err := sorter.NextRound(staged)
		if err != nil || len(jobs) == 0 {
			return rest, err
		}
		fresh := slices.DeleteFunc(slices.Clone(jobs), func(job Staged) bool { return f.results[string(job)] != nil })
		results, err := run(fresh)
		if err != nil {
			return nil, err
		}
		for i, job := range fresh {
			f.results[string(job)] = results[i]
		}
		staged = rest
		for _, job := range jobs {
			staged = append(staged, f.results[string(job)])
		}
	}
}

// Counter is a Snapshot whose fragments can have more deleted rows than Fragments says,
// because it takes reading to find them all.
type Counter interface {
	// CountedFragments is Fragments with exact counts.
	CountedFragments(ctx context.Context) ([]Fragment, error)
}

// CountedFragments returns the fragments of any snapshot, with exact counts.
func CountedFragments(ctx context.Context, s Snapshot) ([]Fragment, error) {
	if counter, ok := s.(Counter); ok {
		return counter.CountedFragments(ctx)
	}
	return s.Fragments(), nil
}
