package paimon_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/paimon"
	"github.com/lakegraft/graft/paimon/internal/meta"
)

func createKeyed(t *testing.T, rows paimon.Source, settings ...string) *paimon.Table {
	options := paimon.CreateOptions{PrimaryKey: []string{"k"}, Options: map[string]string{}}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		options.Options[key] = value
	}
	return create(t, options, rows)
}

// keyedSettings lead to each way of writing a bucket.
var keyedSettings = [][]string{
	{"bucket=1"},
	{"dynamic-bucket.target-row-num=2", "changelog-producer=input"},
	{"bucket=1", "deletion-vectors.enabled=true", "num-levels=3"},
	{"bucket=1", "changelog-producer=lookup", "num-levels=3"},
}

// manifestsOf returns the entries of some manifest lists of the newest snapshot.
func manifestsOf(table *paimon.Table, lists func(meta.Snapshot) []string) (entries []meta.Entry) {
	read := func(name string) []byte { return must(os.ReadFile(filepath.Join(table.Path(), name))) }
	snapshot := must(meta.ParseSnapshot(read(fmt.Sprint("snapshot/snapshot-", must(table.Info(ctx)).Version))))
	for _, list := range lists(snapshot) {
		manifests, _, err := meta.Lists.Decode(read("manifest/" + list))
		for _, m := range must(manifests, err) {
			more, _, err := meta.Manifests.Decode(read("manifest/" + m.Name))
			entries = append(entries, must(more, err)...)
		}
	}
	return entries
}

// highestSequence is the number from which a writer of Paimon's would count on, in a table of one bucket.
func highestSequence(table *paimon.Table) int64 {
	live := map[string]int64{}
	for _, e := range manifestsOf(table, func(s meta.Snapshot) []string { return []string{s.Base, s.Delta} }) {
		name := fmt.Sprint(e.File.Name, e.File.Level)
		live[name] = e.File.MaxSequence
		if e.Kind == meta.Remove {
			delete(live, name)
		}
	}
	highest := int64(math.MinInt64)
	for _, sequence := range live {
		highest = max(highest, sequence)
	}
	if len(live) == 0 {
		return -1
	}
	return highest
}

func TestSequenceNumbersNeverRise(t *testing.T) {
	t.Parallel()
	for i, settings := range keyedSettings {
		d := rand.New(rand.NewPCG(uint64(i), 0))
		table := createKeyed(t, csv("k,v", "0,0", "1,0", "2,0"), append(settings[1:len(settings):len(settings)], "bucket=1")...)
		want := map[int]int{0: 0, 1: 0, 2: 0}
		for turn := 1; turn <= 30; turn++ {
			before := highestSequence(table)
			rows := []string{"k,v"}
			for _, k := range d.Perm(5)[:1+d.IntN(3)] {
				want[k] = turn
				if d.IntN(3) == 0 {
					want[k] = -1
				}
				rows = append(rows, fmt.Sprintf("%d,%d", k, want[k]))
			}
			must(graft.Merge(ctx, table, csv(rows...), on("k", "MATCHED AND s.v < 0 THEN DELETE", update, "NOT MATCHED AND s.v >= 0 THEN INSERT *")))
			if after := highestSequence(table); after > before && after != -1 {
				t.Fatalf("%v: merge %d raised the highest number from %d to %d", settings, turn, before, after)
			}
			var lines []string
			for k := range 5 {
				if v, ok := want[k]; ok && v >= 0 {
					lines = append(lines, fmt.Sprint(k, v))
				}
			}
			expect(t, scan(table, "", ""), lines...)
		}
		must(table.Verify(ctx, paimon.VerifyOptions{}))
	}
}

func TestWrittenRowsAreHeldToThePrimaryKey(t *testing.T) {
	t.Parallel()
	for _, settings := range keyedSettings {
		table := createKeyed(t, csv("k,v", "1,a", "2,b", "3,c"), settings...)
		for says, c := range map[string]struct{ clause, row string }{
			"k = 2, which another row of the table has": {"NOT MATCHED THEN INSERT *", "2,new"},
			"k = 3, which another row of the table has": {update, "3,a"},
			"two of the rows to be written":             {"NOT MATCHED BY SOURCE THEN UPDATE SET k = 9", "1,a"},
		} {
			refuses(t, table, saved(t, "k,v", c.row), on("v", c.clause), graft.ErrInput, says)
		}
		if _, err := graft.Append(ctx, table, csv("k,v", "4,d", "1,e"), graft.AppendOptions{}); !errors.Is(err, graft.ErrInput) {
			t.Fatalf("an append of a key that exists gives %v", err)
		}
		// Keys may change places, and a deleted one is free at once.
		must(graft.Merge(ctx, table, csv("k,v", "2,a", "1,b", "0,c", "3,d"), on("v", "MATCHED AND s.k = 0 THEN DELETE", update, "NOT MATCHED THEN INSERT *")))
		expect(t, scan(table, "", ""), `1 "b"`, `2 "a"`, `3 "d"`)
		must(table.Verify(ctx, paimon.VerifyOptions{}))
	}
}

