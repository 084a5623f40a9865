// Package graft runs MERGE INTO on Lance and Apache Paimon tables.
//
// A merge matches the rows of a source with those of a table, applies the first
// true clause to each, and commits the result as one version:
//
//	table, err := lance.Open(ctx, "users.lance")
//	...
//	result, err := graft.Merge(ctx, table, source.FromFiles("changes.parquet"), graft.Spec{On: graft.Keys("id")})
package graft

import (
	"context"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster/loadjob"
	"github.com/lakegraft/graft/internal/cluster/mergejob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/feed/project"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/load"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// The classes of error, for errors.Is. After any error but ErrUnknown and
// ErrIncomplete, nothing was committed, except as Result.SchemaFirst says.
var (
	// ErrInput is a mistake in the request or the source, or an ERROR clause.
	ErrInput = fault.ErrInput
	// ErrUnsupported is a feature that graft refuses.
	ErrUnsupported = fault.ErrUnsupported
	// ErrDamaged is a table whose files break their format.
	ErrDamaged = fault.ErrDamaged
	// ErrConflict means that other writers won. It is safe to try again.
	ErrConflict = fault.ErrConflict
	// ErrUnknown means that the commit may or may not have taken effect.
	ErrUnknown = fault.ErrUnknown
	// ErrIncomplete means that a merge or a purge is committed, as its result
	// says, but that the work on the indexes after it failed, or Spec.Returning did.
	ErrIncomplete = fault.ErrIncomplete
)

// Table is a *lance.Table or a *paimon.Table.
type Table interface{ table.Holder }

// Source is a value of package source, or a table.
type Source interface{ feed.Holder }

// Cluster is a *ray.Cluster.
type Cluster interface{ work.Cluster }

// Result is what a merge or an append did.
type Result struct {
	// ReadVersion is the version whose rows were matched.
	ReadVersion uint64 `json:"read_version"`
	// Version is the new version, or ReadVersion if nothing was committed.
	Version   uint64 `json:"version"`
	Committed bool   `json:"committed"`
	// Replayed says that nothing was done, because Version, an earlier one, was
	// committed with the same CommitID.
	Replayed bool `json:"replayed"`
	// Matched counts the table rows that met a source row, and Unchanged those
	// of them that no clause changed, with any others that Spec.SkipUnchanged left alone.
	Matched   int64 `json:"num_matched"`
	Updated   int64 `json:"num_updated"`
	Deleted   int64 `json:"num_deleted"`
	Inserted  int64 `json:"num_inserted"`
	Unchanged int64 `json:"num_unchanged"`
	// Duplicates counts the source rows that lost to another of the same key.
	Duplicates int64 `json:"num_duplicates"`
	// Rejected counts the source rows that Spec.Rejects set aside.
	Rejected     int64   `json:"num_rejected"`
	Attempts     int     `json:"attempts"`
	BytesRead    int64   `json:"bytes_read"`
	BytesWritten int64   `json:"bytes_written"`
	Seconds      float64 `json:"seconds"`
	// ExchangeBytesRead and ExchangeBytesWritten are what the tasks of a cluster passed to each other.
	ExchangeBytesRead    int64 `json:"exchange_bytes_read,omitempty"`
	ExchangeBytesWritten int64 `json:"exchange_bytes_written,omitempty"`
	// IndexVersion is the later version that Options.OptimizeIndexes made, or 0.
	IndexVersion uint64 `json:"index_version,omitempty"`
	// AddedColumns are those that Spec.AddColumns added, and a struct's new children as
	// "struct.child". SchemaFirst says that they
	// were committed on their own, before the rows; then they stay after an error.
	AddedColumns []string `json:"added_columns,omitempty"`
	SchemaFirst  bool     `json:"schema_first,omitempty"`
	// Warnings name what cost time but changed no row, such as a damaged index.
	Warnings []string `json:"warnings,omitempty"`
	// Explanation gives a merge's plan and the reason for each choice. Its
	// wording is for people, and may change.
	Explanation string `json:"-"`
}

// Merge merges source into the newest version of t. The result equals that of
// running it alone just before its commit, whatever other writers do meanwhile.
// If ctx ends before the commit, the table stays as it was. Statement says what
// source is for a spec from ParseSQL.
func Merge(ctx context.Context, t Table, source Source, spec Spec) (Result, error) {
	return measure(func(meter store.Wrapper) (Result, error) {
		request, options, err := spec.translate()
		if err != nil {
			return Result{}, err
		}
		if len(request.Keys) == 0 && spec.statement == nil {
			request.Keys, err = primaryKey(ctx, table.Of(t).With(meter))
			if err != nil {
				return Result{}, err
			}
		}
		rejected, err := spec.rejectList(ctx, source, request, &options)
		if err != nil {
			return Result{}, err
		}
		defer rejected.Close()
		adjust(spec.step, request, &options)
		shape := feed.Projection{Select: spec.Select, Where: spec.SourceWhere}
		q, err := project.Parse(shape, request.Now)
		if err != nil {
			return Result{}, err
		}
		var out mergejob.Report
		switch {
		case spec.composesSource():
			out, err = spec.mergeComposed(ctx, table.Of(t), source, meter, rejected, request, options)
		case source == nil:
			err = fault.Input("the source is nil")
		case spec.Options.Cluster != nil:
			out, err = mergejob.Merge(ctx, spec.Options.Cluster, table.Of(t), feed.RecipeOf(source), shape, request, options)
		default:
			out.Outcome, err = merge.Merge(ctx, table.Of(t).With(meter), q.Opener(rejected.OpenerOf(source, meter)), request, options)
		}
		return Result{
			BytesRead: out.Traffic.Read, BytesWritten: out.Traffic.Written, IndexVersion: out.IndexVersion,
			ExchangeBytesRead: out.Traffic.ExchangeRead, ExchangeBytesWritten: out.Traffic.ExchangeWritten,
			ReadVersion: out.ReadVersion, Version: out.Version, Committed: out.Committed, Replayed: out.Replayed, Warnings: out.Warnings,
			Matched: out.Matched, Updated: out.Updated, Deleted: out.Deleted, Inserted: out.Inserted,
			Unchanged: out.Unchanged, Duplicates: out.Duplicates, Rejected: out.Rejected, Attempts: out.Attempts, Explanation: out.Explanation,
			AddedColumns: out.AddedColumns, SchemaFirst: out.SchemaFirst,
		}, err
	})
}

// primaryKey returns the key of a merge that names none.
func primaryKey(ctx context.Context, t table.Table) (key []plan.KeyNames, err error) {
	snapshot, err := t.Latest(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range snapshot.Traits().PrimaryKey {
		if !snapshot.Schema().HasField(name) {
			return nil, fault.Input("the table's primary key has %q, the child of a struct; match on it in the ON of a statement, or name a key with --on", name)
		}
		key = append(key, plan.KeyNames{Table: name, Source: name})
	}
	if key == nil {
		return nil, fault.Input("a merge needs a key, and the table declares no primary key; name its columns with --on")
	}
	return key, nil
}

// AppendOptions are the settings of Append, with the meanings that they have in
// Spec and Options. The zero value works.
type AppendOptions struct {
	IgnoreExtra        bool
	KeepEmbeddings     bool
	IngestBlobs        string
	AllowExternalBlobs bool
	MaxRowsPerFile     int
	Retries            int
	TempDir            string
	Progress           func(stage string, done, total int)
	CommitID           string
	AllowEmptySource   bool
	// Cluster, if set, does the work. Workers and Memory, which is that of each task, go only with it.
	Cluster Cluster
	Workers int
	Memory  int64
}

func (o AppendOptions) load() load.Options {
	return load.Options{
		IgnoreExtra: o.IgnoreExtra, KeepEmbeddings: o.KeepEmbeddings, IngestBlobs: o.IngestBlobs, AllowExternalBlobs: o.AllowExternalBlobs,
		MaxRowsPerFile: o.MaxRowsPerFile, Retries: o.Retries, TempDir: o.TempDir, Progress: o.Progress,
		CommitID: o.CommitID, AllowEmptySource: o.AllowEmptySource,
	}
}

// Append adds every row of source to t as one version, by the rules of INSERT *.
func Append(ctx context.Context, t Table, source Source, options AppendOptions) (Result, error) {
	return measure(func(meter store.Wrapper) (Result, error) {
		if options.MaxRowsPerFile < 0 {
			return Result{}, fault.Input("MaxRowsPerFile cannot be negative")
		}
		if err := checkCommitID(options.CommitID); err != nil {
			return Result{}, err
		}
		var out loadjob.Report
		var err error
		resources := table.Resources{Cluster: options.Cluster, Workers: options.Workers, Memory: options.Memory}
		if loadjob.IsAskedFor(resources) {
			out, err = loadjob.Append(ctx, table.Of(t), source, options.load(), resources)
		} else {
			out.Outcome, err = load.Append(ctx, table.Of(t).With(meter), feed.OpenerOf(source, meter), options.load())
		}
		return Result{
			BytesRead: out.Traffic.Read, BytesWritten: out.Traffic.Written,
			ExchangeBytesRead: out.Traffic.ExchangeRead, ExchangeBytesWritten: out.Traffic.ExchangeWritten,
			ReadVersion: out.ReadVersion, Version: out.Version, Committed: out.Committed, Replayed: out.Replayed,
			Inserted: out.Rows, Attempts: out.Attempts, Warnings: out.Warnings,
		}, err
	})
}

// measure adds the bytes and the time to the result of run.
func measure(run func(meter store.Wrapper) (Result, error)) (r Result, err error) {
	defer fault.Recover(&err)
	start, meter := time.Now(), &store.Meter{}
	r, err = run(meter.Wrap)
	r.BytesRead, r.BytesWritten, r.Seconds = r.BytesRead+meter.Read.Load(), r.BytesWritten+meter.Written.Load(), time.Since(start).Seconds()
	return r, err
}
