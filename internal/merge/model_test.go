package merge_test

import (
	"encoding/json"
	"errors"
	"slices"

	. "github.com/lakegraft/graft"
	. "github.com/lakegraft/graft/internal/table/tabletest"
)

// The model applies the rules of a merge one row at a time, with no care for speed.

type modelRow struct {
	Record
	id, created, updated int
}

type modelClause struct {
	sql       string
	kind      string // "matched", "new" or "absent"
	condition func(t, s Record) bool
	// action returns the new row, or false to delete it. Nil does nothing.
	action func(t, s Record) (Record, bool)
}

type modelMerge struct {
	key        []int
	nullSafe   bool
	residual   func(t, s Record) bool
	duplicates Duplicates
	clauses    []modelClause
	scope      []int
}

type model struct {
	rows            []modelRow
	version, nextID int
	// narrow says that the table has no ts column yet, which the next merge adds.
	narrow bool
	// keyed says that k is the table's primary key.
	keyed bool
}

var errModelRefuses = errors.New("the model refuses this merge")

func greater(a, b any) bool { return a != nil && b != nil && a.(int) > b.(int) }

func (m *modelMerge) sameKey(a, b Record) bool { return m.same(m.key, a, b) }

func (m *modelMerge) same(columns []int, a, b Record) bool {
	return !slices.ContainsFunc(columns, func(c int) bool { return a[c] != b[c] || a[c] == nil && (!m.nullSafe || !slices.Contains(m.key, c)) })
}

func (m *modelMerge) inScope(t Record, source []Record) bool {
	return m.scope == nil || slices.ContainsFunc(source, func(s Record) bool { return m.same(m.scope, t, s) })
}

func (m *modelMerge) deduplicate(source []Record) (kept []Record, err error) {
	for i, s := range source {
		loses := false
		for j, other := range source {
			if i == j || !m.sameKey(s, other) {
				continue
			}
			switch m.duplicates {
			case DuplicatesError:
				return nil, errModelRefuses
			case DuplicatesFirst:
				loses = loses || j < i
			case DuplicatesLast:
				loses = loses || j > i
			case DuplicatesMax("ts"):
				loses = loses || greater(other[ColTS], s[ColTS]) || s[ColTS] == nil && other[ColTS] != nil || other[ColTS] == s[ColTS] && j > i
			}
		}
		if !loses {
			kept = append(kept, s)
		}
	}
	return kept, nil
}

func (m *modelMerge) actionFor(kind string, t, s Record) func(t, s Record) (Record, bool) {
	for _, c := range m.clauses {
		if c.kind == kind && (c.condition == nil || c.condition(t, s)) {
			return c.action
		}
	}
	return nil
}

// apply changes the model only if the merge succeeds.
func (table *model) apply(m *modelMerge, all []Record) (r Result, err error) {
	source, err := m.deduplicate(all)
	if err != nil {
		return r, err
	}
	r.Duplicates = int64(len(all) - len(source))
	next, met := model{version: table.version + 1, nextID: table.nextID, keyed: table.keyed}, make([]bool, len(source))
	for _, t := range table.rows {
		var action func(t, s Record) (Record, bool)
		var with Record
		matched := false
		for i, s := range source {
			if !m.sameKey(t.Record, s) || m.residual != nil && !m.residual(t.Record, s) {
				continue
			}
			matched, met[i] = true, true
			if a := m.actionFor("matched", t.Record, s); a != nil && action != nil {
				return r, errModelRefuses
			} else if a != nil {
				action, with = a, s
			}
		}
		if matched {
			r.Matched++
			if action == nil {
				r.Unchanged++
			}
		} else if m.inScope(t.Record, all) {
			action = m.actionFor("absent", t.Record, Record{})
		}
		if action != nil {
			var stays bool
			t.Record, stays = action(t.Record, with)
			if !stays {
				r.Deleted++
				continue
			}
			r.Updated, t.updated = r.Updated+1, next.version
		}
		next.rows = append(next.rows, t)
	}
	for i, s := range source {
		if action := m.actionFor("new", Record{}, s); !met[i] && action != nil {
			row, _ := action(Record{}, s)
			next.rows = append(next.rows, modelRow{row, next.nextID, next.version, next.version})
			r.Inserted, next.nextID = r.Inserted+1, next.nextID+1
		}
	}
	seen := map[any]bool{nil: true}
	for _, row := range next.rows {
		if table.keyed && seen[row.Record[ColK]] {
			return r, errModelRefuses
		}
		seen[row.Record[ColK]] = true
	}
	r.Committed = r.Updated+r.Deleted+r.Inserted > 0 || table.narrow && len(all) > 0
	if r.Committed {
		*table = next
	}
	return r, nil
}

