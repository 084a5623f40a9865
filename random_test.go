package graft

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
)

type dice struct{ *rand.Rand }

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }

func (d dice) records(n, keys int) []record {
	orNull := func(value any) any { return pick(d, value, value, value, value, value, value, value, nil) }
	records := make([]record, n)
	for i := range records {
		name := strings.Repeat("é", d.IntN(2)*20) + fmt.Sprint(d.IntN(keys/2+1))
		records[i] = record{orNull(d.IntN(keys)), orNull(name), orNull(d.IntN(10)), orNull(pick(d, "a", "b", "")), orNull(d.IntN(6))}
	}
	return records
}

func (d dice) source(t *testing.T, records []record) Source {
	return sourceOf(t, schemaOf(modelColumns), d.batches(t, records)...)
}

// batches cuts records into batches of random sizes, empty ones too.
func (d dice) batches(t *testing.T, records []record) (batches []arrow.RecordBatch) {
	schema := schemaOf(modelColumns)
	for len(records) > 0 {
		rows := make([]string, min(len(records), pick(d, 0, 1, 7, 40, 1000)))
		for i := range rows {
			rows[i] = string(must(json.Marshal(records[i]))(t))
		}
		batches, records = append(batches, batchOf(t, schema, rows...)), records[len(rows):]
	}
	return batches
}

// merge returns a merge for the model, and the same in SQL.
func (d dice) merge() (*modelMerge, string) {
	m := &modelMerge{
		key:        pick(d, []int{colK}, []int{colK}, []int{colName}, []int{colName, colK}, []int{colTS, colK}),
		nullSafe:   d.IntN(4) == 0,
		duplicates: pick(d, DuplicatesError, DuplicatesFirst, DuplicatesFirst, DuplicatesLast, DuplicatesLast, DuplicatesMax("ts"), DuplicatesMax("ts"), DuplicatesAllow, DuplicatesAllow),
	}
	var terms []string
	for _, c := range m.key {
		name := schemaOf(modelColumns).Field(c).Name
		terms = append(terms, fmt.Sprintf("t.%s %s s.%[1]s", name, map[bool]string{false: "=", true: "IS NOT DISTINCT FROM"}[m.nullSafe]))
	}
	if d.IntN(4) == 0 {
		residual := pick(d, modelConditions["matched"]...)
		m.residual, terms = residual.condition, append(terms, "("+residual.sql+")")
	}
	text, closed := "MERGE INTO 'table' t USING 'source' s ON "+strings.Join(terms, " AND "), map[string]bool{}
	kinds := []string{"matched", "matched", "matched", "new", "new", "absent"}
	if d.IntN(6) == 0 { // the engine then keeps only some pairs of a repeated key
		kinds, m.duplicates = []string{"new", "new", "absent"}, DuplicatesAllow
	}
	for range 1 + d.IntN(5) {
		kind := pick(d, kinds...)
		if closed[kind] {
			continue
		}
		clause := pick(d, modelActions[kind]...)
		clause.kind, text = kind, text+" WHEN "+modelKinds[kind]
		closed[kind] = d.IntN(2) == 0 && (kind != "absent" || d.IntN(4) == 0)
		if !closed[kind] {
			condition := pick(d, modelConditions[kind]...)
			clause.condition, text = condition.condition, text+" AND "+condition.sql
		}
		m.clauses, text = append(m.clauses, clause), text+" THEN "+clause.sql
	}
	if _, has := closed["absent"]; has {
		m.scope = pick(d, nil, nil, m.key[:1], m.key[:1], []int{colN}, []int{colNote, colK})
	}
	return m, text
}

// addsTS says whether --add-columns would give a table that lacks it the ts column.
func addsTS(m *modelMerge, text string) bool {
	steers := slices.Contains(m.key, colTS) || m.duplicates == DuplicatesMax("ts")
	return strings.Contains(text, "t.ts") || strings.Contains(text, "*") && !steers && !strings.Contains(text, "s.ts")
}

