package merge_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

// jsonFile saves lines as a file of JSON Lines, and returns its path.
func jsonFile(t *testing.T, lines ...string) string {
	return save(t, t.TempDir(), "s.jsonl", strings.Join(lines, "\n"))
}

// refuses checks that a merge is bad input, in some words, and leaves the table alone.
func refuses(f Fixture, rows Source, spec Spec, words ...string) {
	f.T.Helper()
	before := f.Version()
	_, err := Merge(f.T.Context(), f, rows, spec)
	if !errors.Is(err, ErrInput) || f.Version() != before {
		f.T.Fatalf("got %v at version %d, want a refusal at version %d", err, f.Version(), before)
	}
	for _, word := range words {
		if !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(word)) {
			f.T.Errorf("%q lacks %q", err, word)
		}
	}
}

const (
	deleteOnD = "MATCHED AND s.op = 'D' THEN DELETE"
	insertAll = "NOT MATCHED THEN INSERT *"
)

func TestAbsentFields(t *testing.T) {
	const columns = "id:int64,text:string,lang:string,at:xy"
	one, two := `[1,"a","en",{"x":1,"y":2}]`, `[2,"b","en",null]`
	type files = map[string]string
	lines := func(lines ...string) files { return files{"s.jsonl": strings.Join(lines, "\n")} }
	last := func(spec Spec) Spec { return With(spec, func(s *Spec) { s.Duplicates = DuplicatesLast }) }
	shaped := func(list, where string) Spec {
		return With(On("id"), func(s *Spec) { s.Select, s.SourceWhere = list, where })
	}
	// An outcome is the rows that stand in place of one and two, or the words of a refusal.
	type outcome struct{ rows, refusal []string }
	rows := func(rows ...string) outcome { return outcome{rows: rows} }
	refusal := func(words ...string) outcome { return outcome{refusal: words} }
	cases := map[string]struct {
		files              files
		spec               Spec
		strict, keep, null outcome // keep and null default to strict
	}{
		"a line lacks a field": {
			lines(`{"id":1,"text":"A"}`, `{"id":2,"lang":"fr"}`), On("id"), refusal("s.jsonl line", `column "`, "missing"),
			rows(`[1,"A","en",{"x":1,"y":2}]`, `[2,"b","fr",null]`), rows(`[1,"A",null,{"x":1,"y":2}]`, `[2,null,"fr",null]`),
		},
		"a file lacks a column": {
			files{"a.csv": "id,text\n1,A\n", "b.csv": "ID;Text;Lang\n2;B;fr\n"}, On("id"), refusal("a.csv line 2", `column "lang"`, `"en"`),
			rows(`[1,"A","en",{"x":1,"y":2}]`, `[2,"B","fr",null]`), rows(`[1,"A",null,{"x":1,"y":2}]`, `[2,"B","fr",null]`),
		},
		"a file lacks a folder's column": {
			files{"a.csv": "id\n1\n", "lang=fr/b.csv": "id\n2\n"}, On("id"), refusal("a.csv line 2", `column "lang"`),
			rows(one, `[2,"b","fr",null]`), rows(`[1,"a",null,{"x":1,"y":2}]`, `[2,"b","fr",null]`),
		},
		"a struct lacks a child": {
			lines(`{"id":1,"at":{"x":5}}`, `{"id":2,"at":{"y":6}}`), On("id"), refusal("line 1", `column "at.y"`),
			rows(`[1,"a","en",{"x":5,"y":2}]`, `[2,"b","en",{"x":null,"y":6}]`), rows(`[1,"a","en",{"x":5,"y":null}]`, `[2,"b","en",{"x":null,"y":6}]`),
		},
		"a struct in CSV lacks a child": {
			files{"s.csv": "id;at\n1;\"{\"\"x\"\":5}\"\n2;\"{\"\"y\"\":6}\"\n"}, On("id"), refusal("line 2", `column "at.y"`),
			rows(`[1,"a","en",{"x":5,"y":2}]`, `[2,"b","en",{"x":null,"y":6}]`), rows(`[1,"a","en",{"x":5,"y":null}]`, `[2,"b","en",{"x":null,"y":6}]`),
		},
		"every struct lacks a child": {
			files: lines(`{"id":1,"at":{"x":5}}`, `{"id":2,"at":null}`), spec: On("id"), strict: rows(`[1,"a","en",{"x":5,"y":2}]`, two),
		},
		"an explicit null": {
			files: lines(`{"id":1,"lang":null,"at":null}`, `{"id":2,"lang":"fr"}`), spec: On("id"), strict: rows(`[1,"a",null,null]`, `[2,"b","fr",null]`),
		},
		"an insert": {
			files: lines(`{"id":1,"lang":"fr"}`, `{"id":3}`), spec: On("id"), strict: rows(`[1,"a","fr",{"x":1,"y":2}]`, two, `[3,null,null,null]`),
		},
		"a delete has only its key": {
			files: lines(`{"id":1,"lang":"fr"}`, `{"id":2,"lang":"de"}`, `{"id":2,"op":"D"}`), spec: last(On("id", deleteOnD, UpdateAll)),
			strict: rows(`[1,"a","fr",{"x":1,"y":2}]`),
		},
		"an assignment by name": {
			lines(`{"id":1}`, `{"id":2,"code":"fr"}`), On("id", "MATCHED THEN UPDATE SET lang = upper(s.code)"), refusal("line 1", `column "lang"`),
			rows(one, `[2,"b","FR",null]`), rows(`[1,"a",null,{"x":1,"y":2}]`, `[2,"b","FR",null]`),
		},
		"a whole struct by name": {
			lines(`{"id":1,"at":{"x":5}}`), On("id", "MATCHED THEN UPDATE SET at = s.at"), refusal("line 1", `column "at.y"`),
			rows(`[1,"a","en",{"x":5,"y":2}]`, two), rows(`[1,"a","en",{"x":5,"y":null}]`, two),
		},
		"an assignment that says what to do": {
			files:  lines(`{"id":1}`, `{"id":2,"lang":"fr","text":"B"}`),
			spec:   On("id", "MATCHED THEN UPDATE SET lang = coalesce(s.lang, t.lang), text = CASE WHEN s.id = 1 THEN NULL ELSE s.text END"),
			strict: rows(`[1,null,"en",{"x":1,"y":2}]`, `[2,"B","fr",null]`),
		},
		"through a select list": {
			lines(`{"op":"u","after":{"id":1,"body":"A","at":{"x":5}}}`, `{"op":"u","after":{"id":2,"lang":"fr","body":"B","at":{"x":6,"y":7}}}`),
			shaped("after.id, after.lang, lower(after.body) || '!' AS text, after.at", ""), refusal("line 1", `column "lang"`),
			rows(`[1,"a!","en",{"x":5,"y":2}]`, `[2,"b!","fr",{"x":6,"y":7}]`), rows(`[1,"a!",null,{"x":5,"y":null}]`, `[2,"b!","fr",{"x":6,"y":7}]`),
		},
		"through coalesce": {
			lines(`{"before":null,"after":{"id":1}}`, `{"after":null,"before":{"id":2,"lang":"fr"}}`, `{"after":{"id":2,"lang":"fr"}}`),
			last(shaped("coalesce(before.id, after.id) AS id, coalesce(before.lang, after.lang) AS lang", "")), refusal("line 1", `column "lang"`),
			rows(one, `[2,"b","fr",null]`), rows(`[1,"a",null,{"x":1,"y":2}]`, `[2,"b","fr",null]`),
		},
		"through a star and a choice of structs": {
			lines(`{"row":{"id":1},"old":null,"new":{"x":5}}`, `{"row":{"id":2},"old":{"y":6,"x":7},"new":{"y":0}}`),
			shaped("row.*, coalesce(old, new) AS at", ""), refusal("line 1", `column "at.y"`),
			rows(`[1,"a","en",{"x":5,"y":2}]`, `[2,"b","en",{"x":7,"y":6}]`), rows(`[1,"a","en",{"x":5,"y":null}]`, `[2,"b","en",{"x":7,"y":6}]`),
		},
		"only dropped rows have the field": {
			files: lines(`{"id":1,"text":"A"}`, `{"id":2,"lang":"fr"}`), spec: shaped("", "id = 1"), strict: rows(`[1,"A","en",{"x":1,"y":2}]`, two),
		},
		"two patches of one key": {
			lines(`{"id":3,"text":"A"}`, `{"id":3,"lang":"fr"}`), last(On("id")), refusal("line 2 (for which", "line 1 is dropped)", `column "text"`, "missing"),
			rows(one, two, `[3,"A","fr",null]`), rows(one, two, `[3,null,"fr",null]`),
		},
		"a dropped null": {
			files: lines(`{"id":1,"lang":null,"text":"x"}`, `{"id":1,"text":"A"}`), spec: last(On("id")), strict: rows(`[1,"A",null,{"x":1,"y":2}]`, two),
		},
		"a patch after a delete": {
			files: lines(`{"id":1,"text":"x"}`, `{"id":1,"op":"D"}`, `{"id":1,"lang":"fr"}`), spec: last(On("id", deleteOnD, UpdateAll, insertAll)),
			strict: rows(`[1,null,"fr",{"x":1,"y":2}]`, two),
		},
		"a delete that depends on the table": {
			lines(`{"id":1,"text":"x"}`, `{"id":1,"op":"D"}`, `{"id":1,"lang":"fr"}`), last(On("id", "MATCHED AND s.op = 'D' AND t.lang = 'en' THEN DELETE", UpdateAll)),
			refusal("line 3", "line 1 is dropped"), refusal("line 3", "line 2 is dropped", "depends on the table"), rows(`[1,null,"fr",{"x":1,"y":2}]`, two),
		},
		"a guard that does not decide a delete": {
			lines(`{"id":1,"text":"A","op":"U"}`, `{"id":1,"lang":"fr","op":"U"}`), last(On("id", "MATCHED AND t.lang = 'de' THEN DO NOTHING", deleteOnD, UpdateAll)),
			refusal("line 1 is dropped"), rows(`[1,"A","fr",{"x":1,"y":2}]`, two), rows(`[1,null,"fr",{"x":1,"y":2}]`, two),
		},
		"conditions see no borrowed field": {
			lines(`{"id":1,"text":"A"}`, `{"id":1,"lang":"fr"}`), last(On("id", "MATCHED AND s.text IS NULL THEN UPDATE SET text = s.text || '!'")),
			refusal("line 1 is dropped"), rows(`[1,"A!","en",{"x":1,"y":2}]`, two), rows(`[1,null,"en",{"x":1,"y":2}]`, two),
		},
	}
	EachFormat(t, func(t *testing.T, newTable Maker) {
		for name, c := range cases {
			folder := t.TempDir()
			for file, text := range c.files {
				save(t, folder, file, text)
			}
			for rule, want := range map[Missing]outcome{"": c.strict, MissingKeep: c.keep, MissingNull: c.null} {
				if want.rows == nil && want.refusal == nil {
					want = c.strict
				}
				t.Run(fmt.Sprint(name, "/", rule), func(t *testing.T) {
					t.Parallel()
					f, spec := newTable(t, RowsOf(t, columns, one, two), 0), c.spec
					spec.Missing = rule
					if f.IsPaimon() { // which also covers the other write mode
						spec = onCluster(spec, clustertest.Steady)
					}
					if want.refusal != nil {
						refuses(f, source.FromFiles(folder), spec, want.refusal...)
						return
					}
					f.Merge(source.FromFiles(folder), spec)
					f.Expect("", want.rows...)
				})
			}
		}
	})
}

func TestSourceWithoutAbsentFieldsReadsNoMoreOfTheTable(t *testing.T) {
	t.Parallel()
	f := Create(t, RowsOf(t, "k:int64,at:xy", `[1,{"x":1,"y":2}]`), lance.CreateOptions{})
	explain := func(lines ...string) string {
		spec := On("k")
		spec.Missing, spec.Duplicates, spec.Options.DryRun = MissingKeep, DuplicatesLast, true
		spec.Options.Progress = func(stage string, _, _ int) {
			if len(lines) == 2 && stage == "combining duplicates" {
				t.Error("the source has nothing to combine")
			}
		}
		return f.Merge(source.FromFiles(jsonFile(t, lines...)), spec).Explanation
	}
	const reads = "at: for updated rows"
	whole := []string{`{"k":1,"at":{"x":1,"y":null}}`, `{"k":1,"at":null}`}
	if plan := explain(whole...); strings.Contains(plan, reads) {
		t.Errorf("it reads the old values:\n%s", plan)
	}
	if plan := explain(append(whole, `{"k":2,"at":{}}`)...); !strings.Contains(plan, reads) {
		t.Errorf("it does not read the old values:\n%s", plan)
	}
}
