package dataset

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/paimon/internal/meta"
)

// keyedWork is what is staged for a primary-key table, beside data files.
type keyedWork struct {
	// Runs and Deletions wait for a job.
	Runs      []sortedRun    `json:",omitempty"`
	Deletions []fileDeletion `json:",omitempty"`

	// The rest is what jobs make of them. Removed lists fragments.
	Removed   []uint64      `json:",omitempty"`
	Changelog []stagedFile  `json:",omitempty"`
	Hashes    []stagedIndex `json:",omitempty"`
	Vectors   *treeVectors  `json:",omitempty"`
}

// fileDeletion is rows of a fragment that are deleted or updated, as a Roaring bitmap.
type fileDeletion struct {
	Fragment uint64
	Offsets  []byte
}

// stagedIndex is an index file that takes the place of its bucket's.
type stagedIndex struct {
	Path  string // empty in a dry run
	Entry meta.IndexFile
}

// treeVectors are all deletion vectors of a bucket, by the names of their files.
type treeVectors struct {
	Tree   treeID
	ByFile map[string][]byte
}

func (w *keyedWork) paths() (paths []string) {
	if w == nil {
		return nil
	}
	for _, f := range w.Changelog {
		paths = append(paths, f.Path)
	}
	for _, index := range w.Hashes {
		if index.Path != "" {
			paths = append(paths, index.Path)
		}
	}
	return paths
}

// The steps that sorted runs go through, each in one round or more.
const (
	// stepAssign gives the rows of a partition their dynamic buckets.
	stepAssign = "assign"
	// stepJoin makes one run of several, while a bucket has too many to merge at once.
	stepJoin = "join"
	// stepWrite writes the files of a bucket.
	stepWrite = "write"
)

// keyedJob is a job of table.Sorter.
type keyedJob struct {
	Step      string
	Tree      treeID
	Runs      []sortedRun
	Deletions []fileDeletion
	// Base describes the files of the table on which the result depends.
	Base string
}

var _ table.Sorter = (*Snapshot)(nil)

// NextRound implements table.Sorter.
func (s *Snapshot) NextRound(all []table.Staged) (jobs, rest []table.Staged, _ error) {
	buckets := map[string]*keyedJob{}
	bucketOf := func(id treeID) *keyedJob {
		if buckets[id.key()] == nil {
			buckets[id.key()] = &keyedJob{Step: stepWrite, Tree: id}
		}
		return buckets[id.key()]
	}
	decoded, err := decodeStaged(all)
	if err != nil {
		return nil, nil, err
	}
	for _, work := range decoded {
		for _, run := range work.Keyed.Runs {
			job := bucketOf(run.Tree)
			job.Runs = append(job.Runs, run)
		}
		for _, deletion := range work.Keyed.Deletions {
			g, err := s.group(deletion.Fragment)
			if err != nil {
				return nil, nil, err
			}
			job := bucketOf(g.tree.treeID)
			job.Deletions = append(job.Deletions, deletion)
		}
		work.Keyed.Runs = nil
		work.Keyed.Deletions = nil
		rest = append(rest, mustEncode(work))
	}
	var ready, first []*keyedJob
	for _, key := range slices.Sorted(maps.Keys(buckets)) {
		job := buckets[key]
		earlier := s.earlierJobs(job)
		first = append(first, earlier...)
		ready = append(ready, job)
	}
	for _, job := range first {
		jobs = append(jobs, mustEncode(job))
	}
	for _, job := range ready {
		if len(first) > 0 {
			rest = append(rest, mustEncode(staged{Keyed: &keyedWork{Runs: job.Runs, Deletions: job.Deletions}}))
			continue
		}
		job.Base = s.describeTree(s.tree(job.Tree))
		jobs = append(jobs, mustEncode(job))
	}
	return jobs, rest, nil
}

// mustEncode is for staged work and jobs, which are plain data.
func mustEncode(value any) table.Staged {
	encoded, _ := json.Marshal(value)
	return encoded
}

