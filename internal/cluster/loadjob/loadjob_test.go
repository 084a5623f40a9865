package loadjob_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/cluster/loadjob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/fileformat/textfile"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/rest/lancetest"
	"github.com/lakegraft/graft/internal/rest/paimontest"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
)

// fileRows is the limit on a file. The rows of numbered are so wide that each worker gets some.
const fileRows = 10

func numbered(from, to int) (lines []string) {
	for k := from; k < to; k++ {
		lines = append(lines, fmt.Sprintf("%d,%d,%s", k, k%3, strings.Repeat("v", 40)))
	}
	return lines
}

// csv returns a file that has a split for about every four lines, and of which only a little is sampled.
func csv(t *testing.T, lines []string) graft.Source { return csvWith(t, lines, false) }

// csvWith, if exact, has the file read without a guess.
func csvWith(t *testing.T, lines []string, exact bool) graft.Source {
	paths := []string{filepath.Join(t.TempDir(), "rows.csv")}
	Must(0, os.WriteFile(paths[0], []byte("k,n,v\n"+strings.Join(lines, "\n")+"\n"), 0o600))(t)
	options := files.Options{Text: textfile.Options{SplitBytes: 200, SampleBytes: 100, Exact: exact}}
	open := func(ctx context.Context, hint feed.Hint) (feed.Feed, error) {
		return files.Open(ctx, paths, options, hint)
	}
	return feed.NewHandle(func(store.Wrapper) feed.Opener { return open }, &feed.Recipe{Paths: paths, Settings: options})
}

// counted is a cluster that counts its bundles.
type counted struct {
	table.Resources
	bundles atomic.Int32
}

func newCounted(worker clustertest.Worker) *counted {
	c := &counted{}
	c.Cluster = clustertest.New(func(ctx context.Context, spec string) (string, error) {
		c.bundles.Add(1)
		return worker(ctx, spec)
	})
	return c
}

func steady() table.Resources { return table.Resources{Cluster: clustertest.New(clustertest.Steady)} }

func create(t *testing.T, kind Kind, rows graft.Source, options registry.CreateOptions, on table.Resources) Fixture {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t")
	Must(loadjob.Create(t.Context(), registry.Place{}, kind.Format, path, rows, kind.With("k", options), on))(t)
	return Open(t, path)
}

// inOrder returns the schema and the rows. Only buckets have no order among each other.
func inOrder(f Fixture, kind Kind) []string {
	reader := Must(f.Scan(f.T.Context(), lance.ScanOptions{}))(f.T)
	defer reader.Release()
	rows := []string{reader.Schema().String()}
	for reader.Next() {
		for i := range int(reader.RecordBatch().NumRows()) {
			row := ""
			for _, a := range reader.RecordBatch().Columns() {
				row += a.ValueStr(i) + " "
			}
			rows = append(rows, row)
		}
	}
	if Must(kind, reader.Err())(f.T).Keyed || kind.Options["bucket"] != "" {
		slices.Sort(rows)
	}
	return rows
}

func expectSame(t *testing.T, kind Kind, there, here Fixture) {
	t.Helper()
	if got, want := inOrder(there, kind), inOrder(here, kind); !slices.Equal(got, want) || there.Version() != here.Version() {
		t.Errorf("version %d has %q, want %q at version %d", there.Version(), got, want, here.Version())
	}
	there.MustVerify()
}

func filesIn(folder string) (names []string) {
	_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path)
		}
		return nil
	})
	return names
}

