package dataset

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/internal/table/tablebase"
	"github.com/lakegraft/graft/internal/work"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// Simulation drives the real coordinator and commit through an upsert that is too
// large to run. It stands in for the source and the runner, and makes up each
// task's result as if keys were spread evenly and half of the source matched.
type Simulation struct {
	TableRows, Fragments, SourceRows, SourceSplits int
	Options                                        merge.Options

	Counted
	// It also counts the files opened in the table and the source, the files written, the excerpt
	// of one zone, and the peak of the coordinator's live heap.
	filesOpened, filesWritten, excerptBytes int
	peakBytes                               uint64
	// Zones, Partitions, Groups and Blocks are the divisions that the coordinator chose.
	Zones, Partitions, Groups, Blocks int

	// stored is the last piece that a task has put. Each task has an object of its own.
	stored exchange.Ref
}

// Counted is the work of a merge on a cluster.
type Counted struct {
	// Reads are the requests for pieces of the exchange, and Bytes is the size of all pieces.
	Tasks, Reads, Bytes int
}

// The source's rows have an id and a text, and are read in batches of so many.
const simulatedRowBytes, simulatedBatchRows = 100, 65536

var simulatedSchema = arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "body", Type: arrow.BinaryTypes.String}}, nil)

func (s *Simulation) Schema() *arrow.Schema       { return simulatedSchema }
func (s *Simulation) Gaps() []feed.Gap            { return nil }
func (s *Simulation) Provenance() feed.Provenance { return feed.Provenance{} }
func (s *Simulation) Splits() int                 { return s.SourceSplits }
func (s *Simulation) Locate(int, int64) string    { return "" }
func (s *Simulation) Close() error                { return nil }

func (s *Simulation) Read(context.Context, int, []int, feed.ReadLimit) iter.Seq2[arrow.RecordBatch, error] {
	panic("the coordinator read rows")
}

func stagedAs(part *pb.Staged) table.Staged {
	data, _ := proto.Marshal(part)
	return data
}

func stagedFragment(rows int) table.Staged {
	data := &pb.DataFile{Path: dataFileName(), Fields: []int32{0, 1}, ColumnIndices: []int32{0, 1}, FileMajorVersion: 2, FileMinorVersion: 2, FileSizeBytes: 100 * uint64(rows)}
	return stagedAs(&pb.Staged{Part: &pb.Staged_Rows_{Rows: &pb.Staged_Rows{File: data, Rows: uint64(rows)}}})
}

func (s *Simulation) matchesIn(zone task.Zone) (n int) {
	for _, span := range zone {
		n += int(float64(span.End-span.Start) * float64(s.SourceRows) / 2 / float64(s.TableRows))
	}
	return n
}

// put makes up a piece that follows the task's last one. Each array of it has a header.
func (s *Simulation) put(rows, rowBytes, arrays int) exchange.Ref {
	const headerBytes = 290
	return s.putBytes(rows, int64(rows*rowBytes+arrays*headerBytes))
}

func (s *Simulation) putBytes(rows int, bytes int64) exchange.Ref {
	s.stored = exchange.Ref{Object: s.stored.Object, Offset: s.stored.Offset + s.stored.Bytes, Bytes: bytes, Rows: int32(rows)}
	s.Bytes += int(bytes)
	return s.stored
}

// share is part i of a total that is cut into n.
func share(total, i, n int) int { return total*(i+1)/n - total*i/n }

// putKeys stores a piece for each partition. A key is a hash and its row's place.
func (s *Simulation) putKeys(job *task.Job, rows, placeBytes int) (refs []exchange.Ref) {
	for p := range job.Partitions {
		refs = append(refs, s.put(share(rows, p, job.Partitions), 8+placeBytes, 4))
	}
	return refs
}

const pairBytes = 16