// The other writer's record is of no key that the merge matches on, so only its bucket's job can see it.
func TestRacesForAPrimaryKey(t *testing.T) {
	t.Parallel()
	for _, settings := range keyedSettings {
		for _, deletesAgain := range []bool{false, true} {
			table := createKeyed(t, csv("k,v", "1,a", "2,b"), settings...)
			spec := on("v")
			raced := false
			spec.Options.Progress = func(stage string, done, total int) {
				if stage != "writing buckets" || done < total || raced {
					return
				}
				raced = true
				must(graft.Merge(ctx, table, csv("k,v", "7,other", "8,other"), on("k")))
				if deletesAgain {
					must(graft.Merge(ctx, table, csv("k", "7"), on("k", remove)))
				}
			}
			_, err := graft.Merge(ctx, table, csv("k,v", "7,mine"), spec)
			want := `7 "mine"`
			if !deletesAgain {
				want = `7 "other"`
			}
			if errors.Is(err, graft.ErrInput) == deletesAgain || deletesAgain && err != nil {
				t.Fatalf("%v, %t: got %v", settings, deletesAgain, err)
			}
			expect(t, scan(table, "", ""), `1 "a"`, `2 "b"`, want, `8 "other"`)
			must(table.Verify(ctx, paimon.VerifyOptions{}))
		}
	}
}

func TestSequenceField(t *testing.T) {
	t.Parallel()
	table := createKeyed(t, csv("k,at,v", "1,5,a", "2,5,b", "3,5,c"), "sequence.field=at")
	refuses(t, table, saved(t, "k,at,v", "1,4,late"), on("k"), graft.ErrInput, "WHEN MATCHED AND s.at >= t.at")
	refuses(t, table, saved(t, "k,at,v", "1,,late"), on("k"), graft.ErrInput, "k = 1 is older")
	must(graft.Merge(ctx, table, csv("k,at,v", "1,6,newer", "3,5,same"), on("k")))
	must(graft.Merge(ctx, table, csv("k", "2"), on("k", remove)))
	refuses(t, table, saved(t, "k,at,v", "2,4,late"), on("k"), graft.ErrInput, "k = 2 is older")
	expect(t, scan(table, "", ""), `1 6 "newer"`, `3 5 "same"`)

	table = createKeyed(t, csv("k,at", "1,5"), "sequence.field=at", "sequence.field.sort-order=descending")
	refuses(t, table, saved(t, "k,at", "1,6"), on("k"), graft.ErrInput, "s.at <= t.at")
	must(graft.Merge(ctx, table, csv("k,at", "1,4"), on("k")))
	expect(t, scan(table, "", ""), "1 4")
}

func TestIgnoreDeleteRefusesEveryRetraction(t *testing.T) {
	t.Parallel()
	table := createKeyed(t, csv("k,v", "1,a"), "ignore-delete=true")
	refuses(t, table, saved(t, "k,v", "1,a"), on("k", remove), graft.ErrUnsupported, "ignore-delete")
	refuses(t, table, saved(t, "k,v", "2,a"), on("v"), graft.ErrUnsupported, "ignore-delete")
	must(graft.Merge(ctx, table, csv("k,v", "1,b"), on("k")))
	expect(t, scan(table, "", ""), `1 "b"`)
}

// A small limit on a file's rows makes more sorted runs than are merged at once.
func TestManySortedRuns(t *testing.T) {
	t.Parallel()
	const n = 140
	rows, want := []string{"k,v"}, []string{}
	for _, k := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
		rows = append(rows, fmt.Sprintf("key-with-a-long-prefix-%d,%d", k, k))
		want = append(want, fmt.Sprintf(`"key-with-a-long-prefix-%d" %d`, k, k))
	}
	slices.Sort(want)
	for _, setting := range []string{"bucket=1", "dynamic-bucket.target-row-num=100"} {
		table := createKeyed(t, csv("k,v", "key-with-a-long-prefix-0,-1"), setting)
		spec := on("k")
		spec.Options.MaxRowsPerFile = 3
		spec.Duplicates = graft.DuplicatesAllow
		refuses(t, table, saved(t, append(rows[:n:n], rows[1])...), spec, graft.ErrInput, "two of the rows")
		must(graft.Merge(ctx, table, csv(rows...), spec))
		expect(t, scan(table, "", ""), want...)
		must(table.Verify(ctx, paimon.VerifyOptions{}))
	}
}

func TestCompactionOfABucket(t *testing.T) {
	t.Parallel()
	for _, settings := range keyedSettings {
		table := createKeyed(t, csv("k,v", "1,a", "2,b", "3,c", "4,d"), settings...)
		must(graft.Merge(ctx, table, csv("k,v", "1,x", "2,", "5,y"), on("k", "MATCHED AND s.v IS NULL THEN DELETE", update, "NOT MATCHED THEN INSERT *")))
		limited := on("k", remove)
		limited.MaxDeleted = "49%"
		refuses(t, table, saved(t, "k", "1", "3"), limited, graft.ErrInput, "2 of the table's 4 rows")
		if r := must(table.Compact(ctx, paimon.CompactOptions{})); !r.Committed {
			t.Fatalf("%v: got %+v", settings, r)
		}
		expect(t, scan(table, "", ""), `1 "x"`, `3 "c"`, `4 "d"`, `5 "y"`)
		if info := must(table.Info(ctx)); info.Rows != 4 || info.DeletedRows != 0 || must(table.Compact(ctx, paimon.CompactOptions{})).Committed {
			t.Fatalf("%v: got %+v", settings, info)
		}
		must(table.Restore(ctx, 1, paimon.RestoreOptions{}))
		expect(t, scan(table, "", ""), `1 "a"`, `2 "b"`, `3 "c"`, `4 "d"`)
	}
}

