package merge_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/cluster/mergejob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/internal/table"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/internal/work"
	"github.com/lakegraft/graft/lance"
)

// randomMerge returns a merge for the model, and the same in SQL. With upsert, its
// first two clauses update and insert every source row.
func randomMerge(d Dice, upsert bool) (*modelMerge, string) {
	m := &modelMerge{
		key:        Pick(d, []int{ColK}, []int{ColK}, []int{ColName}, []int{ColName, ColK}, []int{ColTS, ColK}),
		nullSafe:   d.IntN(4) == 0,
		duplicates: Pick(d, DuplicatesError, DuplicatesFirst, DuplicatesFirst, DuplicatesLast, DuplicatesLast, DuplicatesMax("ts"), DuplicatesMax("ts"), DuplicatesAllow, DuplicatesAllow),
	}
	var terms []string
	for _, c := range m.key {
		name := SchemaOf(RecordColumns).Field(c).Name
		terms = append(terms, fmt.Sprintf("t.%s %s s.%[1]s", name, map[bool]string{false: "=", true: "IS NOT DISTINCT FROM"}[m.nullSafe]))
	}
	if d.IntN(4) == 0 {
		residual := Pick(d, modelConditions["matched"]...)
		m.residual, terms = residual.condition, append(terms, "("+residual.sql+")")
	}
	text, closed := "MERGE INTO 'table' t USING 'source' s ON "+strings.Join(terms, " AND "), map[string]bool{}
	kinds := []string{"matched", "matched", "matched", "new", "new", "absent"}
	if d.IntN(6) == 0 { // the engine then keeps only some pairs of a repeated key
		kinds, m.duplicates = []string{"new", "new", "absent"}, DuplicatesAllow
	}
	for i := 0; upsert && i < 2; i++ {
		kind := []string{"matched", "new"}[i]
		clause := modelActions[kind][0]
		clause.kind = kind
		closed[kind] = true
		m.clauses = append(m.clauses, clause)
		text += " WHEN " + modelKinds[kind] + " THEN " + clause.sql
	}
	for range 1 + d.IntN(5) {
		kind := Pick(d, kinds...)
		if closed[kind] {
			continue
		}
		clause := Pick(d, modelActions[kind]...)
		clause.kind, text = kind, text+" WHEN "+modelKinds[kind]
		closed[kind] = d.IntN(2) == 0 && (kind != "absent" || d.IntN(4) == 0)
		if !closed[kind] {
			condition := Pick(d, modelConditions[kind]...)
			clause.condition, text = condition.condition, text+" AND "+condition.sql
		}
		m.clauses, text = append(m.clauses, clause), text+" THEN "+clause.sql
	}
	if _, has := closed["absent"]; has {
		m.scope = Pick(d, nil, nil, m.key[:1], m.key[:1], []int{ColN}, []int{ColNote, ColK})
	}
	return m, text
}

// addsTS says whether --add-columns would give a table that lacks it the ts column.
func addsTS(m *modelMerge, text string) bool {
	steers := slices.Contains(m.key, ColTS) || m.duplicates == DuplicatesMax("ts")
	return strings.Contains(text, "t.ts") || strings.Contains(text, "*") && !steers && !strings.Contains(text, "s.ts")
}

// twice runs each task two times, last task first, as a cluster might. Only the
// source is read once, since it is a stream.
type twice struct{}

func (twice) Run(ctx context.Context, job work.Job, tasks []work.Task, _ func()) (results []work.Result, err error) {
	results = make([]work.Result, len(tasks))
	for i, t := range slices.Backward(tasks) {
		for range 1 + min(1, job.(*task.Job).Revision) {
			results[i], err = job.Run(ctx, t, func() {})
			if err != nil {
				return results, err
			}
		}
	}
	return results, nil
}

// tune changes everything that must not change the rows.
func tune(d Dice, o *merge.Options) {
	o.Workers, o.BatchRows, o.MaxRowsPerFile = Pick(d, 1, 2, 5), Pick(d, 0, 1, 3, 64), Pick(d, 0, 0, 25)
	o.WriteMode = Pick(d, merge.AutoMode, merge.RowMode, merge.ColumnsMode)
	o.UseIndex = Pick(d, table.IndexAlways, table.IndexAlways, table.IndexNever, table.IndexIfCheaper)
	o.Memory, o.Partitions = Pick[int64](d, 0, 0, 8<<10, 64<<10), Pick(d, 0, 0, 3)
	o.RegroupAbove = 1 // on a cluster, wherever that saves reads
	o.Runner = Pick[work.Runner](d, nil, nil, work.Goroutines(4), twice{})
}

