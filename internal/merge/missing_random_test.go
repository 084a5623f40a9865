package merge_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/cluster/mergejob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/table"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

// object is a row or a struct, which may lack fields.
type object = map[string]any

var patchSchema = func() *arrow.Schema {
	field := func(name string, t arrow.DataType) arrow.Field {
		return arrow.Field{Name: name, Type: t, Nullable: true}
	}
	number, text := TypeNames["int64"], TypeNames["string"]
	return arrow.NewSchema([]arrow.Field{
		field("k", text), field("n", number), field("note", text), field("tags", arrow.ListOf(number)),
		field("doc", arrow.StructOf(field("title", text), field("at", TypeNames["xy"]))),
	}, nil)
}()

// object makes some of the fields, or all if whole. Some are explicit NULLs.
func randomObject(d Dice, fields []arrow.Field, whole bool) object {
	made := object{}
	for _, f := range fields {
		switch {
		case !whole && d.IntN(2) == 0:
		case !whole && d.IntN(5) == 0:
			made[f.Name] = nil
		case f.Type.ID() == arrow.STRUCT:
			made[f.Name] = randomObject(d, f.Type.(*arrow.StructType).Fields(), whole)
		case f.Type.ID() == arrow.LIST:
			made[f.Name] = []int{d.IntN(9), d.IntN(9)}
		case f.Type.ID() == arrow.STRING:
			made[f.Name] = strings.Repeat("é", d.IntN(2)*100) + fmt.Sprint("v", d.IntN(99))
		default:
			made[f.Name] = d.IntN(99)
		}
	}
	return made
}

func randomPatch(d Dice, key int, whole bool) object {
	patch := randomObject(d, patchSchema.Fields(), whole)
	patch["k"] = fmt.Sprint("key ", key)
	return patch
}

// patched is the model: old, with what patch says of the fields.
func patched(fields []arrow.Field, old, patch object) object {
	result := object{}
	for _, f := range fields {
		value, given := patch[f.Name]
		inner, isObject := value.(object)
		switch {
		case isObject:
			oldInner, _ := old[f.Name].(object)
			result[f.Name] = patched(f.Type.(*arrow.StructType).Fields(), oldInner, inner)
		case given:
			result[f.Name] = value
		default:
			result[f.Name] = old[f.Name]
		}
	}
	return result
}

// typeOfPatch has just the fields that a patch has.
func typeOfPatch(fields []arrow.Field, patch object) (had []arrow.Field) {
	for _, f := range fields {
		value, given := patch[f.Name]
		if inner, isObject := value.(object); isObject {
			f.Type = arrow.StructOf(typeOfPatch(f.Type.(*arrow.StructType).Fields(), inner)...)
		}
		if given {
			had = append(had, f)
		}
	}
	return had
}

// savePatches cuts patches into files: JSON Lines, or one Arrow file with just the
// fields of one patch.
func savePatches(d Dice, t *testing.T, patches []object) Source {
	folder := t.TempDir()
	steering := SchemaOf("op:string,seq:int64").Fields()
	for file := 0; len(patches) > 0; file++ {
		var data bytes.Buffer
		some, name := patches[:min(len(patches), Pick(d, 1, 1, 2, 9, 50))], "jsonl"
		for _, patch := range some {
			Must(0, json.NewEncoder(&data).Encode(patch))(t)
		}
		if len(some) == 1 && d.IntN(2) == 0 && !strings.Contains(data.String(), "{}") {
			schema := arrow.NewSchema(typeOfPatch(slices.Concat(patchSchema.Fields(), steering), some[0]), nil)
			batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader("["+data.String()+"]"))
			data.Reset()
			w := ipc.NewWriter(&data, ipc.WithSchema(schema))
			Must(0, errors.Join(err, w.Write(batch), w.Close()))(t)
			name = "arrows"
		}
		save(t, folder, fmt.Sprintf("%04d.%s", file, name), data.String())
		patches = patches[len(some):]
	}
	return source.FromFiles(folder)
}

// patchFeed is a table, its model, and a way to merge patches into it.
type patchFeed struct {
	Dice
	Fixture
	spec    Spec
	keys    int
	deletes bool
	rows    map[any]object
}