func TestTheRowsAreTheLocalOnes(t *testing.T) {
	t.Parallel()
	for i, kind := range Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			workers := []clustertest.Worker{clustertest.Steady, clustertest.Shaky}
			options := registry.CreateOptions{MaxRowsPerFile: fileRows, Select: "k, n * 2 AS n, v", SourceWhere: "k % 7 <> 0"}
			rows, on := csv(t, numbered(0, 40)), newCounted(workers[i%2])
			here, there := kind.Create(t, rows, "k", options), create(t, kind, rows, options, on.Resources)
			expectSame(t, kind, there, here)

			here, there = here.Branch("b"), there.Branch("b")
			more, again := csv(t, numbered(40, 80)), newCounted(workers[1-i%2])
			appending := graft.AppendOptions{MaxRowsPerFile: fileRows, CommitID: "once"}
			want := Must(graft.Append(t.Context(), here.Table, more, appending))(t)
			appending.Cluster = again.Cluster
			got := Must(graft.Append(t.Context(), there.Table, more, appending))(t)
			replay := Must(graft.Append(t.Context(), there.Table, more, appending))(t)
			if got.Inserted != want.Inserted || got.Version != want.Version || !replay.Replayed {
				t.Errorf("got %+v and then %+v, want %+v", got, replay, want)
			}
			expectSame(t, kind, there, here)
			if on.bundles.Load() < 3 || again.bundles.Load() < 3 {
				t.Errorf("the workers got %d and %d bundles", on.bundles.Load(), again.bundles.Load())
			}
		})
	}
}

func TestASmallSourceMakesOneFile(t *testing.T) {
	t.Parallel()
	f := create(t, KindNamed("lance"), csv(t, numbered(0, 100)), registry.CreateOptions{}, steady())
	if info := Must(f.Info(t.Context()))(t); info.Fragments != 1 || info.Rows != 100 {
		t.Errorf("got %+v", info)
	}
}

func TestWrongGuesses(t *testing.T) {
	t.Parallel()
	lateText := numbered(0, 60)
	lateText[37] = "37,many,v"
	// A split that starts inside this value finds lines that look like records.
	quoted := numbered(0, 30)
	quoted[11] = `11,0,"` + strings.Join(numbered(100, 130), "\n") + `"`
	for _, lines := range [][]string{lateText, quoted} {
		for _, kind := range []Kind{KindNamed("lance"), KindNamed("paimon")} {
			rows, options := csv(t, lines), registry.CreateOptions{MaxRowsPerFile: fileRows, Select: "*, k + 1 AS next"}
			there := create(t, kind, rows, options, steady())
			expectSame(t, kind, there, kind.Create(t, rows, "k", options))
			if stray := Must(there.Cleanup(t.Context(), there.Everything()))(t).Files; len(stray) > 0 {
				t.Errorf("the first try has left %v", stray)
			}
		}
	}
}

func TestTheErrorIsTheFirstInTheSource(t *testing.T) {
	t.Parallel()
	bad := numbered(100, 160)
	bad[31] = "131,first,v"
	bad[58] = "158,second,v"
	repeated := append(numbered(100, 160), numbered(100, 101)...)
	for name, lines := range map[string][]string{"lance": bad, "paimon": bad, "keyed": repeated} {
		f := KindNamed(name).Create(t, csv(t, numbered(0, 3)), "k", registry.CreateOptions{})
		rows, before := csvWith(t, lines, true), f.Files()
		_, want := graft.Append(t.Context(), f.Table, rows, graft.AppendOptions{MaxRowsPerFile: fileRows})
		// The task with the first bad row is still running when a later one fails.
		var held atomic.Bool
		holding := make(chan struct{})
		on := clustertest.New(func(ctx context.Context, spec string) (string, error) {
			line, err := clustertest.Steady(ctx, spec)
			output, _ := base64.StdEncoding.DecodeString(line)
			if bytes.Contains(output, []byte(`"first"`)) && !held.Swap(true) {
				close(holding)
				<-ctx.Done()
				return "", ctx.Err()
			}
			if bytes.Contains(output, []byte(`"second"`)) {
				<-holding
			}
			return line, err
		})
		_, err := graft.Append(t.Context(), f.Table, rows, graft.AppendOptions{MaxRowsPerFile: fileRows, Cluster: on})
		if !errors.Is(err, graft.ErrInput) || err.Error() != want.Error() || !slices.Equal(f.Files(), before) {
			t.Errorf("%s: got %v and the files %v, want %v", name, err, f.Files(), want)
		}
	}
}

