package object_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/objecttest"
	"github.com/lakegraft/graft/internal/table/tablebase"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
)

const (
	distantTable = "s3://bucket/t"
	roundTrip    = 30 * time.Millisecond
)

// asTheCommand opens tables as the command does.
var asTheCommand = registry.Place{Settings: tablebase.ForOneOperation(nil)}

// distantStore holds each request for a round trip. Inside a synctest bubble the clock moves
// only when graft is idle, so the time that a job takes counts its requests in a row.
type distantStore struct {
	*objecttest.Fake
	start time.Time

	mu     sync.Mutex
	rounds [][]string // the requests that were made in each
	// inFlight and mostInFlight count requests.
	inFlight, mostInFlight int
}

func (d *distantStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d.mu.Lock()
	round := int(time.Since(d.start) / roundTrip)
	for len(d.rounds) <= round {
		d.rounds = append(d.rounds, nil)
	}
	call := d.Service.Describe(r)
	d.rounds[round] = append(d.rounds[round], fmt.Sprint(call.Op, " ", call.Key, " ", r.Header.Get("Range")))
	d.inFlight++
	d.mostInFlight = max(d.mostInFlight, d.inFlight)
	d.mu.Unlock()
	time.Sleep(roundTrip)
	d.mu.Lock()
	d.inFlight--
	d.mu.Unlock()
	d.Fake.ServeHTTP(w, r)
}

// String shows the first requests of each round.
func (d *distantStore) String() string {
	var text strings.Builder
	for i, requests := range d.rounds {
		fmt.Fprintf(&text, "%2d: %3d such as %.200q\n", i+1, len(requests), requests[:min(len(requests), 2)])
	}
	return text.String()
}

// serve makes a fake the store of a test, with no delay.
func serve(t *testing.T, fake *objecttest.Fake) {
	fake.SetEnvironment(t)
	objecttest.ServeInProcess(t, fake)
}

// inBubble is synctest.Test for a test that uses tables.
func inBubble(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		test(t)
		time.Sleep(time.Minute) // for a request that nobody waits for
	})
	// What the test has left in a sync.Pool may have channels, which cannot leave their
	// bubble. A pool is empty after two collections.
	runtime.GC()
	runtime.GC()
}

// farAway opens the table on a copy of a fake, as a new process would, and runs a job on it.
func farAway(t *testing.T, fake *objecttest.Fake, job func(Fixture)) (d *distantStore) {
	inBubble(t, func(t *testing.T) {
		d = &distantStore{Fake: fake.Clone(), start: time.Now()}
		d.SetEnvironment(t)
		objecttest.ServeInProcess(t, d)
		job(Fixture{Table: Must(asTheCommand.Open(t.Context(), fake.Service.Origin+"/t"))(t), T: t})
	})
	return d
}

// inARow fails if a job takes more requests in a row than it may.
func inARow(t *testing.T, fake *objecttest.Fake, name string, most int, job func(Fixture)) {
	t.Run(name, func(t *testing.T) {
		d := farAway(t, fake, job)
		if len(d.rounds) > most {
			t.Errorf("%d requests in a row, where %d are allowed:\n%s", len(d.rounds), most, d)
		}
		t.Logf("%d in a row", len(d.rounds))
	})
}

func idOf(number int) int64 { return int64(uint64(number) * 0x9E3779B97F4A7C15) }

// narrowRows has rows like those of the benchmark, whose ids are in no order.
func narrowRows(t testing.TB, numbers []int, columns ...string) graft.Source {
	schema := SchemaOf("id:int64,ts:int64,score:double,category:string,note:string")
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	b.Reserve(len(numbers))
	random, note := rand.New(rand.NewPCG(uint64(len(numbers)), 0)), make([]byte, 32)
	for _, number := range numbers {
		b.Field(0).(*array.Int64Builder).Append(idOf(number))
		b.Field(1).(*array.Int64Builder).Append(random.Int64N(1e12))
		b.Field(2).(*array.Float64Builder).Append(random.Float64())
		b.Field(3).(*array.StringBuilder).Append("abcdefghij"[number%10:])
		for i, bits := 0, random.Uint64(); i < len(note); i++ {
			note[i] = "0123456789abcdef"[bits>>(i*2)&15]
		}
		b.Field(4).(*array.StringBuilder).BinaryBuilder.Append(note)
	}
	all := b.NewRecordBatch()
	var fields []arrow.Field
	var arrays []arrow.Array
	for i, field := range schema.Fields() {
		if columns == nil || slices.Contains(columns, field.Name) {
			fields = append(fields, field)
			arrays = append(arrays, all.Column(i))
		}
	}
	schema = arrow.NewSchema(fields, nil)
	return SourceOf(t, schema, array.NewRecordBatch(schema, arrays, all.NumRows()))
}