// putPairs stores a list with a segment for every group.
func (s *Simulation) putPairs(job *task.Job, zone, rows int) []task.PairList {
	list := task.PairList{Zone: zone, Rows: rows, Segments: make([]task.Segment, len(job.Groups)-1)}
	for g := range list.Segments {
		list.Segments[g] = task.Segment{Group: g, Ref: s.put(share(rows, g, len(list.Segments)), pairBytes, 1)}
	}
	return []task.PairList{list}
}

func rowsOf(refs []exchange.Ref) (rows int) {
	for _, ref := range refs {
		rows += int(ref.Rows)
	}
	return rows
}

// result makes up what a task stores. What it reads is planned by the code that real tasks use.
func (s *Simulation) result(job *task.Job, given task.Task) (r task.Result) {
	s.Tasks++
	s.Reads += job.CountRequests(given)
	s.stored = exchange.Ref{Object: uint64(s.Tasks)}
	switch t := given.(type) {
	case *task.ReadTask:
		for left := s.SourceRows / s.SourceSplits; left > 0; left -= simulatedBatchRows {
			b := task.Block{Split: t.Split, Rows: min(left, simulatedBatchRows), RowBytes: simulatedRowBytes}
			b.Keys = s.put(b.Rows, 8, 3)
			if job.Deferral.Checks { // the text waits in the source
				b.Carried = s.put(b.Rows, 8, 1)
			} else {
				b.Carried = s.put(b.Rows, simulatedRowBytes, 2)
			}
			r.Blocks = append(r.Blocks, b)
		}
		s.filesOpened++
	case *task.PartitionTask:
		layout := task.Layout{Blocks: job.Blocks[t.First:t.End]}
		r.SourceKeys = s.putKeys(job, int(layout.SourceRows()), 8)
	case *task.ScanTask:
		rows := 0
		for _, span := range t.Zone {
			rows += int(span.End - span.Start)
		}
		r.TableKeys = [][]exchange.Ref{s.putKeys(job, rows, 4)}
		s.filesOpened += len(t.Zone)
		s.Zones++
		if t.Number == 0 {
			excerpt, _ := job.Snapshot.Excerpter()(job.NeedsOf([]task.Task{t}).Wanted)
			s.excerptBytes = len(excerpt)
		}
	case *task.RegroupTask:
		r.Routed = make([]exchange.Ref, len(t.Pieces))
		for _, i := range t.Order() {
			r.Routed[i] = s.putBytes(int(t.Pieces[i].Rows), t.Pieces[i].Bytes)
		}
	case *task.JoinTask:
		for _, keys := range t.Table {
			matches := s.put(s.matchesIn(task.Zone{{End: int64(keys.Ref.Rows)}}), pairBytes, 1)
			r.Matches = append(r.Matches, task.PairList{Zone: keys.Zone, Segments: []task.Segment{{Ref: matches}}})
		}
	case *task.CollectTask:
		r.Matches = s.putPairs(job, t.Number, rowsOf(t.Ungrouped))
	case *task.DecideTask:
		r.Counts.Updated = int64(task.CountPairs(t.Matches))
		for _, span := range t.Zone {
			r.Updated = append(r.Updated, task.ChangedSpan{Span: span, Changed: 1})
		}
		r.Updates = s.putPairs(job, t.Number, task.CountPairs(t.Matches))
	case *task.DecideSourceTask:
		for b := job.Groups[t.Group]; b < job.Groups[t.Group+1]; b++ {
			rows := job.Blocks[b].Rows
			r.Rows = append(r.Rows, task.PairList{Zone: -1, Block: b, Rows: rows, Segments: []task.Segment{{Ref: s.put(rows, 2, 1)}}})
		}
		s.Partitions, s.Groups, s.Blocks = job.Partitions, len(job.Groups)-1, len(job.Blocks)
	case *task.RowsTask:
		rows := 0
		for _, run := range t.Ranges {
			rows += run.To - run.From
		}
		r.Staged = append(r.Staged, stagedFragment(rows))
		s.filesOpened += len(t.Splits(job))
	case *task.DeleteTask:
		for _, span := range t.Deletes.Zone {
			d := &pb.DeletionFile{FileType: pb.DeletionFile_BITMAP, ReadVersion: 1, Id: 1 << 63, NumDeletedRows: uint64(s.matchesIn(task.Zone{span}))}
			r.Staged = append(r.Staged, stagedAs(&pb.Staged{Part: &pb.Staged_Deletion_{Deletion: &pb.Staged_Deletion{Fragment: span.Fragment, File: d}}}))
		}
	default:
		panic(fmt.Sprintf("the simulation has no %T", given))
	}
	s.filesWritten += len(r.Staged)
	return r
}