func TestAStoppedCreateLeavesNoFile(t *testing.T) {
	t.Parallel()
	for name, lastBundle := range map[string]int32{"lance": 3, "paimon": 3, "keyed": 5} {
		kind, path, rows := KindNamed(name), filepath.Join(t.TempDir(), "t"), csv(t, numbered(0, 40))
		options := kind.With("k", registry.CreateOptions{MaxRowsPerFile: fileRows})
		ctx, stop := context.WithCancel(t.Context())
		var ended atomic.Int32
		on := newCounted(func(ctx context.Context, spec string) (string, error) {
			output, err := clustertest.Steady(ctx, spec)
			if ended.Add(1) < lastBundle {
				return output, err
			}
			stop()
			<-ctx.Done()
			return "", ctx.Err()
		})
		_, err := loadjob.Create(ctx, registry.Place{}, kind.Format, path, rows, options, on.Resources)
		stop()
		if !errors.Is(err, context.Canceled) || len(filesIn(path)) > 0 {
			t.Errorf("%s: got %v and the files %v", name, err, filesIn(path))
		}
		Must(loadjob.Create(t.Context(), registry.Place{}, kind.Format, path, rows, options, steady()))(t)
		if _, err := loadjob.Create(t.Context(), registry.Place{}, kind.Format, path, rows, options, steady()); !errors.Is(err, graft.ErrInput) {
			t.Errorf("%s: a create over the table gave %v", name, err)
		}
	}
}

func TestACreateLosesARace(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"lance", "paimon", "keyed"} {
		kind, path := KindNamed(name), t.TempDir()
		Must(0, os.WriteFile(filepath.Join(path, "notes.txt"), nil, 0o600))(t)
		options := kind.With("k", registry.CreateOptions{MaxRowsPerFile: fileRows})
		rival := csv(t, numbered(100, 103))
		var rivalErr error
		var want []string
		race := sync.OnceFunc(func() {
			_, rivalErr = loadjob.Create(t.Context(), registry.Place{}, kind.Format, path, rival, options, steady())
			want = slices.DeleteFunc(filesIn(path), func(name string) bool { return strings.Contains(name, "_graft") })
		})
		on := newCounted(func(ctx context.Context, spec string) (string, error) {
			race()
			return clustertest.Steady(ctx, spec)
		})
		_, err := loadjob.Create(t.Context(), registry.Place{}, kind.Format, path, csv(t, numbered(0, 40)), options, on.Resources)
		if got := filesIn(path); rivalErr != nil || !errors.Is(err, graft.ErrInput) || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, the rival %v, and the files %v, want %v", name, err, rivalErr, got, want)
		}
		expectSame(t, kind, Open(t, path), kind.Create(t, rival, "k", options))
	}
}

func TestAnAppendLosesARace(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"lance", "keyed"} {
		f := KindNamed(name).Create(t, csv(t, numbered(0, 3)), "k", registry.CreateOptions{})
		rival := csv(t, numbered(3, 10))
		race := sync.OnceFunc(func() { f.Merge(rival, On("k")) })
		on := newCounted(func(ctx context.Context, spec string) (string, error) {
			race()
			return clustertest.Steady(ctx, spec)
		})
		result := Must(graft.Append(t.Context(), f.Table, csv(t, numbered(10, 50)), graft.AppendOptions{MaxRowsPerFile: fileRows, Cluster: on.Cluster}))(t)
		if rows := f.Rows(lance.ScanOptions{}); result.Version != 3 || len(rows) != 50 {
			t.Errorf("%s: got %+v and %d rows", name, result, len(rows))
		}
		f.MustVerify()
	}
}

func TestBlobsFromATable(t *testing.T) {
	t.Parallel()
	doc := arrow.Field{Name: "doc", Type: arrow.BinaryTypes.LargeBinary, Nullable: true, Metadata: arrow.MetadataFrom(map[string]string{blob.MetadataKey: "true"})}
	schema := arrow.NewSchema(append(SchemaOf("k:int64").Fields(), doc), nil)
	var rows []string
	for k := range 6 {
		rows = append(rows, fmt.Sprintf(`[%d,"%s"]`, k, strings.Repeat(string(rune('A'+k)), 4000)))
	}
	options := registry.CreateOptions{MaxRowsPerFile: 2}
	from := KindNamed("lance").Create(t, SourceOf(t, schema, BatchOf(t, schema, rows...)), "k", options)
	for _, kind := range []Kind{KindNamed("lance"), KindNamed("paimon")} {
		on := newCounted(clustertest.Steady)
		expectSame(t, kind, create(t, kind, from.Table, options, on.Resources), kind.Create(t, from.Table, "k", options))
		if on.bundles.Load() != 3 {
			t.Errorf("%s: the workers got %d bundles", kind.Name, on.bundles.Load())
		}
	}
}

