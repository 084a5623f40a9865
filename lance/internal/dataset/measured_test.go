package dataset_test

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/cluster/mergejob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/objecttest"
	"github.com/lakegraft/graft/internal/table"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/source"
)

var measuredSchema = SchemaOf("id:int64,body:string")

func measuredRows(n int, id func(row int) int, body string) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, measuredSchema)
	for row := range n {
		b.Field(0).(*array.Int64Builder).Append(int64(id(row)))
		b.Field(1).(*array.StringBuilder).Append(body)
	}
	return b.NewRecordBatch()
}

func saveBatch(t testing.TB, path string, batch arrow.RecordBatch) {
	var data bytes.Buffer
	w := ipc.NewWriter(&data, ipc.WithSchema(measuredSchema))
	Must(0, w.Write(batch))(t)
	Must(0, w.Close())(t)
	Must(0, os.WriteFile(path, data.Bytes(), 0o666))(t)
}

// saveSource writes a file for each split. Every other row matches, and those of each file are spread over the table.
func saveSource(t testing.TB, s *dataset.Simulation) (folder string) {
	folder = t.TempDir()
	for split := range s.SourceSplits {
		batch := measuredRows(s.SourceRows/s.SourceSplits, func(row int) int {
			if row%2 == 1 {
				return -(row*s.SourceSplits + split)
			}
			return (row/2*s.SourceSplits + split) * (2 * s.TableRows / s.SourceRows)
		}, strings.Repeat("x", 88))
		saveBatch(t, filepath.Join(folder, fmt.Sprintf("%04d.arrows", split)), batch)
	}
	return folder
}

var exchangeObject = regexp.MustCompile(`/_graft/\w+/([0-9a-f]{2})/[0-9a-f]{14}$`)

// measure runs a simulation's merge on a cluster, and counts the requests that a fake of S3 gets. It then
// simulates it, with the memory that the store's buffers leave.
func measure(t testing.TB, s *dataset.Simulation) (measured dataset.Counted) {
	fake := objecttest.S3.Start(t)
	fake.PageSize = 1000
	fake.SetEnvironment(t)
	rows := SourceOf(t, measuredSchema, measuredRows(s.TableRows, func(row int) int { return row }, ""))
	created, _, err := lance.Create(t.Context(), "s3://bucket/t.lance", rows, lance.CreateOptions{NoStableRowIDs: true, MaxRowsPerFile: s.TableRows / s.Fragments})
	Must(0, err)(t)

	s.Options.WriteMode = merge.RowMode
	options := s.Options
	options.Progress = func(_ string, done, total int) {
		if done == 0 {
			measured.Tasks += total
		}
	}
	recipe := feed.RecipeOf(source.FromFiles(saveSource(t, s)))
	calls := fake.Record()
	report := Must(mergejob.Merge(t.Context(), clustertest.New(clustertest.Steady), table.Of(created), recipe, feed.Projection{}, dataset.Upsert(), options))(t)
	if half := int64(s.SourceRows / 2); report.Updated != half || report.Inserted != half {
		t.Fatalf("the merge did %+v", report.Counts)
	}
	prefixes := map[string]bool{}
	for _, call := range calls() {
		if parts := exchangeObject.FindStringSubmatch(call.Key); parts != nil && call.Op == "Get" {
			measured.Reads++
			prefixes[parts[1]] = true
		}
	}
	if len(prefixes) < 20 {
		t.Errorf("the exchange has only %d prefixes", len(prefixes))
	}
	for _, key := range fake.Keys() {
		if strings.Contains(key, "/_graft/") {
			t.Fatalf("%s is left", key)
		}
	}
	measured.Bytes = int(report.Traffic.ExchangeWritten)

	s.Options.Memory -= store.LimitsFor(s.Options.Memory, s.Options.Workers).Bytes()
	s.Options.Repeatable = true
	s.Simulate(t)
	return measured
}

func TestSimulationAndModelAgreeWithAMeasuredRun(t *testing.T) {
	var reads [2]int
	for i, regroupAbove := range []int{0, 1} {
		s := &dataset.Simulation{TableRows: 240_000, Fragments: 24, SourceRows: 96_000, SourceSplits: 24}
		s.Options = merge.Options{Workers: 24, Memory: 4 << 20, RegroupAbove: regroupAbove}
		measured := measure(t, s)
		t.Logf("measured %+v, simulated %+v, model %+v", measured, s.Counted, s.Model())
		expectNear(t, "the simulation", s.Counted, measured, 0.05)
		expectNear(t, "the model", s.Model(), measured, 0.2)
		reads[i] = measured.Reads
	}
	if reads[1] > reads[0]*3/4 {
		t.Errorf("regrouping takes the reads from %d to %d", reads[0], reads[1])
	}
}

func expectNear(t *testing.T, name string, got, measured dataset.Counted, tolerance float64) {
	t.Helper()
	isOff := func(a, b int) bool { return math.Abs(float64(a-b)) > tolerance*float64(b) }
	if isOff(got.Tasks, measured.Tasks) || isOff(got.Reads, measured.Reads) || isOff(got.Bytes, measured.Bytes) {
		t.Errorf("%s has %+v, and the run %+v", name, got, measured)
	}
}

// BenchmarkMeasuredExchange gives the measured run of docs/scaling.md. It is large enough to be regrouped.
func BenchmarkMeasuredExchange(b *testing.B) {
	for b.Loop() {
		s := &dataset.Simulation{TableRows: 20_000_000, Fragments: 400, SourceRows: 4_000_000, SourceSplits: 200}
		s.Options = merge.Options{Workers: 16, Memory: 20 << 20}
		measured := measure(b, s)
		b.Logf("Z = %d, P = %d, G = %d, B = %d", s.Zones, s.Partitions, s.Groups, s.Blocks)
		b.Logf("model     %+v", s.Model())
		b.Logf("simulated %+v", s.Counted)
		b.Logf("measured  %+v", measured)
	}
}

// To fetch the table's columns ahead, a task must know its pairs. Routed pairs come with their source rows.
func TestRoutedRowsAreReadOnce(t *testing.T) {
	const rows, rowBytes = 2000, 1000
	objecttest.S3.Start(t).SetEnvironment(t)
	old := SourceOf(t, measuredSchema, measuredRows(rows, func(row int) int { return row }, ""))
	created, _, err := lance.Create(t.Context(), "s3://bucket/t.lance", old, lance.CreateOptions{MaxRowsPerFile: rows / 4})
	Must(0, err)(t)
	folder := t.TempDir()
	saveBatch(t, filepath.Join(folder, "s.arrows"), measuredRows(rows, func(row int) int { return row }, strings.Repeat("x", rowBytes)))
	spec := On("id", "MATCHED AND s.body <> t.body THEN UPDATE SET body = s.body")
	spec.Options = graft.Options{Cluster: clustertest.New(clustertest.Steady), WriteMode: graft.WriteRows}
	result := Must(graft.Merge(t.Context(), created, source.FromFiles(folder), spec))(t)
	// To decide and then to write, the rows are read from their blocks and then as they are routed.
	if passes := float64(result.ExchangeBytesRead) / (rows * rowBytes); result.Updated != rows || passes > 4.5 {
		t.Fatalf("%d rows were updated, and read %.1f times", result.Updated, passes)
	}
}
