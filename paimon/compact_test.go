package paimon_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/paimon"
	"github.com/lakegraft/graft/paimon/internal/meta"
)

// worn returns a table of three ranges, of which the first has an update file and the
// second a deleted row.
func worn(t *testing.T, options map[string]string) *paimon.Table {
	table := create(t, paimon.CreateOptions{MaxRowsPerFile: 2, Options: options}, csv("k,n", "0,0", "1,0", "2,0", "3,0", "4,0"))
	must(graft.Merge(ctx, table, csv("k,n", "1,5", "2,"), on("k", "MATCHED AND s.n IS NULL THEN DELETE", update)))
	return table
}

func compact(t *testing.T, table *paimon.Table, options paimon.CompactOptions) paimon.CompactResult {
	t.Helper()
	r := must(table.Compact(ctx, options))
	must(table.Verify(ctx, paimon.VerifyOptions{}))
	return r
}

func expectRefusal(t *testing.T, err error, says string) {
	t.Helper()
	if !errors.Is(err, graft.ErrUnsupported) || !strings.Contains(err.Error(), says) {
		t.Fatalf("got %v, want a refusal with %q", err, says)
	}
}

func TestCompactKeepsRowIDs(t *testing.T) {
	t.Parallel()
	for rows, want := range map[int]string{0: "{3 true 3 1 4 1 4 0 0 []}", 4: "{3 true 2 1 3 1 3 0 0 []}", 2: "{3 true 1 1 2 1 2 0 0 []}"} {
		table := worn(t, nil)
		expect(t, []string{fmt.Sprint(compact(t, table, paimon.CompactOptions{TargetRows: rows}))}, want)
		expect(t, scan(table, "k n _ROW_ID", ""), "0 0 0", "1 5 1", "3 0 3", "4 0 4")
		if r := compact(t, table, paimon.CompactOptions{TargetRows: rows}); r.Committed || r.Version != 3 {
			t.Errorf("a second compaction gave %+v", r)
		}
	}
}

func TestCompactKeepsEveryType(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"types", "evolved", "indexed"} {
		table := copyOf(t, name)
		before, indexes := scan(table, "", ""), must(table.Info(ctx)).Indexes
		if !compact(t, table, paimon.CompactOptions{}).Committed {
			t.Errorf("%s was left as it is", name)
		}
		expect(t, scan(table, "", ""), before...)
		expect(t, must(table.Info(ctx)).Indexes, indexes...)
	}
}

func TestPurge(t *testing.T) {
	t.Parallel()
	table := worn(t, nil)
	expect(t, []string{fmt.Sprint(compact(t, table, paimon.CompactOptions{TargetRows: 2, Purge: true}))}, "{3 true 3 2 4 2 4 1 2 []}")
	expect(t, scan(table, "k n _ROW_ID", ""), "0 0 0", "1 5 1", "3 0 5", "4 0 6")

	_, err := copyOf(t, "indexed").Compact(ctx, paimon.CompactOptions{Purge: true})
	expectRefusal(t, err, "btree on v")
	_, err = table.Compact(ctx, paimon.CompactOptions{DeletedShare: 0.5})
	expectRefusal(t, err, "Purge")
}

func TestCompactDropsRangesWithoutRows(t *testing.T) {
	t.Parallel()
	table := worn(t, nil)
	must(graft.Merge(ctx, table, csv("k", "3"), on("k", remove)))
	if r := compact(t, table, paimon.CompactOptions{TargetRows: 1}); r.PurgedRows != 2 || r.RenumberedRows != 0 {
		t.Errorf("got %+v", r)
	}
	expect(t, scan(table, "k _ROW_ID", ""), "0 0", "1 1", "4 4")
}

func TestOnlyPurgeJoinsScatteredRanges(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{PartitionBy: []string{"p"}}, csv("k,p", "0,a", "0,b"))
	for k := range 5 {
		must(graft.Append(ctx, table, csv("k,p", fmt.Sprint(k, ",a"), fmt.Sprint(k, ",b")), graft.AppendOptions{}))
	}
	before := scan(table, "", "")
	if r := compact(t, table, paimon.CompactOptions{}); r.Committed || !strings.Contains(fmt.Sprint(r.Warnings), "10 small ranges") {
		t.Errorf("got %+v", r)
	}
	if r := compact(t, table, paimon.CompactOptions{Purge: true}); r.FilesAdded != 2 || r.RenumberedRows != 12 || r.Warnings != nil {
		t.Errorf("got %+v", r)
	}
	expect(t, scan(table, "", ""), before...)
}

func TestCompactAndMergeRace(t *testing.T) {
	t.Parallel()
	merges := map[string][]string{
		"MATCHED THEN UPDATE SET n = t.n + 1": {"0 0", "1 6", "3 1", "4 0"},
		remove:                                {"0 0", "4 0"},
	}
	for clause, want := range merges {
		for _, options := range []paimon.CompactOptions{{}, {TargetRows: 1}, {Purge: true}} {
			table := worn(t, nil)
			must(graft.Merge(ctx, table, csv("k", "1", "3"), meanwhile(on("k", clause), func() { compact(t, table, options) })))
			expect(t, scan(table, "", ""), want...)

			table = worn(t, nil)
			merge := sync.OnceFunc(func() { must(graft.Merge(ctx, table, csv("k", "1", "3"), on("k", clause))) })
			options.Progress = func(string, int, int) { merge() }
			compact(t, table, options)
			expect(t, scan(table, "", ""), want...)
		}
	}
}

