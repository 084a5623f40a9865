package diff_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"

	. "github.com/lakegraft/graft"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

func diffOf(f Fixture, from, to uint64, options DiffOptions) array.RecordReader {
	f.T.Helper()
	reader := Must(Diff(context.Background(), f, from, to, options))(f.T)
	f.T.Cleanup(reader.Release)
	return reader
}

// changesOf returns a diff's rows, each as its cells in JSON.
func changesOf(f Fixture, from, to uint64, options DiffOptions) (rows [][]string) {
	f.T.Helper()
	reader := diffOf(f, from, to, options)
	for reader.Next() {
		for i := range int(reader.RecordBatch().NumRows()) {
			var cells []string
			for _, a := range reader.RecordBatch().Columns() {
				cells = append(cells, string(Must(json.Marshal(a.GetOneForMarshal(i)))(f.T)))
			}
			rows = append(rows, cells)
		}
	}
	return Must(rows, reader.Err())(f.T)
}

func applying(key string) Spec {
	spec := On(key, "MATCHED AND s._change = 'delete' THEN DELETE", "MATCHED AND s._change = 'update' THEN UPDATE SET *",
		"NOT MATCHED AND s._change = 'insert' THEN INSERT *", "MATCHED THEN ERROR", "NOT MATCHED THEN ERROR")
	spec.IgnoreExtra, spec.NullSafe = true, true
	return spec
}

// randomVersions makes a history with upkeep and restores in it. If k is unique,
// it stays so.
func randomVersions(d Dice, t *testing.T, stable, unique bool) Fixture {
	keys := Pick(d, 5, 60, 400)
	start := d.Records(Pick(d, 0, 50, 200), keys)
	if unique {
		seen := map[any]int{}
		start = slices.DeleteFunc(start, func(r Record) bool { seen[r[ColK]]++; return seen[r[ColK]] > 1 })
	}
	f := Create(t, d.Source(t, start), lance.CreateOptions{NoStableRowIDs: !stable, MaxRowsPerFile: Pick(d, 0, 17, 70)})
	changeAtRandom(d, t, f, keys, unique)
	return f
}

// changeAtRandom restores only versions from the newest at its start on.
func changeAtRandom(d Dice, t *testing.T, f Fixture, keys int, unique bool) {
	first := f.Version()
	for range 5 {
		key := "k"
		if !unique {
			key = Pick(d, "k", "name")
		}
		spec := Pick(d, On(key), On(key, "MATCHED AND s.n < 4 THEN DELETE", "MATCHED THEN UPDATE SET n = s.ts"),
			On(key, "MATCHED THEN UPDATE SET k = s.k, note = s.note", "NOT MATCHED BY SOURCE AND t.ts = 1 THEN DELETE"))
		spec.Duplicates, spec.NullSafe, spec.AllowEmptySource = DuplicatesLast, unique, true
		spec.Options.WriteMode = WriteMode(Pick(d, "rows", "columns"))
		f.Merge(d.Source(t, d.Records(Pick(d, 1, 10, 120), keys)), spec)
		d.Upkeep(f, "k", "name", "ts")
		if d.IntN(10) == 0 {
			Must(f.Restore(context.Background(), first+d.Uint64N(1+f.Version()-first), lance.RestoreOptions{}))(t)
		}
	}
}

func TestMergingADiffGivesTheOtherVersion(t *testing.T) {
	t.Parallel()
	for _, seed := range Seeds(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			d := Dice{Rand: rand.New(rand.NewPCG(seed, 2))}
			key, stable, unique := "_rowid", true, false
			options := DiffOptions{Memory: Pick[int64](d, 0, 0, 16<<10)}
			if seed%2 == 0 {
				key, stable, unique, options.On = "k", d.IntN(2) == 0, true, []string{"k"}
			}
			f := randomVersions(d, t, stable, unique)
			for range 3 {
				from, to := 1+d.Uint64N(f.Version()), 1+d.Uint64N(f.Version())
				Must(f.Restore(context.Background(), from, lance.RestoreOptions{}))(t)
				f.Merge(source.FromReader(diffOf(f, from, to, options)), applying(key))
				f.Expect("", f.Rows(lance.ScanOptions{Version: to})...)
			}
		})
	}
}

