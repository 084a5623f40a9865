package graft

import (
	"encoding/json"
	"errors"
	"slices"
)

// The model applies the rules of a merge one row at a time, with no care for speed.

// record is a row of modelColumns. A value is nil, an int or a string.
type record [5]any

const modelColumns = "k:int64,name:string,n:int64,note:string,ts:int64"

const (
	colK = iota
	colName
	colN
	colNote
	colTS
)

type modelRow struct {
	record
	id, created, updated int
}

type modelClause struct {
	sql       string
	kind      string // "matched", "new" or "absent"
	condition func(t, s record) bool
	// action returns the new row, or false to delete it. Nil does nothing.
	action func(t, s record) (record, bool)
}

type modelMerge struct {
	key        []int
	nullSafe   bool
	residual   func(t, s record) bool
	duplicates Duplicates
	clauses    []modelClause
	scope      []int
}

type model struct {
	rows            []modelRow
	version, nextID int
	// narrow says that the table has no ts column yet, which the next merge adds.
	narrow bool
	// partitioned says that no update may change a name.
	partitioned bool
}

var errModelRefuses = errors.New("the model refuses this merge")

func greater(a, b any) bool { return a != nil && b != nil && a.(int) > b.(int) }

func (m *modelMerge) sameKey(a, b record) bool { return m.same(m.key, a, b) }

func (m *modelMerge) same(columns []int, a, b record) bool {
	return !slices.ContainsFunc(columns, func(c int) bool { return a[c] != b[c] || a[c] == nil && (!m.nullSafe || !slices.Contains(m.key, c)) })
}

func (m *modelMerge) inScope(t record, source []record) bool {
	return m.scope == nil || slices.ContainsFunc(source, func(s record) bool { return m.same(m.scope, t, s) })
}

func (m *modelMerge) deduplicate(source []record) (kept []record, err error) {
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
				loses = loses || greater(other[colTS], s[colTS]) || s[colTS] == nil && other[colTS] != nil || other[colTS] == s[colTS] && j > i
			}
		}
		if !loses {
			kept = append(kept, s)
		}
	}
	return kept, nil
}

func (m *modelMerge) actionFor(kind string, t, s record) func(t, s record) (record, bool) {
	for _, c := range m.clauses {
		if c.kind == kind && (c.condition == nil || c.condition(t, s)) {
			return c.action
		}
	}
	return nil
}

// apply changes the model only if the merge succeeds.
func (table *model) apply(m *modelMerge, all []record) (r Result, err error) {
	source, err := m.deduplicate(all)
	if err != nil {
		return r, err
	}
	r.Duplicates = int64(len(all) - len(source))
	next, met := model{version: table.version + 1, nextID: table.nextID, partitioned: table.partitioned}, make([]bool, len(source))
	for _, t := range table.rows {
		var action func(t, s record) (record, bool)
		var with record
		matched := false
		for i, s := range source {
			if !m.sameKey(t.record, s) || m.residual != nil && !m.residual(t.record, s) {
				continue
			}
			matched, met[i] = true, true
			if a := m.actionFor("matched", t.record, s); a != nil && action != nil {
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
		} else if m.inScope(t.record, all) {
			action = m.actionFor("absent", t.record, record{})
		}
		if action != nil {
			var stays bool
			name := t.record[colName]
			t.record, stays = action(t.record, with)
			if !stays {
				r.Deleted++
				continue
			}
			if table.partitioned && t.record[colName] != name {
				return r, errModelRefuses
			}
			r.Updated, t.updated = r.Updated+1, next.version
		}
		next.rows = append(next.rows, t)
	}
	for i, s := range source {
		if action := m.actionFor("new", record{}, s); !met[i] && action != nil {
			row, _ := action(record{}, s)
			next.rows = append(next.rows, modelRow{row, next.nextID, next.version, next.version})
			r.Inserted, next.nextID = r.Inserted+1, next.nextID+1
		}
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
		text, _ := json.Marshal(append(row.record[:], row.id, row.created, row.updated)[:max(columns, len(row.record))])
		texts = append(texts, string(text))
	}
	return texts
}

func takeSource(_, s record) (record, bool) { return s, true }
func remove(_, _ record) (record, bool)     { return record{}, false }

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
			{sql: "s.ts > t.ts", condition: func(t, s record) bool { return greater(s[colTS], t[colTS]) }},
			{sql: "s.note = 'a'", condition: func(_, s record) bool { return s[colNote] == "a" }},
			{sql: "t.n IS DISTINCT FROM s.n", condition: func(t, s record) bool { return t[colN] != s[colN] }},
			{sql: "t.note IS NULL OR s.n > 6", condition: func(t, s record) bool { return t[colNote] == nil || greater(s[colN], 6) }},
		},
		"new": {
			{sql: "s.note <> 'a'", condition: func(_, s record) bool { return s[colNote] != nil && s[colNote] != "a" }},
			{sql: "n > 4", condition: func(_, s record) bool { return greater(s[colN], 4) }},
		},
		"absent": {
			{sql: "t.n > 7", condition: func(t, _ record) bool { return greater(t[colN], 7) }},
			{sql: "note IS NULL", condition: func(t, _ record) bool { return t[colNote] == nil }},
		},
	}
	modelActions = map[string][]modelClause{
		"matched": {
			{sql: "UPDATE SET *", action: takeSource},
			{sql: "UPDATE SET *", action: takeSource},
			{sql: "UPDATE SET n = t.n + s.n", action: func(t, s record) (record, bool) { t[colN] = add(t[colN], s[colN]); return t, true }},
			{sql: "UPDATE SET note = s.note, ts = t.n, n = t.ts", action: func(t, s record) (record, bool) {
				t[colNote], t[colTS], t[colN] = s[colNote], t[colN], t[colTS]
				return t, true
			}},
			{sql: "UPDATE SET k = s.k + 1", action: func(t, s record) (record, bool) { t[colK] = add(s[colK], 1); return t, true }},
			{sql: "DELETE", action: remove},
			{sql: "DO NOTHING"},
		},
		"new": {
			{sql: "INSERT *", action: takeSource},
			{sql: "INSERT *", action: takeSource},
			{sql: "INSERT (k, note) VALUES (s.k, 'new')", action: func(_, s record) (record, bool) { return record{colK: s[colK], colNote: "new"}, true }},
			{sql: "DO NOTHING"},
		},
		"absent": {
			{sql: "DELETE", action: remove},
			{sql: "UPDATE SET note = 'gone'", action: func(t, _ record) (record, bool) { t[colNote] = "gone"; return t, true }},
		},
	}
	modelKinds = map[string]string{"matched": "MATCHED", "new": "NOT MATCHED", "absent": "NOT MATCHED BY SOURCE"}
)