// twice runs each task two times, last task first, as a cluster might. Only the
// source is read once, since it is a stream.
type twice struct{}

func (twice) Run(ctx context.Context, job *merge.Job, tasks []merge.Task, _ func()) (results []merge.Result, err error) {
	results = make([]merge.Result, len(tasks))
	for i, task := range slices.Backward(tasks) {
		for range 1 + min(1, job.Revision) {
			results[i], err = task.Run(ctx, job)
			if err != nil {
				return results, err
			}
		}
	}
	return results, nil
}

// tune changes everything that must not change the rows.
func (d dice) tune(o *merge.Options) {
	o.Workers, o.BatchRows, o.MaxRowsPerFile = pick(d, 1, 2, 5), pick(d, 0, 1, 3, 64), pick(d, 0, 0, 25)
	o.WriteMode = pick(d, merge.AutoMode, merge.RowMode, merge.ColumnsMode)
	o.UseIndex = pick(d, table.IndexAlways, table.IndexAlways, table.IndexNever, table.IndexIfCheaper)
	o.Memory, o.Partitions = pick[int64](d, 0, 0, 8<<10, 64<<10), pick(d, 0, 0, 3)
	o.Runner = pick[merge.Runner](d, nil, nil, merge.Goroutines(4), twice{})
}

func TestRandomMergesAgreeWithModel(t *testing.T) {
	t.Parallel()
	for _, seed := range seeds(170) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			runRandomHistory(t, dice{rand.New(rand.NewPCG(seed, 1))}, seed >= 120)
		})
	}
}