func TestCreateInCatalogs(t *testing.T) {
	const token = "sesame"
	lanceServer := httptest.NewServer(&lancetest.Server{Root: t.TempDir(), Token: token, Managed: true})
	defer lanceServer.Close()
	paimonServer := httptest.NewServer(paimontest.New(paimontest.Config{Token: token}))
	defer paimonServer.Close()
	rows, on := csv(t, numbered(0, 40)), steady().Cluster
	inLance := func(root string) (registry.Table, int64, error) {
		catalog := lance.OpenCatalogWith(root, lance.OpenOptions{Catalog: map[string]string{"token": token}})
		return catalog.Create(t.Context(), "t", rows, lance.CreateOptions{MaxRowsPerFile: fileRows, Cluster: on})
	}
	inPaimon := func(root string) (registry.Table, int64, error) {
		catalog := paimon.OpenCatalogWith(root, paimon.OpenOptions{Catalog: map[string]string{"token": token, "warehouse": t.TempDir()}})
		return catalog.Create(t.Context(), "db.t", rows, paimon.CreateOptions{MaxRowsPerFile: fileRows, PrimaryKey: []string{"k"}, Cluster: on})
	}
	t.Setenv("GRAFT_CATALOG_TOKEN", token)
	for root, create := range map[string]func(string) (registry.Table, int64, error){
		t.TempDir(): inLance, lanceServer.URL: inLance, t.TempDir(): inPaimon, paimonServer.URL: inPaimon,
	} {
		if strings.HasPrefix(root, "http") { // the client's token does not travel
			t.Setenv("GRAFT_CATALOG_URL", "")
			if _, _, err := create(root); err == nil || !strings.Contains(err.Error(), "GRAFT_CATALOG_URL") {
				t.Errorf("without a token on the nodes, got %v", err)
			}
			t.Setenv("GRAFT_CATALOG_URL", root)
		}
		created, count, err := create(root)
		f := Fixture{Table: Must(created, err)(t), T: t}
		Must(graft.Append(t.Context(), created, csv(t, numbered(40, 80)), graft.AppendOptions{MaxRowsPerFile: fileRows, Cluster: on}))(t)
		if got := len(f.Rows(lance.ScanOptions{})); count != 40 || got != 80 || f.Version() != 2 {
			t.Errorf("%s: created %d rows, and has %d at version %d", root, count, got, f.Version())
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	path, rows := filepath.Join(t.TempDir(), "t"), csv(t, numbered(0, 3))
	on := steady().Cluster
	for says, options := range map[string]lance.CreateOptions{
		"tasks of a cluster":  {Workers: 2},
		"without credentials": {Cluster: on, IngestBlobs: "s3://user:sesame@bucket/blobs"},
		"the select list":     {Cluster: on, Select: "k +"},
	} {
		if _, _, err := lance.Create(t.Context(), path, rows, options); !errors.Is(err, graft.ErrInput) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want a refusal with %q", err, says)
		}
	}
	withSecret := paimon.CreateOptions{Cluster: on, Options: map[string]string{"fs.s3a.secret.key": "sesame"}}
	if _, _, err := paimon.Create(t.Context(), path, rows, withSecret); !errors.Is(err, graft.ErrUnsupported) {
		t.Errorf("a secret among the table's options gave %v", err)
	}
	if _, _, err := paimon.Create(t.Context(), path, RowsOf(t, KV), paimon.CreateOptions{Cluster: on}); !errors.Is(err, graft.ErrInput) {
		t.Errorf("a reader as the source gave %v", err)
	}
}