// Whatever the key, and however often it repeats, a diff takes away exactly the
// rows that only one version has, and adds those of the other.
func TestDiffIsTheLeastChange(t *testing.T) {
	t.Parallel()
	for _, seed := range Seeds(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			d := Dice{Rand: rand.New(rand.NewPCG(seed, 3))}
			f := randomVersions(d, t, d.IntN(2) == 0, false)
			for range 6 {
				from, to := 1+d.Uint64N(f.Version()), 1+d.Uint64N(f.Version())
				columns := Pick(d, []string{"k", "name", "n", "note", "ts"}, []string{"k", "note"}, []string{"note", "ts"}, []string{"name"})
				surplus, n := map[string]int{}, len(columns)
				for version, sign := range map[uint64]int{from: -1, to: 1} {
					for _, row := range f.Rows(lance.ScanOptions{Version: version, Columns: columns}) {
						if from != to {
							surplus[row] += sign
						}
					}
				}
				account := func(cells []string, sign int) {
					row := "[" + strings.Join(cells, ",") + "]"
					surplus[row] -= sign
					if surplus[row]*sign < 0 {
						t.Fatalf("diff %d %d has %s once too often", from, to, row)
					}
				}
				lone := map[string]string{}
				for _, cells := range changesOf(f, from, to, DiffOptions{On: columns[:1], Columns: columns, Memory: Pick[int64](d, 0, 16<<10)}) {
					change, key := strings.Trim(cells[0], `"`), cells[1]
					if change != "delete" {
						account(cells[1:1+n], 1)
					}
					if change != "insert" {
						account(append([]string{key}, cells[1+n:]...), -1)
					}
					if change != "update" {
						if lone[key] != "" && lone[key] != change {
							t.Fatalf("diff %d %d both inserts and deletes the key %s", from, to, key)
						}
						lone[key] = change
					}
				}
				for row, left := range surplus {
					if left != 0 {
						t.Fatalf("diff %d %d lacks %s", from, to, row)
					}
				}
			}
		})
	}
}

func TestDiffReadsOnlyTheFragmentsThatDiffer(t *testing.T) {
	t.Parallel()
	for _, mode := range []WriteMode{"rows", "columns"} {
		f := Create(t, RowsOf(t, KV, `[1,"a"]`, `[2,"b"]`), lance.CreateOptions{})
		untouched := Must(filepath.Glob(filepath.Join(f.Path, "data", "*")))(t)
		f.Merge(RowsOf(t, KV, `[3,"c"]`, `[4,"d"]`, `[5,"e"]`), On("k"))
		spec := On("k", "MATCHED AND s.v IS NULL THEN DELETE", UpdateAll, "NOT MATCHED THEN INSERT *")
		spec.Options.WriteMode = mode
		f.Merge(RowsOf(t, KV, `[3,null]`, `[4,"x"]`, `[5,"e"]`, `[6,"f"]`), spec)
		Must(0, os.Remove(untouched[0]))(t)
		got := changesOf(f, 2, 3, DiffOptions{})
		slices.SortFunc(got, slices.Compare)
		if want := `[["delete" 2 3 "c" 3 "c"] ["insert" 5 6 "f" null null] ["update" 3 4 "x" 4 "d"]]`; fmt.Sprint(got) != want {
			t.Errorf("in %s mode got %s, want %s", mode, got, want)
		}
	}
}

// Branches give out the same fragment ids, row ids and version numbers for different things.
func TestMergingADiffGivesTheOtherBranch(t *testing.T) {
	t.Parallel()
	for _, seed := range Seeds(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			d := Dice{Rand: rand.New(rand.NewPCG(seed, 4))}
			stable := seed%3 > 0
			branches := []Fixture{randomVersions(d, t, stable, true)}
			for _, name := range []string{"a", "b"} {
				branch := Pick(d, branches...).Branch(name)
				branch.Start = branch.Version() - 1
				branches = append(branches, branch)
				changeAtRandom(d, t, branch, 400, true)
			}
			changeAtRandom(d, t, branches[0], 400, true)
			anyVersion := func(f Fixture) uint64 { return f.Start + 1 + d.Uint64N(f.Version()-f.Start) }
			for range 6 {
				order := d.Perm(len(branches))
				f, other := branches[order[0]], branches[order[1]]
				from, to := anyVersion(f), anyVersion(other)
				changes, err := Diff(t.Context(), f, from, to, DiffOptions{To: other})
				key := "_rowid"
				if errors.Is(err, ErrInput) {
					changes, key = diffOf(f, from, to, DiffOptions{To: other, On: []string{"k"}}), "k"
				} else {
					t.Cleanup(Must(changes, err)(t).Release)
				}
				// On a branch of its own, so that no row id is given out on those that are compared.
				scratch := Must(f.Lance().CreateBranch(t.Context(), fmt.Sprint("scratch", d.Uint64()), from))(t)
				merged := Open(t, Must(f.Lance().OpenBranch(t.Context(), scratch.Name))(t).Path())
				merged.Merge(source.FromReader(changes), applying(key))
				merged.Expect("", other.Rows(lance.ScanOptions{Version: to})...)
			}
		})
	}
}

func TestDiffAcrossBranchesReadsOnlyTheFragmentsThatDiffer(t *testing.T) {
	t.Parallel()
	f := Create(t, RowsOf(t, KV, `[1,"a"]`, `[2,"b"]`), lance.CreateOptions{})
	untouched := Must(filepath.Glob(filepath.Join(f.Path, "data", "*")))(t)
	branch := f.Branch("b")
	f.Merge(RowsOf(t, KV, `[3,"c"]`), On("k"))
	branch.Merge(RowsOf(t, KV, `[3,"x"]`), On("k"))
	Must(0, os.Remove(untouched[0]))(t)
	if got := changesOf(f, 2, 2, DiffOptions{To: branch, On: []string{"k"}}); fmt.Sprint(got) != `[["update" 3 "x" "c"]]` {
		t.Errorf("got %s", got)
	}
}
