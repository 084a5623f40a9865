package merge_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/table"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
	"github.com/lakegraft/graft/source"
)

// manyFragments returns a table of the keys from 0 to n, two to a file, that has had a delete.
func manyFragments(t *testing.T, kind Kind, n int) Fixture {
	var rows []string
	for k := range n {
		rows = append(rows, fmt.Sprintf(`[%d,"v%d"]`, k, k))
	}
	f := kind.Create(t, RowsOf(t, KV, rows...), "k", registry.CreateOptions{MaxRowsPerFile: 2})
	f.Merge(RowsOf(t, "k:int64", `[0]`), On("k", "MATCHED THEN DELETE"))
	return f
}

// blindWorker runs bundles while the table's manifests are empty. There must be only one such worker.
func blindWorker(t *testing.T, f Fixture) clustertest.Worker {
	return func(ctx context.Context, spec string) (string, error) {
		for _, name := range f.Files() {
			if strings.HasSuffix(name, ".manifest") || strings.HasPrefix(name, "manifest/") {
				path := filepath.Join(f.Path, name)
				content := Must(os.ReadFile(path))(t)
				Must(0, os.Truncate(path, 0))(t)
				defer func() { Must(0, os.WriteFile(path, content, 0o666))(t) }()
			}
		}
		return clustertest.Steady(ctx, spec)
	}
}

func TestWorkersReadNoManifest(t *testing.T) {
	t.Parallel()
	for _, kind := range Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			f := manyFragments(t, kind, 6)
			spec := With(On("k"), func(s *Spec) { s.Options.Workers, s.Options.UseIndex = 1, IndexAlways })
			if !f.IsPaimon() {
				f.Index("k")
			}
			spec = meanwhile(onCluster(spec, blindWorker(t, f)), func() { f.Merge(RowsOf(t, KV, `[3,"other"]`, `[5,"other"]`), On("k")) })
			f.Merge(source.FromFiles(save(t, t.TempDir(), "s.csv", "k,v\n0,new\n1,new\n5,new\n")), spec)
			want := []string{`[0,"new"]`, `[1,"new"]`, `[2,"v2"]`, `[3,"other"]`, `[4,"v4"]`, `[5,"new"]`}
			if got := slices.Sorted(slices.Values(f.Rows(lance.ScanOptions{}))); !slices.Equal(got, want) {
				t.Fatalf("got %v", got)
			}
			f.MustVerify()
		})
	}
}

func TestExcerptHasOnlyItsFragments(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"lance", "paimon", "append-vectors", "keyed-vectors"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := t.Context()
			var sizes []int
			for _, rows := range []int{12, 60} {
				target := table.Of(manyFragments(t, KindNamed(name), rows).Table)
				whole := Must(target.Latest(ctx))(t)
				all := whole.Fragments()
				own, other := all[0].ID, all[len(all)-1].ID
				encoded := Must(whole.Excerpter()(table.Wanted{Fragments: []uint64{own, own}}))(t)
				sizes = append(sizes, len(encoded))
				part := Must(target.OpenExcerpt(ctx, encoded))(t)
				if got, want := deletedIn(t, part, own), deletedIn(t, whole, own); !got.Equals(want) {
					t.Errorf("the deleted rows are %v, want %v", got, want)
				}

				refusals := map[string]error{}
				_, refusals["Open"] = part.Open(ctx, other)
				_, refusals["DeleteRows"] = part.DeleteRows(ctx, other, roaring.BitmapOf(0))
				_, refusals["Since"] = part.Since(ctx, whole)
				_, refusals["Draft"] = part.Draft(ctx, table.Change{}, &table.Pending{})
				_, refusals["Lookup"] = part.(table.Indexed).Index(table.RowID, nil).Lookup(ctx, table.Query{})
				if sorter := table.SorterOf(part); sorter != nil {
					_, refusals["Finish"] = sorter.Finish(ctx, table.Staged("{}"), table.Finishing{})
				}
				for method, err := range refusals {
					if !errors.Is(err, table.ErrNotInExcerpt) {
						t.Errorf("%s gave %v", method, err)
					}
				}
			}
			if sizes[1] > sizes[0]+50 {
				t.Errorf("five times the fragments take an excerpt from %d bytes to %d", sizes[0], sizes[1])
			}
		})
	}
}