func newPatchFeed(d Dice, t *testing.T, newTable Maker) *patchFeed {
	p := &patchFeed{Dice: d, spec: On("k"), keys: Pick(d, 2, 8, 40), deletes: d.IntN(3) == 0, rows: map[any]object{}}
	if p.deletes {
		p.spec = On("k", deleteOnD, "MATCHED AND s.n IS DISTINCT FROM -1 THEN UPDATE SET *", "NOT MATCHED AND s.op IS NULL THEN INSERT *")
	}
	p.spec.Missing = MissingKeep
	p.spec.Duplicates = Pick(d, DuplicatesLast, DuplicatesLast, DuplicatesFirst, DuplicatesMax("seq"))
	for key := range p.keys / 2 {
		p.apply(randomPatch(d, key, true))
	}
	p.Fixture = newTable(t, SourceOf(t, patchSchema, BatchOf(t, patchSchema, p.texts(t)...)), Pick(d, 0, 3))
	return p
}

func (p *patchFeed) apply(patch object) {
	if patch["op"] == "D" {
		delete(p.rows, patch["k"])
		return
	}
	p.rows[patch["k"]] = patched(patchSchema.Fields(), p.rows[patch["k"]], patch)
}

func (p *patchFeed) texts(t *testing.T) (texts []string) {
	for row := range maps.Values(p.rows) {
		var values []any
		for _, f := range patchSchema.Fields() {
			values = append(values, row[f.Name])
		}
		texts = append(texts, string(Must(json.Marshal(values))(t)))
	}
	return texts
}

// batch makes patches, which the model takes one by one. With whole, or deletes, one
// has every field, since what the whole source lacks is kept even after a delete.
func (p *patchFeed) batch(t *testing.T, size int, whole bool) Source {
	var patches []object
	for range size {
		patch := randomPatch(p.Dice, p.IntN(p.keys), false)
		if p.deletes && p.IntN(5) == 0 {
			patch["op"] = "D"
		}
		patches = append(patches, patch)
	}
	if whole || p.deletes {
		patches = append(patches, randomPatch(p.Dice, p.keys, true))
	}
	if p.deletes {
		patches[size]["op"] = nil
	}
	for seq, patch := range patches {
		p.apply(patch)
		if p.spec.Duplicates == DuplicatesMax("seq") {
			patch["seq"] = seq
		}
	}
	switch p.spec.Duplicates {
	case DuplicatesFirst:
		slices.Reverse(patches)
	case DuplicatesMax("seq"):
		p.Shuffle(len(patches), func(a, b int) { patches[a], patches[b] = patches[b], patches[a] })
	}
	return savePatches(p.Dice, t, patches)
}

// run merges with random settings, here or on a cluster.
func (p *patchFeed) run(t *testing.T, rows Source, rule Missing) error {
	p.spec.Missing = rule
	request, options := translate(p.Fixture, p.spec)
	tune(p.Dice, &options)
	if p.IsPaimon() {
		options.WriteMode = merge.AutoMode
	}
	if p.IntN(6) > 0 {
		_, err := merge.Merge(t.Context(), table.Of(p.Table), feed.OpenerOf(rows, nil), request, options)
		return err
	}
	options.Runner, options.Distributed = nil, true
	_, err := mergejob.Merge(t.Context(), pipedCluster(clustertest.Steady), table.Of(p.Table), feed.RecipeOf(rows), feed.Projection{}, request, options)
	return err
}

func eachPatchFeed(t *testing.T, count uint64, run func(*testing.T, *patchFeed)) {
	EachFormat(t, func(t *testing.T, newTable Maker) {
		for _, seed := range Seeds(count) {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				d := Dice{Rand: rand.New(rand.NewPCG(seed, uint64(len(t.Name()))))}
				run(t, newPatchFeed(d, t, newTable))
			})
		}
	})
}

func TestKeptFieldsDoNotDependOnFilesOrBatches(t *testing.T) {
	eachPatchFeed(t, 40, func(t *testing.T, p *patchFeed) {
		for range 3 {
			Must(0, p.run(t, p.batch(t, Pick(p.Dice, 1, 2, 4, 30, 120), false), MissingKeep))(t)
			p.Expect("", p.texts(t)...)
		}
	})
}

func TestAbsentFieldIsAnErrorJustWhereTheRulesDiffer(t *testing.T) {
	eachPatchFeed(t, 24, func(t *testing.T, p *patchFeed) {
		rows := p.batch(t, Pick(p.Dice, 1, 1, 2, 3), true)
		Must(0, p.run(t, rows, MissingNull))(t)
		agree := slices.Equal(p.Rows(lance.ScanOptions{}), slices.Sorted(slices.Values(p.texts(t))))
		Must(p.Restore(t.Context(), 1, lance.RestoreOptions{}))(t)
		err := p.run(t, rows, MissingError)
		if agree != (err == nil) || !agree && !errors.Is(err, ErrInput) {
			t.Fatalf("keep and null agree: %t, but got %v", agree, err)
		}
		if agree {
			p.Expect("", p.texts(t)...)
		}
	})
}