func (s *Simulation) Run(_ context.Context, job work.Job, tasks []work.Task, _ func()) ([]work.Result, error) {
	results := make([]work.Result, len(tasks))
	for i, t := range tasks {
		results[i] = s.result(job.(*task.Job), t.(task.Task))
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	s.peakBytes = max(s.peakBytes, memory.HeapAlloc)
	runtime.KeepAlive(tasks)
	return results, nil
}

// madeUpFiles is a store in which every file that a simulation names seems to exist.
type madeUpFiles struct{ store.Store }

func (madeUpFiles) Stat(context.Context, string) (store.Info, error) { return store.Info{}, nil }

func openSimulated(t testing.TB) *Table {
	wrap := func(s store.Store) store.Store { return madeUpFiles{s} }
	location, err := Open(context.Background(), filepath.Join(t.TempDir(), "t.lance"), tablebase.Settings{Wrap: wrap}, Indexer{})
	if err != nil {
		t.Fatal(err)
	}
	return location
}

func (s *Simulation) create(t testing.TB) *Table {
	location, change := openSimulated(t), table.Change{}
	for range s.Fragments {
		change.Staged = append(change.Staged, stagedFragment(s.TableRows/s.Fragments))
	}
	blank, err := location.NewBlank(simulatedSchema, file.V2_2, false)
	if err == nil {
		draft := func(ctx context.Context, head *Snapshot, written *table.Pending) (table.Draft, error) {
			return head.Draft(ctx, change, written)
		}
		_, err = commit.Operation[*Snapshot]{Table: location, Draft: draft}.Run(context.Background(), blank)
	}
	if err != nil {
		t.Fatal(err)
	}
	return location
}

// Upsert is the merge that is simulated.
func Upsert() *plan.Request {
	return &plan.Request{Keys: []plan.KeyNames{{Table: "id", Source: "id"}}, Clauses: []sql.Clause{
		{Kind: sql.Matched, Action: sql.Update, All: true}, {Kind: sql.NotMatched, Action: sql.Insert, All: true},
	}}
}

// Simulate fills in the counts.
func (s *Simulation) Simulate(t testing.TB) { s.merge(t, s.create(t)) }

// merge returns the size of the new manifest.
func (s *Simulation) merge(t testing.TB, location *Table) int {
	options := s.Options
	options.Runner = s
	options.Distributed = true
	open := func(context.Context, feed.Hint) (feed.Feed, error) { return s, nil }
	_, err := merge.Merge(context.Background(), location, open, Upsert(), options)
	if err != nil {
		t.Fatal(err)
	}
	after, err := location.At(context.Background(), 2)
	if err != nil {
		t.Fatal(err)
	}
	var rows int64
	for _, f := range after.Fragments() {
		rows += f.Rows - f.Deleted
	}
	if want := int64(s.TableRows + s.SourceRows/2); rows != want {
		t.Fatalf("the table has %d rows, want %d", rows, want)
	}
	return len(after.data)
}

func TestExchangeDoesNotGrowWithSplitsTimesFragments(t *testing.T) {
	var reads [2]int
	for i, factor := range []int{1, 10} {
		s := &Simulation{TableRows: 1e9, SourceRows: 1e8, Fragments: 1000 * factor, SourceSplits: 100 * factor}
		s.Options = merge.Options{Workers: 100, Memory: 2 << 30}
		s.Simulate(t)
		reads[i] = s.Reads
	}
	if reads[1] > reads[0]*3/2 {
		t.Fatalf("ten times the splits and the fragments take %d reads, against %d", reads[1], reads[0])
	}
}

func TestRegroupingCutsTheReadsOfALargeMerge(t *testing.T) {
	s := &Simulation{TableRows: 1e10, SourceRows: 1e9, Fragments: 2000, SourceSplits: 10_000, Options: merge.Options{Workers: 1000, Memory: 2 << 30}}
	s.Simulate(t)
	if s.Reads > 100_000 {
		t.Fatalf("%d zones, %d partitions and %d groups take %d reads", s.Zones, s.Partitions, s.Groups, s.Reads)
	}
}

// BenchmarkCoordinator gives the figures of docs/scaling.md.
func BenchmarkCoordinator(b *testing.B) {
	for _, c := range []struct {
		name    string
		options merge.Options
	}{
		{"staged", merge.Options{Workers: 1000, Memory: 2 << 30}},
		{"reread", merge.Options{Workers: 1000, Memory: 2 << 30, Repeatable: true}},
		// On an object store, a task leaves a quarter of its memory to the store's buffers.
		{"reread-remote", merge.Options{Workers: 1000, Memory: 3 << 29, Repeatable: true}},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				s := &Simulation{TableRows: 1e10, SourceRows: 1e9, Fragments: 100_000, SourceSplits: 10_000, Options: c.options}
				b.StopTimer()
				location := s.create(b)
				b.StartTimer()
				manifest := s.merge(b, location)
				model := s.Model()
				for unit, n := range map[string]int{
					"tasks": s.Tasks, "exchange-reads": s.Reads, "exchange-GB": s.Bytes / 1e9, "files-opened": s.filesOpened, "files-written": s.filesWritten,
					"model-tasks": model.Tasks, "model-reads": model.Reads, "model-GB": model.Bytes / 1e9,
					"Z": s.Zones, "P": s.Partitions, "G": s.Groups, "live-MB": int(s.peakBytes / 1e6), "manifest-MB": manifest / 1e6, "excerpt-B": s.excerptBytes,
				} {
					b.ReportMetric(float64(n), unit)
				}
			}
		})
	}
}

