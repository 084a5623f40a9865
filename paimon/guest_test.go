package paimon_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/paimon"
)

func says(t *testing.T, err, class error, words string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %v that says %q", err, class, words)
	}
}

func TestRowsOfOtherBranchesAreRefused(t *testing.T) {
	t.Parallel()
	rows := saved(t, "k,v", "1,x")
	for key, value := range map[string]string{"scan.fallback-branch": "b", "scan.primary-branch": "b", "chain-table.enabled": "true"} {
		table := copyOf(t, "empty")
		setOption(table, key, value)
		refuses(t, table, rows, on("k"), graft.ErrUnsupported, key)
		_, err := graft.Merge(ctx, copyOf(t, "empty"), table, on("k"))
		says(t, err, graft.ErrUnsupported, key)
	}
}

func TestFolderOfABranchOpensIt(t *testing.T) {
	table := stored(t, "empty")
	branch := inside(table, "branch/branch-x")
	must(0, os.CopyFS(branch, os.DirFS("testdata/warehouse/db.db/empty")))
	link := filepath.Join(t.TempDir(), "link")
	must(0, os.Symlink(branch, link))
	for _, path := range []string{branch, branch + "/", link, "file://" + branch} {
		expectText(t, must(must(paimon.Open(ctx, path)).Info(ctx)).Branch, "x")
	}
	_, _, err := paimon.Create(ctx, inside(table, "branch/branch-new"), csv("k", "1"), paimon.CreateOptions{})
	says(t, err, graft.ErrInput, "is the place of a branch")

	// The name alone makes no branch.
	must(0, os.RemoveAll(inside(table, "schema")))
	expectText(t, must(must(paimon.Open(ctx, branch)).Info(ctx)).Branch, "main")
}

func TestOptionsOfANewTableAreChecked(t *testing.T) {
	t.Parallel()
	for _, option := range []string{
		"primary-key=k", "bucket-key=k", "partition=k", "changelog-producer=input", "deletion-vectors.enabled=yes",
		"target-file-size=12 parsecs", "target-file-size=1.5 gb", "target-file-size=128MiB", "snapshot.time-retained=soon",
		"snapshot.num-retained.max=5", "metadata.stats-mode=truncate(0)", "fields.nope.stats-mode=none", "manifest.merge-min-count=many",
		"deletion-vector.enabled=true", "scan.fallback-branch=b", "sequence.field=k", "File.Compression=zstd",
	} {
		key, value, _ := strings.Cut(option, "=")
		path := filepath.Join(t.TempDir(), "t")
		_, _, err := paimon.Create(ctx, path, csv("k", "1"), paimon.CreateOptions{Options: map[string]string{key: value}})
		if !errors.Is(err, graft.ErrInput) && !errors.Is(err, graft.ErrUnsupported) || !strings.Contains(err.Error(), key) {
			t.Errorf("%s: got %v", option, err)
		}
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s left a folder", option)
		}
	}
	good := map[string]string{"target-file-size": "1 GB", "snapshot.time-retained": "2 days", "fields.k.stats-mode": "full", "owner": "sales"}
	options := must(create(t, paimon.CreateOptions{Options: good}, csv("k", "1")).Info(ctx)).Options
	for key, value := range good {
		if options[key] != value {
			t.Errorf("%s is %q", key, options[key])
		}
	}
}

func TestRowIDsOfAPartitionAdjoin(t *testing.T) {
	t.Parallel()
	rows := []string{"k,p"}
	for k := range 6 {
		rows = append(rows, fmt.Sprintf("%d,%c", k, 'a'+k%3))
	}
	table := create(t, paimon.CreateOptions{PartitionBy: []string{"p"}, MaxRowsPerFile: 3}, csv(rows...))
	expect(t, scan(table, "_ROW_ID p k", ""), `0 "a" 0`, `1 "a" 3`, `2 "b" 1`, `3 "b" 4`, `4 "c" 2`, `5 "c" 5`)

	table = create(t, paimon.CreateOptions{PartitionBy: []string{"p"}}, csv("k,p", "9,z"))
	spec := on("k")
	spec.Options.MaxRowsPerFile = 3
	must(graft.Merge(ctx, table, csv(rows...), spec))
	expect(t, scan(table, "_ROW_ID p", ""), `0 "z"`, `1 "a"`, `2 "a"`, `3 "b"`, `4 "b"`, `5 "c"`, `6 "c"`)
}

func TestCommitIDOutlivesEverySnapshotOfGrafts(t *testing.T) {
	t.Parallel()
	for _, partitionBy := range [][]string{nil, {"p"}} {
		table := create(t, paimon.CreateOptions{PartitionBy: partitionBy}, csv("k,p,credits", "1,a,100"))
		charge := on("k", "MATCHED THEN UPDATE SET credits = t.credits - 10")
		for version := 2; version <= 4; version += 2 {
			charge.CommitID = fmt.Sprint("batch ", version)
			must(graft.Merge(ctx, table, csv("k", "1"), charge))
			// Another writer commits, and expires all that came before.
			must(graft.Append(ctx, table, csv("k,p", "0,a"), graft.AppendOptions{}))
			edit(table, fmt.Sprint("snapshot/snapshot-", version+1), `"properties"`, `"logOffsets"`)
			expire(table, version-1, version)
			must(table.Cleanup(ctx, paimon.CleanupOptions{Grace: -1}))
		}
		for version := uint64(2); version <= 4; version += 2 {
			charge.CommitID = fmt.Sprint("batch ", version)
			if r := must(graft.Merge(ctx, table, csv("k", "1"), charge)); !r.Replayed || r.Version != version {
				t.Errorf("got %+v", r)
			}
		}
		expect(t, scan(table, "credits", "k = 1"), "80")
		expect(t, must(table.Verify(ctx, paimon.VerifyOptions{})).Unchecked)
	}
}

func TestCommitIDsInAPropertyAloneAreKept(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{}, csv("k", "1"))
	batch := on("k")
	batch.CommitID = "batch"
	must(graft.Merge(ctx, table, csv("k", "2"), batch))
	edit(table, "snapshot/snapshot-2", `"indexManifest"`, `"ignored"`) // as graft 0.1.0 wrote it
	if !must(graft.Merge(ctx, table, csv("k", "3"), batch)).Replayed {
		t.Error("the id was not found in the property")
	}
	must(graft.Append(ctx, table, csv("k", "4"), graft.AppendOptions{}))
	edit(table, "snapshot/snapshot-3", `"properties"`, `"ignored"`)
	expire(table, 1, 2)
	if !must(graft.Merge(ctx, table, csv("k", "3"), batch)).Replayed {
		t.Error("the next commit did not store the id in the index file")
	}
}

func TestHintsAndMissingCatalogs(t *testing.T) {
	t.Parallel()
	for _, path := range []string{"db/types", "db.types", "db.db.types"} {
		_, err := paimon.Open(ctx, "testdata/warehouse/"+path)
		says(t, err, fs.ErrNotExist, "did you mean the Paimon table testdata/warehouse/db.db/types?")
	}
	_, err := paimon.Open(ctx, "testdata/warehouse")
	says(t, err, fs.ErrNotExist, "such as testdata/warehouse/db.db/avro")

	_, err = paimon.OpenCatalog("testdata/nowhere").Tables(ctx)
	says(t, err, fs.ErrNotExist, "no catalog at")
	_, err = paimon.OpenCatalog("testdata/nowhere").Open(ctx, "db.t")
	says(t, err, graft.ErrInput, "no catalog at")
}