// spread returns n numbers at even steps from first, below first+span.
func spread(first, span, n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, first+i*(span/n))
	}
	return numbers
}

// newDistantTable returns a fake that has a table of ten fragments.
func newDistantTable(t *testing.T, format string, rows int) *objecttest.Fake {
	return newDistantTableOf(t, format, narrowRows(t, spread(0, rows, rows)), registry.CreateOptions{MaxRowsPerFile: rows / 10})
}

func newDistantTableOf(t *testing.T, format string, rows graft.Source, options registry.CreateOptions) *objecttest.Fake {
	fake := objecttest.S3.Unserved()
	fake.PageSize = 1000
	serve(t, fake)
	Must(asTheCommand.Create(t.Context(), format, distantTable, rows, options))(t)
	// Codecs that are made on first use have channels too.
	scanning(lance.ScanOptions{Limit: 1}, 1)(openDistant(t))
	return fake
}

func openDistant(t *testing.T) Fixture {
	return Fixture{Table: Must(asTheCommand.Open(t.Context(), distantTable))(t), T: t}
}

// merging returns a job that merges, at a fixed number of workers and amount of memory.
func merging(rows graft.Source, spec graft.Spec, updated, inserted int) func(Fixture) {
	spec.Options.Workers = 2
	spec.Options.Memory = 2 << 30
	return func(f Fixture) {
		result := f.Merge(rows, spec)
		if result.Updated != int64(updated) || result.Inserted != int64(inserted) {
			f.T.Errorf("%d updated and %d inserted, not %d and %d", result.Updated, result.Inserted, updated, inserted)
		}
	}
}

// scanning returns a job that scans.
func scanning(options lance.ScanOptions, want int) func(Fixture) {
	return func(f Fixture) {
		reader := Must(f.Scan(f.T.Context(), options))(f.T)
		defer reader.Release()
		rows := 0
		for reader.Next() {
			rows += int(reader.RecordBatch().NumRows())
		}
		if Must(rows, reader.Err())(f.T) != want {
			f.T.Errorf("%d rows, not %d", rows, want)
		}
	}
}

// The sizes are those of the benchmark's distant workloads.
func TestRequestsInARow(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // which upkeep takes for its workers
	rows := 2_000_000
	if testing.Short() {
		rows /= 10
	}
	fake := newDistantTable(t, "lance", rows)
	bulk := slices.Concat(spread(0, rows, rows/20), spread(rows, rows/20, rows/20))
	inARow(t, fake, "bulk", 8, merging(narrowRows(t, bulk), On("id"), rows/20, rows/20))

	serve(t, fake)
	openDistant(t).Index("id")
	sparse := slices.Concat(spread(0, rows, 180), spread(rows, 20, 20))
	inARow(t, fake, "sparse", 8, merging(narrowRows(t, sparse), On("id"), 180, 20))

	labels := func() graft.Source { return narrowRows(t, spread(0, rows, 1000), "id", "score") }
	inARow(t, fake, "labels", 8, merging(labels(), With(On("id", UpdateAll), func(s *graft.Spec) { s.Options.WriteMode = "columns" }), 1000, 0))
	inARow(t, fake, "one column in rows mode", 10, merging(labels(), With(On("id", UpdateAll), func(s *graft.Spec) { s.Options.WriteMode = "rows" }), 1000, 0))

	var ids []string
	for _, number := range spread(0, rows, 100) {
		ids = append(ids, fmt.Sprint(idOf(number)))
	}
	inARow(t, fake, "scan of 100 ids", 8, scanning(lance.ScanOptions{Where: "id IN (" + strings.Join(ids, ",") + ")"}, 100))

	serve(t, fake)
	f := openDistant(t)
	for i := range 100 {
		// The next merge updates the last of these rows again, so the small fragments have deletion files too.
		f.Merge(narrowRows(t, append(spread(i, rows, 20), i+1)), With(On("id"), func(s *graft.Spec) { s.Options.UseIndex = "always" }))
	}
	inARow(t, fake, "compact", 25, func(f Fixture) {
		if result := Must(f.Compact(f.T.Context(), lance.CompactOptions{}))(f.T); result.FragmentsRemoved < 100 {
			f.T.Errorf("it did too little: %+v", result)
		}
	})
	inARow(t, fake, "scan", 25, scanning(lance.ScanOptions{}, rows))
	inARow(t, fake, "index optimize", 25, func(f Fixture) {
		if result := Must(f.OptimizeIndexes(f.T.Context(), lance.OptimizeOptions{}))(f.T); !result.Committed {
			f.T.Error("it committed nothing")
		}
	})
	inARow(t, fake, "history", 25, func(f Fixture) {
		if history := Must(f.History(f.T.Context()))(f.T); len(history) != 102 {
			f.T.Errorf("%d versions", len(history))
		}
	})
	inARow(t, fake, "one row", 25, merging(narrowRows(t, []int{7}), On("id"), 1, 0))
}