// texts returns the rows as fixture.scan does, with as much of their lineage as
// makes so many columns.
func (table *model) texts(columns int) (texts []string) {
	for _, row := range table.rows {
		text, _ := json.Marshal(append(row.Record[:], row.id, row.created, row.updated)[:max(columns, len(row.Record))])
		texts = append(texts, string(text))
	}
	return texts
}

func takeSource(_, s Record) (Record, bool) { return s, true }
func remove(_, _ Record) (Record, bool)     { return Record{}, false }

func add(a, b any) any {
	if a == nil || b == nil {
		return nil
	}
	return a.(int) + b.(int)
}

// The parts from which random clauses are made, by kind.
var (
	modelConditions = map[string][]modelClause{
		"matched": {
			{sql: "s.ts > t.ts", condition: func(t, s Record) bool { return greater(s[ColTS], t[ColTS]) }},
			{sql: "s.note = 'a'", condition: func(_, s Record) bool { return s[ColNote] == "a" }},
			{sql: "t.n IS DISTINCT FROM s.n", condition: func(t, s Record) bool { return t[ColN] != s[ColN] }},
			{sql: "t.note IS NULL OR s.n > 6", condition: func(t, s Record) bool { return t[ColNote] == nil || greater(s[ColN], 6) }},
		},
		"new": {
			{sql: "s.note <> 'a'", condition: func(_, s Record) bool { return s[ColNote] != nil && s[ColNote] != "a" }},
			{sql: "n > 4", condition: func(_, s Record) bool { return greater(s[ColN], 4) }},
		},
		"absent": {
			{sql: "t.n > 7", condition: func(t, _ Record) bool { return greater(t[ColN], 7) }},
			{sql: "note IS NULL", condition: func(t, _ Record) bool { return t[ColNote] == nil }},
		},
	}
	modelActions = map[string][]modelClause{
		"matched": {
			{sql: "UPDATE SET *", action: takeSource},
			{sql: "UPDATE SET *", action: takeSource},
			{sql: "UPDATE SET n = t.n + s.n", action: func(t, s Record) (Record, bool) { t[ColN] = add(t[ColN], s[ColN]); return t, true }},
			{sql: "UPDATE SET note = s.note, ts = t.n, n = t.ts", action: func(t, s Record) (Record, bool) {
				t[ColNote], t[ColTS], t[ColN] = s[ColNote], t[ColN], t[ColTS]
				return t, true
			}},
			{sql: "UPDATE SET k = s.k + 1", action: func(t, s Record) (Record, bool) { t[ColK] = add(s[ColK], 1); return t, true }},
			{sql: "DELETE", action: remove},
			{sql: "DO NOTHING"},
		},
		"new": {
			{sql: "INSERT *", action: takeSource},
			{sql: "INSERT *", action: takeSource},
			{sql: "INSERT (k, note) VALUES (s.k, 'new')", action: func(_, s Record) (Record, bool) { return Record{ColK: s[ColK], ColNote: "new"}, true }},
			{sql: "DO NOTHING"},
		},
		"absent": {
			{sql: "DELETE", action: remove},
			{sql: "UPDATE SET note = 'gone'", action: func(t, _ Record) (Record, bool) { t[ColNote] = "gone"; return t, true }},
		},
	}
	modelKinds = map[string]string{"matched": "MATCHED", "new": "NOT MATCHED", "absent": "NOT MATCHED BY SOURCE"}
)
