package merge_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

// On a cluster one process reads a source's references, and another follows them.
func TestBlobsOnCluster(t *testing.T) { EachFormat(t, testBlobsOnCluster) }

func testBlobsOnCluster(t *testing.T, maker Maker) {
	doc := arrow.Field{Name: "doc", Type: arrow.BinaryTypes.LargeBinary, Nullable: true, Metadata: arrow.MetadataFrom(map[string]string{blob.MetadataKey: "true"})}
	schema := arrow.NewSchema(append(SchemaOf(KV).Fields(), doc), nil)
	// Each blob is too long to be copied without a reference.
	row := func(k, v, base64 string) string {
		return "[" + k + `,"` + v + `","` + strings.Repeat(base64, 400) + `"]`
	}
	create := func(rows ...string) Fixture {
		return maker(t, SourceOf(t, schema, BatchOf(t, schema, rows...)), 2)
	}
	f := create(row("1", "a", "A"), row("2", "a", "B"), row("3", "a", "C"))
	other := create(row("2", "b", "D"), row("4", "b", "E"))
	f.Merge(source.FromFiles(other.Path), onCluster(On("k"), clustertest.Steady))
	again := create(row("1", "a", "A"), row("2", "a", "B"), row("3", "a", "C"))
	mergeRereading(again, other)
	again.Expect("", f.Rows(lance.ScanOptions{})...)

	folder := t.TempDir()
	zeros, paths := filepath.Join(folder, "zeros"), filepath.Join(folder, "paths.csv")
	for name, content := range map[string]string{zeros: string(make([]byte, 300)), paths: "k,path\n4," + zeros + "\n3,\n"} {
		Must(0, os.WriteFile(name, []byte(content), 0o666))(t)
	}
	spec := onCluster(On("k", "MATCHED AND s.path IS NULL THEN UPDATE SET v = 'c'", "MATCHED THEN UPDATE SET doc.uri = s.path"), clustertest.Steady)
	spec.IngestBlobs = folder
	f.Merge(source.FromFiles(paths), spec)

	want := create(row("1", "a", "A"), row("2", "b", "D"), row("3", "c", "C"), row("4", "b", "A")).Rows(lance.ScanOptions{})
	if got := f.Rows(lance.ScanOptions{}); !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}