func deletedIn(t *testing.T, s table.Snapshot, fragment uint64) *roaring.Bitmap {
	reader := Must(s.Open(t.Context(), fragment))(t)
	defer reader.Close()
	return Must(reader.Deleted())(t)
}

func TestExcerptsOfABranchFindRowsByIDAndByBounds(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"lance", "paimon"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := manyFragments(t, KindNamed(name), 6).Branch("edits")
			for _, c := range []struct{ key, csv string }{{f.Spell("_rowid"), "4,by id"}, {"k", "3,by key"}} {
				rows := source.FromFiles(save(t, t.TempDir(), "s.csv", c.key+",v\n"+c.csv+"\n"))
				spec := On(c.key, "MATCHED THEN UPDATE SET v = s.v")
				spec.Options.UseIndex = IndexAlways
				dry := With(spec, func(s *Spec) { s.Options.DryRun = true })
				got, want := matchLines(f.Merge(rows, onCluster(dry, clustertest.Steady))), matchLines(f.Merge(rows, dry))
				if got != want {
					t.Errorf("on a cluster:\n%s\non one machine:\n%s", got, want)
				}
				f.Merge(rows, onCluster(spec, clustertest.Steady))
			}
			if got := f.Rows(lance.ScanOptions{Where: "v LIKE 'by%'"}); !slices.Equal(slices.Sorted(slices.Values(got)), []string{`[3,"by key"]`, `[4,"by id"]`}) {
				t.Fatalf("got %v", got)
			}
		})
	}
}

// matchLines returns what a merge says of how it found the table's rows.
func matchLines(r Result) (lines string) {
	for line := range strings.Lines(r.Explanation) {
		if strings.Contains(line, "index") || strings.Contains(line, "statistics") || strings.Contains(line, "row ids") {
			lines += line
		}
	}
	return lines
}

func TestWorkersRefuseWhatTheMergeEngineWouldHide(t *testing.T) {
	t.Parallel()
	const columns = "k:int64,ts:int64,v:string"
	for name, c := range map[string]struct{ option, value, clause string }{
		"an older row":  {"sequence.field", "ts", "MATCHED THEN UPDATE SET ts = 1"},
		"a changed key": {"ignore-delete", "true", "MATCHED THEN UPDATE SET k = 2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rows := source.FromFiles(save(t, t.TempDir(), "s.csv", "k\n1\n"))
			run := func(spec Spec) []string {
				f := KindNamed("keyed").Create(t, RowsOf(t, columns, `[1,5,"first"]`), "k", registry.CreateOptions{Options: map[string]string{c.option: c.value}})
				_, err := Merge(t.Context(), f.Table, rows, spec)
				if err == nil {
					t.Error("the merge was not refused")
				}
				return append(f.Rows(lance.ScanOptions{}), fmt.Sprint(err))
			}
			spec := On("k", c.clause)
			if got, want := run(onCluster(spec, clustertest.Steady)), run(spec); !slices.Equal(got, want) {
				t.Fatalf("on a cluster %q\non one machine %q", got, want)
			}
		})
	}
}

func TestExcerptHasTheTraitsButNoSecret(t *testing.T) {
	t.Parallel()
	for _, kind := range PaimonKinds() {
		f := kind.Create(t, RowsOf(t, KV, `[1,"a"]`), "k", registry.CreateOptions{})
		text := string(Must(os.ReadFile(filepath.Join(f.Path, "schema/schema-0")))(t))
		secrets := `"options": {"s3.secret-key": "sesame", "fs.oss.accessKeySecret": "sesame",`
		save(t, f.Path, "schema/schema-0", strings.Replace(text, `"options": {`, secrets, 1))
		target := table.Of(Must(paimon.Open(t.Context(), f.Path))(t))
		whole := Must(target.Latest(t.Context()))(t)
		encoded := Must(whole.Excerpter()(table.Wanted{}))(t)
		if !strings.Contains(text, `"options": {`) || bytes.Contains(encoded, []byte("sesame")) {
			t.Errorf("%s: the excerpt has a secret, or the table has none", kind.Name)
		}
		describe := func(traits table.Traits) string {
			return fmt.Sprint(traits.Sequenced, traits.NoMove, traits.NoReplace, traits.NoDelete)
		}
		part := Must(target.OpenExcerpt(t.Context(), encoded))(t)
		if got, want := describe(part.Traits()), describe(whole.Traits()); got != want {
			t.Errorf("%s: the excerpt has the traits %s, want %s", kind.Name, got, want)
		}
	}
}