func TestCompactAppendTable(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]map[string]string{
		"plain":    {"row-tracking.enabled": "false"},
		"tracking": {"row-tracking.enabled": "true"},
		"bucketed": {"row-tracking.enabled": "false", "bucket": "1", "bucket-key": "k"},
	} {
		options["data-evolution.enabled"] = "false"
		options["deletion-vectors.enabled"] = "true"
		table := create(t, paimon.CreateOptions{Options: options}, csv("k,n", "0,0"))
		for _, rows := range [][]string{{"1,0", "2,0", "3,0", "4,0"}, {"5,0"}, {"6,0"}} {
			must(graft.Append(ctx, table, csv(append([]string{"k,n"}, rows...)...), graft.AppendOptions{}))
		}
		must(graft.Merge(ctx, table, csv("k,n", "2,7"), on("k")))
		columns := map[bool]string{true: "k n _ROW_ID _SEQUENCE_NUMBER", false: "k n"}[name == "tracking"]
		before := scan(table, columns, "")
		// The large file stays. In a bucket it keeps the first file from the others.
		r := compact(t, table, paimon.CompactOptions{TargetRows: 4, DeletedShare: 0.5})
		expectText(t, []int{r.FilesRemoved, r.FilesAdded}, map[bool]string{true: "[3 1]", false: "[4 1]"}[name == "bucketed"])
		r = compact(t, table, paimon.CompactOptions{TargetRows: 1})
		expectText(t, []int64{r.RewrittenRows, r.PurgedRows, r.RenumberedRows}, "[3 1 0]")
		expect(t, scan(table, columns, ""), before...)
	}
}

func TestMergeOnRowIDsThatAPurgeTakesAway(t *testing.T) {
	t.Parallel()
	for _, purge := range []bool{false, true} {
		table := worn(t, nil)
		spec := meanwhile(on("_ROW_ID", update), func() { compact(t, table, paimon.CompactOptions{Purge: purge}) })
		_, err := graft.Merge(ctx, table, csv("_ROW_ID,n", "3,9"), spec)
		if purge {
			says(t, err, graft.ErrConflict, "read the ids again")
		} else {
			expect(t, scan(table, "k", "n = 9"), "3")
		}
	}
}

func TestPurgeErasesValues(t *testing.T) {
	t.Parallel()
	// A plain compaction leaves a purge only the manifests.
	for variant := range 4 {
		compactFirst := variant%2 == 1
		options := paimon.CreateOptions{Options: map[string]string{"file.compression": "none"}}
		if variant >= 2 {
			options.PrimaryKey = []string{"v"}
		}
		table := create(t, options, csv("k,v", "1,secret", "2,other"))
		must(graft.Merge(ctx, table, csv("k,v", "1,public"), on("k")))
		if compactFirst {
			compact(t, table, paimon.CompactOptions{})
		}
		for _, committed := range []bool{true, false} {
			expectText(t, compact(t, table, paimon.CompactOptions{Purge: true}).Committed, fmt.Sprint(committed))
		}
		must(table.Cleanup(ctx, everything))
		var stored string
		for _, name := range files(table, "") {
			entries, _, _ := meta.Manifests.Decode([]byte(content(table, name))) // most files are no manifest
			for _, e := range entries {
				stored += "bounds " + string(slices.Concat(e.File.Stats.High, e.File.KeyStats.High, e.File.MaxKey))
			}
			stored += content(table, name)
		}
		if strings.Contains(stored, "secret") || !strings.Contains(stored, "bounds ") {
			t.Errorf("the table holds %q", stored)
		}
	}
}

func TestCompactCountsAWideColumnThatUpdatesLeftAlone(t *testing.T) {
	t.Parallel()
	wide := strings.Repeat("x", 10<<10)
	options := map[string]string{"file.compression": "none", "target-file-size": "16 kb"}
	table := create(t, paimon.CreateOptions{MaxRowsPerFile: 1, Options: options}, csv("k,a,b,wide", "0,0,0,"+wide, "1,0,0,"+wide))
	must(graft.Merge(ctx, table, csv("k,a,b", "0,1,1", "1,1,1"), on("k")))
	expectText(t, compact(t, table, paimon.CompactOptions{}).FilesAdded, "2")
}

func TestCompactionOfAnAppendTableKeepsALaterDelete(t *testing.T) {
	t.Parallel()
	options := map[string]string{"data-evolution.enabled": "false", "deletion-vectors.enabled": "true"}
	table := create(t, paimon.CreateOptions{MaxRowsPerFile: 2, Options: options}, csv("k", "0", "1", "2"))
	merge := sync.OnceFunc(func() { must(graft.Merge(ctx, table, csv("k", "1"), on("k", remove))) })
	compact(t, table, paimon.CompactOptions{Resources: paimon.Resources{Progress: func(string, int, int) { merge() }}})
	expect(t, scan(table, "", ""), "0", "2")
}

func TestPurgeDropsTheStatisticsOfAnalyze(t *testing.T) {
	t.Parallel()
	table := worn(t, nil)
	const name = "stat-" + anyUUID + "-0"
	put(table, "statistics/"+name, "{}")
	edit(table, "snapshot/snapshot-2", "{", `{"statistics": "`+name+`",`)
	for _, purge := range []bool{false, true} {
		expectText(t, len(named(table, name)), "1")
		compact(t, table, paimon.CompactOptions{Purge: purge})
		must(table.Cleanup(ctx, everything))
	}
	expect(t, named(table, name))
}
