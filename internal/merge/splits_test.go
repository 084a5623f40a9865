package merge_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/fileformat/textfile"
	"github.com/lakegraft/graft/internal/store"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
)

// inTinySplits is a file that is cut every few rows, and whose first row alone is sampled.
func inTinySplits(t *testing.T, name, text string) Source {
	paths := []string{save(t, t.TempDir(), name, text)}
	here := files.Options{Text: textfile.Options{SplitBytes: 100, SampleBytes: 1}}
	apart := here
	apart.Text.Apart = true
	open := func(ctx context.Context, hint feed.Hint) (feed.Feed, error) {
		return files.Open(ctx, paths, here, hint)
	}
	return feed.NewHandle(func(store.Wrapper) feed.Opener { return open }, &feed.Recipe{Paths: paths, Settings: apart})
}

// eachRunner passes a spec with several numbers of workers, here and on a cluster.
func eachRunner(spec Spec, run func(Spec)) {
	for _, workers := range []int{1, 8} {
		spec.Options.Workers = workers
		run(spec)
	}
	spec.Options.Workers = 3
	run(onCluster(spec, clustertest.Steady))
}

func TestFirstBadLineIsNamedWhateverTheWorkers(t *testing.T) {
	t.Parallel()
	text := "k,v\n"
	for k := range 300 {
		key := fmt.Sprint(k)
		if k >= 150 {
			key = "bad"
		}
		text += key + ",\"two\nlines\"\n"
	}
	f := Create(t, RowsOf(t, KV, `[0,"old"]`), lance.CreateOptions{})
	eachRunner(On("k"), func(spec Spec) {
		refuses(f, inTinySplits(t, "a.csv", text), spec, `a.csv line 302, column "k"`)
		refuses(f, inTinySplits(t, "a.csv", strings.ReplaceAll(text, "bad", "140")), spec, "a.csv line 282 and", "a.csv line 302")
	})
	_, err := Append(t.Context(), f, inTinySplits(t, "a.csv", text), AppendOptions{})
	if !errors.Is(err, ErrInput) || !strings.Contains(err.Error(), "a.csv line 302") {
		t.Errorf("got %v", err)
	}
}

func TestWrongGuessIsReadAgain(t *testing.T) {
	t.Parallel()
	const columns = "k:int64,v:string,w:int64"
	rowsInQuotes := strings.Repeat("9,z,9\n", 4000) // so many that they pass for rows
	for _, c := range []struct {
		name, text, list, want string
	}{
		{"late-key.jsonl", strings.Repeat(`{"k":1,"v":"a"}`+"\n", 40) + `{"k":1,"v":"b","w":2}`, "", `[1,"b",2]`},
		{"late-gap.jsonl", strings.Repeat(`{"k":1,"v":"a"}`+"\n", 40) + `{"k":1}`, "", `[1,"a",7]`},
		{"selected.jsonl", strings.Repeat(`{"k":1}`+"\n", 40) + `{"k":1,"x":3}`, "k, x AS w", `[1,"old",3]`},
		{"quotes.csv", "k,v,w\n1,\"" + rowsInQuotes + "\",1\n1,c,4\n", "", `[1,"c",4]`},
	} {
		spec := On("k")
		spec.Duplicates, spec.Missing, spec.Select = DuplicatesLast, MissingKeep, c.list
		eachRunner(spec, func(spec Spec) {
			f := Create(t, RowsOf(t, columns, `[1,"old",7]`), lance.CreateOptions{})
			f.Merge(inTinySplits(t, c.name, c.text), spec)
			f.Expect("", c.want)
		})
	}
}

func TestLoadKeepsNothingOfAWrongGuess(t *testing.T) {
	text := strings.Repeat(`{"a":"x"}`+"\n", 99) + `{"a":"x","b":"y"}`
	EachFormat(t, func(t *testing.T, newTable Maker) {
		f := newTable(t, inTinySplits(t, "a.jsonl", text), 30)
		Must(Append(t.Context(), f, inTinySplits(t, "a.jsonl", text), AppendOptions{MaxRowsPerFile: 30}))(t)
		if all, late := f.Rows(lance.ScanOptions{}), f.Rows(lance.ScanOptions{Where: "b = 'y'"}); len(all) != 200 || len(late) != 2 {
			t.Errorf("got %d rows, %d of them with the late key", len(all), len(late))
		}
		dataFiles := 0
		for _, name := range f.Files() {
			if strings.HasSuffix(name, ".parquet") || strings.HasSuffix(name, ".lance") {
				dataFiles++
			}
		}
		if dataFiles != 8 {
			t.Errorf("the table has the files %v", f.Files())
		}
	})
}

func TestArrowRowsAreNamedWhateverTheSplits(t *testing.T) {
	t.Parallel()
	var file bytes.Buffer
	w := Must(ipc.NewFileWriter(&file, ipc.WithSchema(SchemaOf(KV))))(t)
	for k := range 500 { // enough to outweigh the footer several times
		batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, SchemaOf(KV), strings.NewReader(fmt.Sprintf(`[{"k":%d,"v":"%0999d"},{"k":%d}]`, 2*k, k, min(2*k+1, 998))))
		Must(0, errors.Join(err, w.Write(batch)))(t)
	}
	Must(0, w.Close())(t)
	f := Create(t, RowsOf(t, KV, `[0,"old"]`), lance.CreateOptions{})
	eachRunner(On("k"), func(spec Spec) {
		refuses(f, inTinySplits(t, "a.arrow", file.String()), spec, "a.arrow row 999 and", "a.arrow row 1000")
	})
}