func TestKeyedTablesThatAreNotMade(t *testing.T) {
	t.Parallel()
	key := []string{"k"}
	for says, options := range map[string]paimon.CreateOptions{
		`no column "id" for the primary key`: {PrimaryKey: []string{"id"}},
		"must be part of the primary key":    {PrimaryKey: key, PartitionBy: []string{"v"}},
		"only partition keys":                {PrimaryKey: key, PartitionBy: key},
		"the primary key v = ":               {PrimaryKey: []string{"v"}},
		"only columns of the primary key":    {PrimaryKey: key, Options: map[string]string{"bucket": "2", "bucket-key": "v"}},
		"need buckets":                       {PrimaryKey: key, Options: map[string]string{"bucket-key": "k"}},
		`names the column "at"`:              {PrimaryKey: key, Options: map[string]string{"sequence.field": "at"}},
		"must be deduplicate":                {PrimaryKey: key, Options: map[string]string{"merge-engine": "first-row"}},
		"row-tracking.enabled":               {PrimaryKey: key, Options: map[string]string{"row-tracking.enabled": "true"}},
		"sequence.field needs a primary key": {Options: map[string]string{"sequence.field": "v"}},
	} {
		path := filepath.Join(t.TempDir(), "t")
		_, _, err := paimon.Create(ctx, path, csv("k,v", "1,a", "2,a"), options)
		if _, openErr := paimon.Open(ctx, path); err == nil || !strings.Contains(err.Error(), says) || !errors.Is(openErr, os.ErrNotExist) {
			t.Errorf("got %v and %v, want %q", err, openErr, says)
		}
	}
}

func TestUpkeepOfAPrimaryKeyTable(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	rows := []string{"k,n"}
	for k := range 10_000 {
		rows = append(rows, fmt.Sprintf("%d,%d", k, random.Int64()))
	}
	for _, setting := range []string{"changelog-producer=input", "deletion-vectors.enabled=true"} {
		table := createKeyed(t, csv(rows...), setting)
		first := must(table.Usage(ctx))
		batch := func(i int) graft.Result {
			spec := on("k", "MATCHED AND s.n = 0 THEN DELETE", update, "NOT MATCHED THEN INSERT *")
			spec.CommitID = fmt.Sprint("batch", i)
			return must(graft.Merge(ctx, table, csv("k,n", fmt.Sprint(i, ",0"), fmt.Sprint(i*150+99, ",1"), fmt.Sprint(-i-1, ",1")), spec))
		}
		for i := range 50 {
			batch(i)
		}
		before, grown := scan(table, "", ""), must(table.Usage(ctx))
		must(table.Compact(ctx, paimon.CompactOptions{}))
		must(table.Cleanup(ctx, allVersions))
		last := must(table.Usage(ctx))
		if grown.TotalBytes < 3*first.LiveBytes || last.TotalBytes > first.LiveBytes*3/2 || len(first.Due)+len(last.Due) > 0 || len(grown.Due) == 0 {
			t.Errorf("with %s the table had %+v, then %+v, and now %+v", setting, first, grown, last)
		}
		for i := range 50 {
			if r := batch(i); !r.Replayed {
				t.Fatalf("batch %d gave %+v", i, r)
			}
		}
		expect(t, scan(table, "", ""), before...)
	}
}

// The numbers of the first two files lie so far below the last that a merge does not read them.
func TestUpdatesOfRowsWhoseNumbersAreNotRead(t *testing.T) {
	t.Parallel()
	rows := []string{"k,v"}
	for k := range 24_000 {
		rows = append(rows, fmt.Sprint(k, ",0"))
	}
	options := paimon.CreateOptions{PrimaryKey: []string{"k"}, MaxRowsPerFile: 6_000, Options: map[string]string{"bucket": "1"}}
	table := create(t, options, csv(rows...))
	for turn := 1; turn <= 3; turn++ {
		must(graft.Merge(ctx, table, csv("k,v", "0,1", "5999,1", "6001,1", "23000,1"), on("k", "MATCHED THEN UPDATE SET v = t.v + s.v")))
		expect(t, scan(table, "v", "v > 0 OR k IN (0, 5999, 6001, 23000)"), slices.Repeat([]string{fmt.Sprint(turn)}, 4)...)
		added := manifestsOf(table, func(s meta.Snapshot) []string { return []string{s.Delta} })
		if file := added[0].File; len(added) != 1 || file.MinSequence != int64(5999+turn) || file.MaxSequence != int64(23000+turn) {
			t.Fatalf("merge %d added %+v", turn, added)
		}
	}
}