// The data files are too large to be read whole when they are opened.
func TestEveryStoreTakesAsManyRequestsInARow(t *testing.T) {
	const rows = 60_000
	for _, format := range registry.Names() {
		table := newDistantTableOf(t, format, narrowRows(t, spread(0, rows, rows)), registry.CreateOptions{MaxRowsPerFile: rows / 2})
		var first *distantStore
		for _, service := range objecttest.Services {
			fake := table.Clone()
			fake.Service = service
			d := farAway(t, fake, merging(narrowRows(t, spread(0, 2*rows, 100)), On("id"), 50, 50))
			first = cmp.Or(first, d)
			if len(d.rounds) > len(first.rounds) {
				t.Errorf("%s on %s:\n%s\nand on %s:\n%s", format, service.Name, d, first.Service.Name, first)
			}
		}
	}
}

// Paimon takes three round trips more than Lance: its manifests lie two files behind the
// snapshot, and its hint can be written only after the commit.
func TestRequestsInARowOnPaimon(t *testing.T) {
	const rows = 200_000
	fake := newDistantTable(t, "paimon", rows)
	upsert := slices.Concat(spread(0, rows, 5000), spread(rows, 5000, 5000))
	inARow(t, fake, "upsert", 10, merging(narrowRows(t, upsert), On("id"), 5000, 5000))
	inARow(t, fake, "labels", 10, merging(narrowRows(t, spread(0, rows, 1000), "id", "score"), On("id", UpdateAll), 1000, 0))

	serve(t, fake)
	f := openDistant(t)
	for i := range 100 {
		f.Merge(narrowRows(t, spread(rows+20*i, 20, 20)), On("id"))
	}
	inARow(t, fake, "scan", 25, scanning(lance.ScanOptions{}, rows+2000))
	inARow(t, fake, "history", 25, func(f Fixture) {
		if history := Must(f.History(f.T.Context()))(f.T); len(history) != 101 {
			f.T.Errorf("%d versions", len(history))
		}
	})
	inARow(t, fake, "one row", 25, merging(narrowRows(t, []int{7}), On("id"), 1, 0))
}

// A primary-key table reads the keys of overlapping files before anything else, and its
// sequence numbers before it writes. Each of those is one step, however many files there are.
func TestRequestsInARowOnPrimaryKeys(t *testing.T) {
	const rows = 100_000
	options := registry.CreateOptions{PrimaryKey: []string{"id"}, Options: map[string]string{"bucket": "4"}}
	fake := newDistantTableOf(t, "paimon", narrowRows(t, spread(0, rows, rows)), options)
	f := openDistant(t)
	for i := range 6 {
		f.Merge(narrowRows(t, spread(i, rows, 10_000)), On("id"))
	}
	upsert := slices.Concat(spread(0, rows, 5000), spread(rows, 5000, 5000))
	inARow(t, fake, "upsert", 17, merging(narrowRows(t, upsert), On("id"), 5000, 5000))
	inARow(t, fake, "scan", 10, scanning(lance.ScanOptions{}, rows))
	inARow(t, fake, "compact", 20, func(f Fixture) { Must(f.Compact(f.T.Context(), lance.CompactOptions{}))(f.T) })
}

