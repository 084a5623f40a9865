package table

import (
	"encoding/json"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// rulesKey is the key of the field metadata that holds Rules.
const rulesKey = "graft.rules"

// Rules are what a table declares of a column beyond its Arrow type. A snapshot
// states them in the metadata of a top-level field.
type Rules struct {
	// Type is the type as the table spells it, for messages.
	Type string `json:",omitempty"`
	// Length, if above zero, is the most characters of a text, or bytes of a binary.
	Length int `json:",omitempty"`
	// Padded says that spaces at the end of a text do not count.
	Padded bool `json:",omitempty"`
	// Step, if above zero, divides the number that stores a time or a timestamp.
	Step int64 `json:",omitempty"`
	// Variant says that a struct of value and metadata must be a variant in Parquet's encoding.
	Variant bool `json:",omitempty"`
	// Children has an entry for each of the type's, if any of them declares a limit.
	Children []Rules `json:",omitempty"`
	// Default, if set, is for an inserted row that lacks the column.
	Default *Default `json:",omitempty"`
}

// Default is a column's default value.
type Default struct {
	// Written is the default as the table has it.
	Written string
	// Text spells the value as a source would. It is nil if graft cannot evaluate it.
	Text *string `json:",omitempty"`
}

// Limits says whether some value of the Arrow type does not fit.
func (d Rules) Limits() bool { return d.Length > 0 || d.Step > 0 || d.Variant || d.Children != nil }

// WithRules returns the field with d in its metadata.
func WithRules(f arrow.Field, d Rules) arrow.Field {
	if d.Limits() || d.Default != nil {
		text, _ := json.Marshal(d) // numbers and strings always encode
		f.Metadata = arrow.NewMetadata(append(slices.Clone(f.Metadata.Keys()), rulesKey), append(slices.Clone(f.Metadata.Values()), string(text)))
	}
	return f
}

// RulesOf is the reverse of WithRules.
func RulesOf(f arrow.Field) (d Rules) {
	if text, ok := f.Metadata.GetValue(rulesKey); ok && json.Unmarshal([]byte(text), &d) != nil {
		return Rules{}
	}
	return d
}