func runRandomHistory(t *testing.T, d dice, onPaimon bool) {
	keys := pick(d, 5, 60, 400, 5000)
	start, stable := d.records(pick(d, 0, 3, 50, 200), keys), d.IntN(3) > 0
	first, narrow := d.source(t, start), d.IntN(4) == 0
	if narrow {
		var rows []string
		for i := range start {
			start[i][colTS], rows = nil, append(rows, string(must(json.Marshal(start[i][:colTS]))(t)))
		}
		first = rowsOf(t, strings.TrimSuffix(modelColumns, ",ts:int64"), rows...)
	}
	h := &history{dice: d, keys: keys, past: map[int]*model{}, expected: &model{version: 1, nextID: len(start), narrow: narrow}}
	h.expected.partitioned = onPaimon && keys == 5
	switch {
	case h.expected.partitioned:
		h.fixture = createPaimon(t, first, paimon.CreateOptions{PartitionBy: []string{"name"}})
	case onPaimon:
		h.columns, h.fixture = "k,name,n,note,ts,_rowid", createPaimon(t, first, paimon.CreateOptions{MaxRowsPerFile: pick(d, 0, 17, 70), Options: pick(d, nil, map[string]string{
			"manifest.merge-min-count": "3", "deletion-vectors.bitmap64": "true", "deletion-vector.index-file.target-size": "60 b", "metadata.stats-mode": "truncate(3)",
		})})
	default:
		h.fixture = create(t, first, lance.CreateOptions{
			StorageVersion: pick(d, "2.0", "2.1", "2.2"), NoStableRowIDs: !stable, MaxRowsPerFile: pick(d, 0, 17, 70),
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
	h.verify()
}

// interfere is what other writers do during a merge.
func (h *history) interfere() {
	if old := h.past[1+h.IntN(h.expected.version)]; h.isPaimon() && old != nil && h.IntN(2) == 0 {
		// Only the files tell a restore of a Paimon table from any other commit.
		must(h.Restore(context.Background(), uint64(old.version), lance.RestoreOptions{}))(h.t)
		h.expected.rows, h.expected.version = old.rows, h.expected.version+1
		return
	}
	h.upkeep()
	h.merge(false)
	h.upkeep()
}

// upkeep may do something to the table that changes no row.
func (h *history) upkeep() {
	if h.isPaimon() {
		return
	}
	switch ctx := context.Background(); h.IntN(8) {
	case 0, 1:
		must(h.CreateIndex(ctx, pick(h.dice, "k", "name", map[bool]string{false: "ts", true: "n"}[h.expected.narrow]), lance.IndexOptions{Type: pick(h.dice, "btree", "bitmap"), Replace: true}))(h.t)
	case 2:
		must(h.OptimizeIndexes(ctx, lance.OptimizeOptions{Mode: pick(h.dice, "append", "merge")}))(h.t)
	case 3:
		must(h.Compact(ctx, lance.CompactOptions{}))(h.t)
	}
	h.expected.version = int(h.version())
}

// history is a table and its model, which take the same random merges.
type history struct {
	dice
	fixture
	expected *model
	keys     int
	columns  string
	past     map[int]*model // by version
}

// merge runs one merge. If it is raced, another one commits after it has read
// the table, and the result must be that of the two in turn.
func (h *history) merge(raced bool) {
	t := h.t.(*testing.T)
	m, text := h.dice.merge()
	for h.expected.narrow && !addsTS(m, text) {
		m, text = h.dice.merge()
	}
	rows := h.records(pick(h.dice, 0, 1, 3, 10, 120), h.keys)
	spec := must(ParseSQL(text))(t).Spec
	spec.Duplicates, spec.AllowEmptySource, spec.AddColumns = m.duplicates, true, h.expected.narrow
	for _, c := range m.scope {
		spec.Scope = append(spec.Scope, Key{Table: schemaOf(modelColumns).Field(c).Name})
	}
	request, options, err := spec.translate()
	if err != nil {
		t.Fatal(err)
	}
	h.tune(&options)
	if h.isPaimon() {
		options.WriteMode = merge.AutoMode
	}
	ctx := context.Background()
	if raced {
		ctx = store.WithWrapper(ctx, func(s store.Store) store.Store {
			return beforeCommit{s, &raced, h.interfere}
		})
	}
	var got cluster.Report
	if h.IntN(6) == 0 {
		options.Runner, options.Apart = nil, true
		saved := filesOf(t, schemaOf(modelColumns), h.batches(t, rows)...)
		got, err = cluster.Merge(ctx, pipedCluster(shaky), table.Of(h.Table), feed.RecipeOf(saved), feed.Shape{}, request, options)
	} else {
		got.Outcome, err = merge.Merge(ctx, table.Of(h.Table), feed.OpenerOf(h.source(t, rows)), request, options)
	}
	t.Logf("%s\n  %s, scope %v, %d rows, %+v", text, m.duplicates, m.scope, len(rows), options)
	if got.SchemaFirst && !h.isPaimon() {
		h.expected.version++
	}
	want, refusal := h.expected.apply(m, rows)
	switch counts := (merge.Counts{Matched: want.Matched, Updated: want.Updated, Deleted: want.Deleted, Inserted: want.Inserted, Unchanged: want.Unchanged, Duplicates: want.Duplicates}); {
	case refusal != nil && !errors.Is(err, ErrInput), refusal == nil && err != nil:
		t.Fatalf("got the error %v, want %v", err, refusal)
	case refusal == nil && (got.Counts != counts || got.Committed != want.Committed):
		t.Fatalf("got %+v, want %+v", got, want)
	}
	if version := h.version(); version != uint64(h.expected.version) {
		t.Fatalf("the table is at version %d, want %d", version, h.expected.version)
	}
	if !h.expected.narrow {
		h.past[h.expected.version] = new(*h.expected)
		h.expect(h.columns, h.expected.texts(strings.Count(h.columns, ",")+1)...)
	}
}

// beforeCommit calls other just before the first manifest is stored.
type beforeCommit struct {
	store.Store
	pending *bool
	other   func()
}

func (s beforeCommit) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if *s.pending {
		*s.pending = false
		s.other()
	}
	return s.Store.PutIfAbsent(ctx, name, data)
}
