package dataset

import (
	"cmp"
	"encoding/json"

	"github.com/lakegraft/graft/internal/table"
)

// LanceDB records its embedding functions in the schema's metadata, as JSON. Each of
// its clients has a spelling of its own.
const (
	embeddingFunctionsKey = "embedding_functions"         // Python and TypeScript
	columnDefinitionsKey  = "lancedb::column_definitions" // Rust
)

// embeddingsOf lists the columns that LanceDB computes from others. What does not
// parse names none, since LanceDB cannot use it either.
func embeddingsOf(metadata map[string][]byte) (found []table.Embedding) {
	var functions []struct {
		PythonSource     string `json:"source_column"`
		PythonVector     string `json:"vector_column"`
		TypeScriptSource string `json:"sourceColumn"`
		TypeScriptVector string `json:"vectorColumn"`
	}
	_ = json.Unmarshal(metadata[embeddingFunctionsKey], &functions)
	for _, f := range functions {
		found = append(found, table.Embedding{
			Input:  cmp.Or(f.PythonSource, f.TypeScriptSource),
			Vector: cmp.Or(f.PythonVector, f.TypeScriptVector),
		})
	}
	var definitions []struct{ Kind json.RawMessage }
	_ = json.Unmarshal(metadata[columnDefinitionsKey], &definitions)
	for _, d := range definitions {
		var kind struct { // that of an ordinary column is a string
			Embedding *struct {
				Source string `json:"source_column"`
				Dest   string `json:"dest_column"`
			}
		}
		if json.Unmarshal(d.Kind, &kind) == nil && kind.Embedding != nil {
			e := kind.Embedding
			found = append(found, table.Embedding{Input: e.Source, Vector: cmp.Or(e.Dest, e.Source+"_embedding")})
		}
	}
	return found
}
