package schema

import (
	"math"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
)

// keyedOptionRules has the further options that a new primary-key table may have.
var keyedOptionRules = map[string]optionRule{
	"changelog-producer":                oneOf("none", "input", "lookup"),
	"data-file.thin-mode":               boolean,
	"dynamic-bucket.max-buckets":        between(1, math.MaxInt16),
	"dynamic-bucket.target-row-num":     longCount,
	"ignore-delete":                     boolean,
	"merge-engine":                      oneOf(Deduplicate),
	"num-levels":                        between(2, 100),
	"num-sorted-run.compaction-trigger": between(1, 100),
	"num-sorted-run.stop-trigger":       count,
	"sequence.field":                    matching(`[^ ,](?:[^,]*[^ ,])?(?:,[^ ,](?:[^,]*[^ ,])?)*`, "names of columns, with only a comma between them"),
	"sequence.field.sort-order":         oneOf("ascending", "descending"),
}

// checkKeyedOptions holds the options of a new primary-key table against each other.
func (s *Schema) checkKeyedOptions() error {
	if s.Kind() != PrimaryKey {
		return nil
	}
	engine, err := s.Engine()
	if err != nil {
		return err
	}
	if len(slices.Compact(slices.Sorted(slices.Values(engine.Sequence)))) < len(engine.Sequence) {
		return fault.Input("the table option sequence.field names a column twice")
	}
	for _, c := range s.BucketKey {
		if !slices.Contains(s.Key, c) {
			return fault.Input("the table option bucket-key can have only columns of the primary key (%s) that are no partition keys, and not %q",
				strings.Join(s.PrimaryKeys, ", "), s.Fields[c].Name)
		}
	}
	return nil
}