// earlierJobs takes the runs from a job that have to go through another step first.
func (s *Snapshot) earlierJobs(job *keyedJob) (earlier []*keyedJob) {
	switch {
	case job.Tree.Bucket == unassigned:
		var names []string
		for _, index := range s.hashIndexes[string(job.Tree.Partition)] {
			names = append(names, index.Name)
		}
		earlier = append(earlier, &keyedJob{Step: stepAssign, Tree: job.Tree, Runs: job.Runs, Base: strings.Join(names, " ")})
	case len(job.Runs) > fanIn(job.Runs):
		for runs := range slices.Chunk(job.Runs, fanIn(job.Runs)) {
			earlier = append(earlier, &keyedJob{Step: stepJoin, Tree: job.Tree, Runs: runs})
		}
	default:
		return nil
	}
	job.Runs = nil
	return earlier
}

// describeTree returns a text that changes whenever a tree does.
func (s *Snapshot) describeTree(t *tree) string {
	var levels []int32
	for _, g := range t.all() {
		levels = append(levels, g.level())
	}
	return fmt.Sprint(describeFiles(t.all()), levels, s.bucketCount(t.Partition))
}

// Finish implements table.Sorter.
func (s *Snapshot) Finish(ctx context.Context, encoded table.Staged, with table.Finishing) (_ table.Staged, err error) {
	var job keyedJob
	if err := json.Unmarshal(encoded, &job); err != nil {
		return nil, err
	}
	if s.excerpt != nil && !s.excerpt.Trees[job.Tree.key()] {
		return nil, table.NotInExcerpt("bucket %d", job.Tree.Bucket)
	}
	var written table.Pending
	defer func() {
		if err != nil {
			commit.Discard(ctx, s.store, written.Take(nil), nil)
		}
	}()
	var work staged
	switch job.Step {
	case stepAssign:
		work.Keyed, err = s.assignBuckets(ctx, job, with, &written)
	case stepJoin:
		work.Keyed, err = s.joinRuns(ctx, job.Runs, with)
	default:
		work, err = s.writeBucket(ctx, job, with, &written)
	}
	if err != nil {
		return nil, err
	}
	return work.encode()
}

// joinRuns makes one run of several.
func (s *Snapshot) joinRuns(ctx context.Context, runs []sortedRun, with table.Finishing) (*keyedWork, error) {
	joined := sortedRun{Tree: runs[0].Tree, Buckets: runs[0].Buckets, Memory: runs[0].Memory}
	inputs, stop := s.runInputs(ctx, with.Scratch, runs)
	defer stop()
	out := newRecordOutput(inputs, s.blockBytes(with.Limits.Bytes), with.Limits.Bytes)
	out.write = func(columns []arrow.Array, _ []int64, _ []int8) error {
		return s.addBlock(ctx, &joined, with.Scratch, columns)
	}
	err := mergeByKey(inputs, keyVisitor{
		alone: func(in *input, from, to int) error {
			for at := from; at < to; at++ {
				out.add(record{in, at}, 0, kindInsert)
			}
			return nil
		},
		together: func(records []record) error { return refuse(records[0], s.errRepeatedKey) },
		pause:    out.flushIfFull,
	})
	if err == nil {
		err = out.flush()
	}
	return &keyedWork{Runs: []sortedRun{joined}}, err
}

// CheckFinished implements table.Sorter.
func (s *Snapshot) CheckFinished(ctx context.Context, all []table.Staged) error {
	decoded, err := decodeStaged(all)
	if err != nil {
		return err
	}
	return s.newDraft().changeTrees(ctx, decoded)
}

// Scratch implements table.Sorter.
func (s *Snapshot) Scratch(all []table.Staged) (blocks []exchange.Ref) {
	for _, encoded := range all {
		var work staged
		if json.Unmarshal(encoded, &work) == nil && work.Keyed != nil {
			for _, run := range work.Keyed.Runs {
				blocks = append(blocks, run.Blocks...)
			}
		}
	}
	return blocks
}
