package graft

import (
	"errors"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

func TestTextIsNotWrittenWithoutItsEmbedding(t *testing.T) {
	t.Parallel()
	const vector = "text_embedding"
	for client, metadata := range map[string]map[string]string{
		"Python":     {"embedding_functions": `[{"name":"f","model":{},"source_column":"text","vector_column":"text_embedding"}]`},
		"TypeScript": {"embedding_functions": `[{"name":"f","model":{},"sourceColumn":"text","vectorColumn":"text_embedding"}]`},
		"Rust": {"lancedb::column_definitions": `[{"kind":"Physical"},{"kind":"Physical"},{"kind":"Physical"},` +
			`{"kind":{"Embedding":{"source_column":"text","dest_column":null,"embedding_name":"f"}}}]`},
	} {
		t.Run(client, func(t *testing.T) {
			schema := arrow.NewSchema(schemaOf("k:int64,text:string,n:int64,"+vector+":double").Fields(), new(arrow.MetadataFrom(metadata)))
			f := create(t, sourceOf(t, schema, batchOf(t, schema, `[1,"a",0,1]`, `[2,"b",0,2]`)), lance.CreateOptions{})
			lines := func(lines ...string) Source { return source.FromFiles(jsonFile(t, lines...)) }
			keep := with(on("k"), func(s *Spec) { s.Missing = MissingKeep })

			f.refuses(lines(`{"k":1,"text":"A"}`), on("k", updateAll), vector, "embeddings")
			f.refuses(lines(`{"k":9,"text":"A"}`), on("k", insertAll).at(steady), vector, "embeddings")
			f.refuses(lines(`{"k":1}`), on("k", "MATCHED THEN UPDATE SET text = upper(t.text)"), vector)
			f.refuses(lines(`{"k":1,"text":"A","text_embedding":5}`, `{"k":2,"text":"B"}`), keep, "line 2", vector)
			f.refuses(lines(`{"k":1,"text":"A","text_embedding":5}`, `{"k":9,"text":"B"}`), on("k"), "line 2", vector)
			if _, err := Append(t.Context(), f, lines(`{"k":9,"text":"A"}`), AppendOptions{}); !errors.Is(err, ErrInput) {
				t.Fatalf("the append gave %v", err)
			}

			f.merge(lines(`{"k":1,"n":1}`), on("k"))
			f.merge(lines(`{"k":1,"text":"A","text_embedding":5}`, `{"k":2,"n":2}`, `{"k":3,"text":null}`), keep)
			f.expect("", `[1,"A",1,5]`, `[2,"b",2,2]`, `[3,null,null,null]`)
			f.merge(lines(`{"k":2,"text":"B"}`), with(on("k"), func(s *Spec) { s.KeepEmbeddings = true }))
			must(Append(t.Context(), f, lines(`{"k":4,"text":"d"}`), AppendOptions{KeepEmbeddings: true}))(t)
			f.expect("", `[1,"A",1,5]`, `[2,"B",2,2]`, `[3,null,null,null]`, `[4,"d",null,null]`)
		})
	}
}

func TestDroppedRowLendsNoEmbeddingToNewerText(t *testing.T) {
	t.Parallel()
	metadata := arrow.MetadataFrom(map[string]string{"embedding_functions": `[{"source_column":"text","vector_column":"vector"}]`})
	schema := arrow.NewSchema(schemaOf("k:int64,text:string,n:int64,vector:double").Fields(), &metadata)
	f := create(t, sourceOf(t, schema, batchOf(t, schema, `[1,"a",0,1]`)), lance.CreateOptions{})
	spec := with(on("k"), func(s *Spec) { s.Missing, s.Duplicates = MissingKeep, DuplicatesLast })
	const embedded, text, other = `{"k":1,"text":"b","vector":2}`, `{"k":1,"text":"c"}`, `{"k":1,"n":7}`
	f.refuses(source.FromFiles(jsonFile(t, embedded, text)), spec, "line 2", "embeddings")
	f.refuses(source.FromFiles(jsonFile(t, embedded, text, other)), spec, "line 3", "embeddings")
	f.merge(source.FromFiles(jsonFile(t, text, embedded, other)), spec)
	f.expect("", `[1,"b",7,2]`)
}
