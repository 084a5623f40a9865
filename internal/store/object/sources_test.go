package object_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/fileformat/output"
	"github.com/lakegraft/graft/internal/store"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/source"
)

// fileOfNotes has a row for each number, with a note of so many random letters.
// An Arrow file has a batch for each row.
func fileOfNotes(t *testing.T, format string, numbers []int, noteBytes int) []byte {
	schema := SchemaOf("id:int64,note:string")
	var file bytes.Buffer
	w := Must(output.New(format, &file, schema))(t)
	if format == "arrow" { // a file, where output writes a stream
		w = Must(ipc.NewFileWriter(&file, ipc.WithSchema(schema)))(t)
	}
	noise, note := rand.NewChaCha8([32]byte{}), make([]byte, noteBytes)
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for _, number := range numbers {
		_, _ = noise.Read(note)
		for i := range note {
			note[i] = 'a' + note[i]&15
		}
		b.Field(0).(*array.Int64Builder).Append(idOf(number))
		b.Field(1).(*array.StringBuilder).BinaryBuilder.Append(note)
		Must(0, w.Write(b.NewRecordBatch()))(t)
	}
	Must(0, w.Close())(t)
	return file.Bytes()
}

func TestManySourcesAreFetchedTogether(t *testing.T) {
	const rows, files = 2000, 200
	table := newDistantTable(t, "lance", rows)
	for _, c := range []struct {
		name, format, key string
		byName            bool
	}{
		{"CSV", "csv", "feed/%d.csv", false},
		{"JSON Lines", "jsonl", "feed/%d.jsonl", false},
		{"Parquet", "parquet", "feed/%d.parquet", false},
		{"Arrow", "arrow", "feed/%d.arrow", false},
		{"a folder for each", "csv", "feed/ts=%d/part.csv", false},
		{"each by its name", "csv", "feed/%d.csv", true},
	} {
		fake := table.Clone()
		var paths []string
		for i, number := range spread(0, rows, files) {
			key := fmt.Sprintf(c.key, i)
			fake.Objects[key] = fileOfNotes(t, c.format, []int{number}, 10)
			paths = append(paths, "s3://bucket/"+key)
		}
		if !c.byName {
			paths = []string{"s3://bucket/feed"}
		}
		inARow(t, fake, c.name, 15, merging(source.FromFiles(paths...), On("id", UpdateAll), files, 0))
	}
}

// A worker of a cluster has one reader, and a part of the files.
func TestAWorkerFetchesItsSourcesTogether(t *testing.T) {
	const count, from, to = 60, 10, 50
	table := newDistantTable(t, "lance", 10)
	for _, format := range []string{"csv", "parquet"} {
		fake := table.Clone()
		for i := range count {
			fake.Objects[fmt.Sprintf("feed/%02d.%s", i, format)] = fileOfNotes(t, format, []int{i}, 10)
		}
		var schema *arrow.Schema
		splits := map[int]files.SplitDescriptor{}
		farAway(t, fake, func(f Fixture) {
			whole := Must(files.Open(f.T.Context(), []string{"s3://bucket/feed"}, files.Options{}, nil))(f.T)
			defer whole.Close()
			schema = whole.Schema()
			for split := from; split < to; split++ {
				splits[split] = files.DescribeSplit(whole, split)
			}
		})
		inARow(t, fake, format, 8, func(f Fixture) {
			part := Must(files.OpenSplits(f.T.Context(), schema, nil, splits, files.Options{}))(f.T)
			defer part.Close()
			for split := from; split < to; split++ {
				var ids []int64
				for batch, err := range part.Read(f.T.Context(), split, []int{0, 1}, feed.ReadLimit{}) {
					ids = append(ids, Must(batch, err)(f.T).Column(0).(*array.Int64).Int64Values()...)
				}
				if len(ids) != 1 || ids[0] != idOf(split) {
					f.T.Errorf("split %d has the ids %v", split, ids)
				}
			}
		})
	}
}

// A source that is larger than the buffers is fetched in steps of about their size.
func TestLargeSourcesAreFetchedAhead(t *testing.T) {
	const rows, noteBytes, memory = 1200, 40 << 10, 256 << 20
	table := newDistantTable(t, "lance", rows)
	cases := []struct {
		format string
		files  int
	}{{"jsonl", 40}, {"csv", 1}, {"arrow", 1}, {"parquet", 40}}
	if testing.Short() {
		cases = cases[:1]
	}
	for _, c := range cases {
		fake := table.Clone()
		for i := range c.files {
			fake.Objects[fmt.Sprintf("feed/%d.%s", i, c.format)] = fileOfNotes(t, c.format, spread(i*rows/c.files, rows/c.files, rows/c.files), noteBytes)
		}
		// The condition reads the notes, and leaves nothing to write.
		spec := On("id", "MATCHED AND s.note = 'none' THEN DELETE")
		spec.Options.Workers = 1
		spec.Options.Memory = memory
		d := farAway(t, fake, func(f Fixture) {
			if result := f.Merge(source.FromFiles("s3://bucket/feed/"), spec); result.Matched != rows {
				t.Errorf("%+v: %d rows matched", c, result.Matched)
			}
		})
		sourceRounds := 0
		for _, requests := range d.rounds {
			if strings.Contains(fmt.Sprint(requests), "."+c.format) {
				sourceRounds++
			}
		}
		size, limits := fake.Size()-table.Size(), store.LimitsFor(memory, 1)
		t.Logf("%+v: %d rounds", c, sourceRounds)
		if sourceRounds > 6+size/int(limits.ReadBytes/4) || d.Sent() > size*3/2 || d.mostInFlight > limits.Requests {
			t.Errorf("%+v: of %d bytes it fetched %d, with %d requests at once:\n%s", c, size, d.Sent(), d.mostInFlight, d)
		}
	}
}