// Model is the formulas of docs/scaling.md, for the divisions that the simulation has had.
func (s *Simulation) Model() Counted {
	z, p, g, blocks := s.Zones, s.Partitions, s.Groups, s.Blocks
	m := int(s.Options.Memory / 4)
	request := min(m/8, 16<<20)
	matches := s.SourceRows / 2
	partitioners := p - 1
	fragments := (s.SourceRows + table.DefaultFragmentRows - 1) / table.DefaultFragmentRows
	storedRowBytes := simulatedRowBytes
	if s.Options.Repeatable {
		storedRowBytes = 8
	}
	model := Counted{
		Tasks: s.SourceSplits + partitioners + p + 4*z + g + fragments,
		Reads: 2*blocks + 2*fragments + 2*z + g,
		Bytes: s.SourceRows*(storedRowBytes+8+2) + matches*pairBytes,
	}
	shuffle := func(writers, readers, bytes int) {
		tiles := max(bytes/m, min(s.Options.Workers, 64))
		regrouped := max(int(2*math.Sqrt(float64(tiles*writers*readers))), 2*bytes/request)
		model.Bytes += bytes
		if writers*readers <= cmp.Or(s.Options.RegroupAbove, 16384) || 2*regrouped > writers*readers {
			model.Reads += writers * readers
			return
		}
		model.Tasks += tiles
		model.Reads += regrouped
		model.Bytes += bytes
	}
	shuffle(partitioners+z, p, s.SourceRows*16+s.TableRows*12)
	shuffle(p, z, matches*pairBytes)
	shuffle(z, g, matches*pairBytes)
	return model
}
