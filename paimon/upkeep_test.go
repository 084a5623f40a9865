package paimon_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/paimon"
)

func inside(table *paimon.Table, name string) string { return filepath.Join(table.Path(), name) }

func TestVerifyFindsEachDamage(t *testing.T) {
	t.Parallel()
	for _, name := range files(copyOf(t, "types"), "") {
		snapshot := string(must(os.ReadFile("testdata/warehouse/db.db/types/snapshot/snapshot-3")))
		if strings.HasPrefix(name, "snapshot/") && name != "snapshot/snapshot-3" || strings.Contains(name, "-list-") && !strings.Contains(snapshot, filepath.Base(name)) {
			continue // the newest version does not need it
		}
		table := copyOf(t, "types")
		must(0, os.Truncate(inside(table, name), must(os.Stat(inside(table, name))).Size()-5))
		if r, err := table.Verify(ctx, paimon.VerifyOptions{}); !errors.Is(err, graft.ErrDamaged) || !strings.Contains(r.Problems[0], filepath.Base(name)) {
			t.Errorf("%s: got %+v, %v", name, r, err)
		}
	}
	for says, damage := range map[string]func(*paimon.Table){
		"next row id": func(table *paimon.Table) { edit(table, "snapshot/snapshot-3", `"nextRowId": 4`, `"nextRowId": 3`) },
		"counts 9 records": func(table *paimon.Table) {
			edit(table, "snapshot/snapshot-3", `"totalRecordCount": 8`, `"totalRecordCount": 9`)
		},
		"is missing": func(table *paimon.Table) { must(0, os.RemoveAll(inside(table, "index"))) },
		"NULL":       func(table *paimon.Table) { edit(table, "schema/schema-0", `"SMALLINT"`, `"SMALLINT NOT NULL"`) },
	} {
		table := copyOf(t, "types")
		damage(table)
		if r, _ := table.Verify(ctx, paimon.VerifyOptions{}); !strings.Contains(fmt.Sprint(r.Problems), says) {
			t.Errorf("want %q in %+v", says, r)
		}
	}
	table := create(t, paimon.CreateOptions{MaxRowsPerFile: 1, Options: map[string]string{"file.compression": "none"}}, csv("k", "1", "2"))
	data := files(table, ".parquet")
	must(0, os.WriteFile(inside(table, data[0]), must(os.ReadFile(inside(table, data[1]))), 0o666))
	if r, _ := table.Verify(ctx, paimon.VerifyOptions{}); len(r.Problems) != 1 {
		t.Errorf("a file with another's rows gave %+v", r)
	}
}

func TestHintsAreNotTrusted(t *testing.T) {
	table := stored(t, "types")
	for _, hint := range []string{"1", "", "99", "x", "0"} {
		must(0, os.WriteFile(inside(table, "snapshot/LATEST"), []byte(hint), 0o666))
		if got := must(table.Info(ctx)).Version; got != 3 {
			t.Errorf("the hint %q gave version %d", hint, got)
		}
	}
}

func meanwhile(spec graft.Spec, other func()) graft.Spec {
	once := sync.OnceFunc(other)
	spec.Options.Progress = func(string, int, int) { once() }
	return spec
}

func expire(table *paimon.Table, versions ...int) {
	for _, v := range versions {
		must(0, os.Remove(inside(table, fmt.Sprint("snapshot/snapshot-", v))))
	}
}

func TestFreeNumbersAreNotTaken(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{}, csv("k,n", "1,0"))
	add := func(n int) {
		must(graft.Merge(ctx, table, csv("k,n", fmt.Sprint("1,", n)), on("k", "MATCHED THEN UPDATE SET n = t.n + s.n")))
	}
	increment := on("k", "MATCHED THEN UPDATE SET n = t.n + 1")
	must(graft.Merge(ctx, table, csv("k", "1"), meanwhile(increment, func() { add(10); add(100); expire(table, 1, 2) })))
	expect(t, scan(table, "n", ""), "111")
	// A rollback removes the newest snapshots, and their numbers are used again.
	must(graft.Merge(ctx, table, csv("k", "1"), meanwhile(increment, func() { expire(table, 4); add(1000) })))
	expect(t, scan(table, "n", ""), "1111")
}

func TestSchemaChangeWithoutSnapshot(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{}, csv("k,a,b", "1,0,2"))
	must(graft.Merge(ctx, table, csv("k,a", "1,1"), on("k"))) // a file that names its column
	must(graft.Merge(ctx, table, csv("k,a", "1,7"), meanwhile(on("k"), func() {
		swap := strings.NewReplacer(`"name": "a"`, `"name": "b"`, `"name": "b"`, `"name": "a"`, "\n  \"id\": 0", "\n  \"id\": 1")
		must(0, os.WriteFile(inside(table, "schema/schema-1"), []byte(swap.Replace(string(must(os.ReadFile(inside(table, "schema/schema-0")))))), 0o666))
	})))
	expect(t, scan(table, "a b", ""), "7 1")
}

func TestCommitIDOutlivesItsSnapshot(t *testing.T) {
	table := stored(t, "indexed")
	batch := on("k")
	batch.CommitID = "batch"
	for _, k := range []string{"7", "8", "9"} {
		must(graft.Merge(ctx, table, csv("k", k), batch))
		must(graft.Append(ctx, table, csv("k", "0"), graft.AppendOptions{}))
		switch k {
		case "7":
			expire(table, 1, 2, 3, 4)
		case "8": // as if another writer had made it
			edit(table, fmt.Sprint("snapshot/snapshot-", must(table.Info(ctx)).Version), `"properties"`, `"ignored"`)
		}
	}
	expect(t, scan(table, "k", "k > 2"), "7")
}

func TestCreateThatFailsAfterItsSchema(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "t")
	failing := storetest.WithHook(ctx, func(s store.Store) store.Store { return noSnapshots{s} })
	if _, _, err := paimon.CreateHookable(failing, path, csv("k", "1"), paimon.CreateOptions{}); !strings.Contains(fmt.Sprint(err), "graft append") {
		t.Fatalf("got %v", err)
	}
	expect(t, files(must(paimon.OpenHookable(ctx, path)), ""), "schema/schema-0")
}

type noSnapshots struct{ store.Store }

func (s noSnapshots) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if strings.HasPrefix(name, "snapshot/") {
		return store.ErrRefused
	}
	return s.Store.PutIfAbsent(ctx, name, data)
}

func TestRestore(t *testing.T) {
	table := stored(t, "types")
	must(graft.Merge(ctx, table, csv("k", "7"), on("k")))
	must(table.Restore(ctx, 1, paimon.RestoreOptions{}))
	must(graft.Merge(ctx, table, csv("k", "8"), on("k")))
	expect(t, scan(table, "k _ROW_ID", ""), "0 0", "1 1", "2 2", "3 3", "8 5")
	expect(t, named(table, "-restored-1"))

	// Paimon's expiry would remove the files that the first restore dropped.
	must(table.Restore(ctx, 3, paimon.RestoreOptions{}))
	expect(t, scan(table, "", ""), lines(asRead("types"))...)
	if history := must(table.History(ctx)); len(named(table, "-restored-3")) != 2 || history[6].Operation != "restore" || history[6].Rows != 3 {
		t.Fatalf("got %+v and %v", history, files(table, ""))
	}
	must(table.Verify(ctx, paimon.VerifyOptions{}))
}