func TestRandomMergesAgreeWithModel(t *testing.T) {
	t.Parallel()
	// The first seeds are Lance's, the next those of Paimon's default kind, and the rest take all kinds in turn.
	for _, seed := range Seeds(210) {
		kind := Kinds[min(seed/100, 1)]
		if seed >= 125 {
			kind = Kinds[1+seed%uint64(len(Kinds)-1)]
		}
		t.Run(fmt.Sprint(kind.Name, "/", seed), func(t *testing.T) {
			t.Parallel()
			runRandomHistory(t, Dice{Rand: rand.New(rand.NewPCG(seed, 1))}, kind)
		})
	}
}

func runRandomHistory(t *testing.T, d Dice, kind Kind) {
	onPaimon := kind.Format == "paimon"
	keys := Pick(d, 5, 60, 400, 5000)
	start, stable := d.Records(Pick(d, 0, 3, 50, 200), keys), d.IntN(3) > 0
	if kind.Keyed {
		start = withUniqueKeys(start)
	}
	first, narrow := d.Source(t, start), d.IntN(4) == 0
	if narrow {
		var rows []string
		for i := range start {
			start[i][ColTS], rows = nil, append(rows, string(Must(json.Marshal(start[i][:ColTS]))(t)))
		}
		first = RowsOf(t, strings.TrimSuffix(RecordColumns, ",ts:int64"), rows...)
	}
	h := &history{Dice: d, keys: keys, past: map[int]*model{}, expected: &model{version: 1, nextID: len(start), narrow: narrow, keyed: kind.Keyed}}
	switch {
	case onPaimon && keys <= 60 && d.IntN(3) > 0:
		h.Fixture = kind.Create(t, first, "k", registry.CreateOptions{PartitionBy: []string{map[int]string{5: "name", 60: "note"}[keys]}})
	case onPaimon:
		if kind.StableIDs {
			h.columns = "k,name,n,note,ts,_rowid"
		}
		h.Fixture = kind.Create(t, first, "k", registry.CreateOptions{MaxRowsPerFile: Pick(d, 0, 17, 70), Options: Pick(d, nil, map[string]string{
			"manifest.merge-min-count": "3", "deletion-vectors.bitmap64": "true", "deletion-vector.index-file.target-size": "60 b", "metadata.stats-mode": "truncate(3)",
		})})
	default:
		h.Fixture = Create(t, first, lance.CreateOptions{
			StorageVersion: Pick(d, "2.0", "2.1", "2.2"), NoStableRowIDs: !stable, MaxRowsPerFile: Pick(d, 0, 17, 70),
		})
	}
	for i, r := range start {
		h.expected.rows = append(h.expected.rows, modelRow{r, i, 1, 1})
	}
	if stable && !onPaimon {
		h.columns = "k,name,n,note,ts,_rowid,_row_created_at_version,_row_last_updated_at_version"
	}
	for range 5 {
		h.upkeep()
		h.merge(d.IntN(3) == 0)
	}
	h.MustVerify()
}

// withUniqueKeys leaves out the records whose k is NULL, or that of an earlier one.
func withUniqueKeys(records []Record) []Record {
	seen := map[any]bool{nil: true}
	return slices.DeleteFunc(records, func(r Record) bool {
		repeated := seen[r[ColK]]
		seen[r[ColK]] = true
		return repeated
	})
}

// interfere is what other writers do during a merge.
func (h *history) interfere() {
	if old := h.past[1+h.IntN(h.expected.version)]; h.IsPaimon() && old != nil && h.IntN(2) == 0 {
		// Only the files tell a restore of a Paimon table from any other commit.
		Must(h.Restore(context.Background(), uint64(old.version), lance.RestoreOptions{}))(h.T)
		h.expected.rows, h.expected.version = old.rows, h.expected.version+1
		return
	}
	h.upkeep()
	h.merge(false)
	h.upkeep()
}

// upkeep may do something to the table that changes no row.
func (h *history) upkeep() {
	if h.IsPaimon() {
		if h.IntN(4) == 0 {
			h.expected.version = int(Must(h.Compact(context.Background(), lance.CompactOptions{TargetRows: Pick(h.Dice, 0, 10)}))(h.T).Version)
		}
		return
	}
	h.Upkeep(h.Fixture, "k", "name", map[bool]string{false: "ts", true: "n"}[h.expected.narrow])
	h.expected.version = int(h.Version())
}

// history is a table and its model, which take the same random merges.
type history struct {
	Dice
	Fixture
	expected *model
	keys     int
	columns  string
	past     map[int]*model // by version
	upserts  bool           // as in randomMerge
	// wasRaced says that new rows may have other ids than those that the model counts off.
	wasRaced bool
}