// Fragments that are several times as large as the buffers must still be fetched only once,
// and in large steps.
func TestPrefetchingKeepsToItsLimits(t *testing.T) {
	const memory = 64 << 20
	rows := 1_000_000
	if testing.Short() {
		rows /= 5
	}
	for _, format := range registry.Names() {
		fake := newDistantTableOf(t, format, narrowRows(t, spread(0, rows, rows)), registry.CreateOptions{MaxRowsPerFile: rows / 2})
		size := fake.Size()
		// The condition reads every column, and leaves nothing to write.
		spec := On("id", "MATCHED AND (t.note = t.category OR t.ts + t.score < 0) THEN DELETE")
		spec.Options.Workers = 1
		spec.Options.Memory = memory
		d := farAway(t, fake, func(f Fixture) {
			if result := f.Merge(narrowRows(t, spread(0, rows, 10_000), "id"), spec); result.Matched != 10_000 {
				t.Errorf("%s: %d rows matched", format, result.Matched)
			}
		})
		limits := store.LimitsFor(memory, 1)
		steps := size / int(limits.ReadBytes/4)
		most := size * 5 / 4
		if format == "paimon" { // a task that starts within a row group walks through its earlier pages
			most = size * 2
		}
		if d.Sent() > most || d.mostInFlight > limits.Requests || len(d.rounds) > 8+2*steps {
			t.Errorf("%s: of %d bytes it fetched %d, with %d requests at once:\n%s", format, size, d.Sent(), d.mostInFlight, d)
		}
	}
}

// wideRows has vectors, long strings and lists, whose pages are too large to fetch for one row.
func wideRows(t testing.TB, rows int) graft.Source {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "n", Type: arrow.PrimitiveTypes.Int64},
		{Name: "vector", Type: arrow.FixedSizeListOf(128, arrow.PrimitiveTypes.Float32)},
		{Name: "bytes", Type: arrow.BinaryTypes.Binary}, {Name: "list", Type: arrow.ListOf(arrow.PrimitiveTypes.Int64)},
	}, nil)
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	noise, bytes := rand.NewChaCha8([32]byte{}), make([]byte, 512)
	for row := range int64(rows) {
		_, _ = noise.Read(bytes)
		b.Field(0).(*array.Int64Builder).Append(row)
		b.Field(1).(*array.Int64Builder).Append(0)
		vector, list := b.Field(2).(*array.FixedSizeListBuilder), b.Field(4).(*array.ListBuilder)
		vector.Append(true)
		vector.ValueBuilder().(*array.Float32Builder).AppendValues(make([]float32, 128), nil)
		b.Field(3).(*array.BinaryBuilder).Append(bytes)
		list.Append(true)
		list.ValueBuilder().(*array.Int64Builder).AppendValues(arrow.GetData[int64](bytes), nil)
	}
	return SourceOf(t, schema, b.NewRecordBatch())
}

func TestFewRowsOfWideColumnsAreFetchedTogether(t *testing.T) {
	for _, version := range []string{"2.0", "2.1", "2.2"} {
		fake := newDistantTableOf(t, "lance", wideRows(t, 32_000), registry.CreateOptions{MaxRowsPerFile: 8000, StorageVersion: version})
		moved := lance.ScanOptions{Where: "id % 8000 = 4000", Columns: []string{"id", "vector", "bytes", "list"}}
		want := openDistant(t).Rows(moved)
		spec := With(On("id", UpdateAll), func(s *graft.Spec) { s.Options.WriteMode = "rows" })
		d := farAway(t, fake, merging(RowsOf(t, "id:int64,n:int64", `[4000,1]`, `[12000,1]`, `[20000,1]`, `[28000,1]`), spec, 4, 0))
		if d.Sent() > fake.Size()/8 || len(d.rounds) > 10 {
			t.Errorf("%s: of %d bytes it fetched %d:\n%s", version, fake.Size(), d.Sent(), d)
		}
		serve(t, d.Fake)
		if got := openDistant(t).Rows(moved); len(got) != 4 || !slices.Equal(got, want) {
			t.Errorf("%s: the moved rows have other values", version)
		}
	}
}

// The buffers hold three batches here. A column that lost its share of them would be read a
// quarter of a megabyte at a time, in 78 round trips.
func TestWideColumnsShareSmallBuffers(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	fake := newDistantTableOf(t, "lance", wideRows(t, 32_000), registry.CreateOptions{})
	openDistant(t).Merge(RowsOf(t, "id:int64", `[0]`), On("id", "MATCHED THEN DELETE"))
	inARow(t, fake, "compact", 45, func(f Fixture) {
		options := lance.CompactOptions{Purge: true, Resources: lance.Resources{Memory: 128 << 20}}
		if result := Must(f.Compact(f.T.Context(), options))(f.T); result.FragmentsRemoved != 1 {
			f.T.Errorf("it rewrote %d fragments", result.FragmentsRemoved)
		}
	})
}