// merge runs one merge. If it is raced, others commit just before its first few commits,
// and the result must be that of all in turn.
func (h *history) merge(raced bool) {
	t := h.T.(*testing.T)
	m, text := randomMerge(h.Dice, h.upserts)
	for h.expected.narrow && !addsTS(m, text) {
		m, text = randomMerge(h.Dice, h.upserts)
	}
	rows := h.Records(Pick(h.Dice, 0, 1, 3, 10, 120), h.keys)
	if h.expected.keyed && h.IntN(8) > 0 { // or nearly every merge would be refused
		rows = withUniqueKeys(rows)
	}
	spec := Must(ParseSQL(text))(t).Spec
	spec.Duplicates, spec.AllowEmptySource, spec.AddColumns = m.duplicates, true, h.expected.narrow
	for _, c := range m.scope {
		spec.Scope = append(spec.Scope, Key{Table: SchemaOf(RecordColumns).Field(c).Name})
	}
	request, options := translate(h.Fixture, spec)
	tune(h.Dice, &options)
	if h.IsPaimon() {
		options.WriteMode = merge.AutoMode
	}
	ctx := context.Background()
	if raced {
		h.wasRaced = true
		races := Pick(h.Dice, 1, 1, 2, 3)
		if h.expected.narrow { // the model cannot follow a race between the new column and the rows
			races = 1
		}
		ctx = storetest.WithHook(ctx, func(s store.Store) store.Store {
			return beforeCommit{s, &races, h.interfere}
		})
	}
	var got mergejob.Report
	var err error
	distributed := h.IntN(6) == 0
	options.AlwaysDefer = h.IntN(3) == 0 || h.upserts && h.IntN(2) == 0
	var saved Source
	switch {
	case options.AlwaysDefer && (!distributed || h.IntN(2) == 0):
		saved = parquetFilesOf(t, SchemaOf(RecordColumns), h.Batches(t, rows)...)
	case distributed:
		saved = filesOf(t, SchemaOf(RecordColumns), h.Batches(t, rows)...)
	default:
		saved = h.Source(t, rows)
	}
	if distributed {
		options.Runner, options.Distributed = nil, true
		got, err = mergejob.Merge(ctx, pipedCluster(clustertest.Shaky), table.Of(h.Table), feed.RecipeOf(saved), feed.Projection{}, request, options)
	} else {
		got.Outcome, err = merge.Merge(ctx, table.Of(h.Table), feed.OpenerOf(saved, nil), request, options)
	}
	t.Logf("%s\n  %s, scope %v, %d rows, %+v", text, m.duplicates, m.scope, len(rows), options)
	if got.SchemaFirst && !h.IsPaimon() {
		h.expected.version++
	}
	firstID := h.expected.nextID
	want, refusal := h.expected.apply(m, rows)
	switch counts := (task.Counts{Matched: want.Matched, Updated: want.Updated, Deleted: want.Deleted, Inserted: want.Inserted, Unchanged: want.Unchanged, Duplicates: want.Duplicates}); {
	case refusal != nil && !errors.Is(err, ErrInput), refusal == nil && err != nil:
		t.Fatalf("got the error %v, want %v", err, refusal)
	case refusal == nil && (got.Counts != counts || got.Committed != want.Committed):
		t.Fatalf("got %+v, want %+v", got, want)
	}
	if version := h.Version(); version != uint64(h.expected.version) {
		t.Fatalf("the table is at version %d, want %d", version, h.expected.version)
	}
	if h.wasRaced && h.columns != "" && want.Inserted > 0 && refusal == nil {
		h.adoptIDs(firstID)
	}
	if !h.expected.narrow {
		h.past[h.expected.version] = new(*h.expected)
		h.Expect(h.columns, h.expected.texts(strings.Count(h.columns, ",")+1)...)
	}
}

// adoptIDs gives the model's rows from id first on the ids that they have in the table. A merge
// that has lost a race gives out fresh ids in another order, and may leave some unused.
func (h *history) adoptIDs(first int) {
	ids := map[string][]int{}
	taken := map[int]bool{}
	for _, row := range h.Rows(lance.ScanOptions{Columns: strings.Split(h.Spell("k,name,n,note,ts,_rowid"), ",")}) {
		cut := strings.LastIndex(row, ",")
		id := Must(strconv.Atoi(row[cut+1 : len(row)-1]))(h.T)
		if taken[id] {
			h.T.Fatalf("two rows have the id %d", id)
		}
		taken[id] = true
		if id >= first {
			ids[row[:cut]+"]"] = append(ids[row[:cut]+"]"], id)
		}
	}
	for i := range h.expected.rows {
		row := &h.expected.rows[i]
		values := string(Must(json.Marshal(row.Record))(h.T))
		if row.id >= first && len(ids[values]) > 0 {
			row.id, ids[values] = ids[values][0], ids[values][1:]
			h.expected.nextID = max(h.expected.nextID, row.id+1)
		}
	}
}

// beforeCommit calls other just before each of the first manifests is stored.
type beforeCommit struct {
	store.Store
	pending *int
	other   func()
}

func (s beforeCommit) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if *s.pending > 0 {
		*s.pending--
		s.other()
	}
	return s.Store.PutIfAbsent(ctx, name, data)
}
