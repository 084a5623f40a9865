package schema

import (
	"maps"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
)

// The merge engines that graft reads.
const (
	Deduplicate   = "deduplicate"
	FirstRow      = "first-row"
	PartialUpdate = "partial-update"
)

// Engine says how a primary-key table makes a row of the records that have one key.
type Engine struct {
	Name string
	// Sequence has the columns that order the records, before their sequence numbers do.
	Sequence   []int
	Descending bool
	// IgnoresRetractions is the option ignore-delete.
	IgnoresRetractions bool

	// The rest is for PartialUpdate.
	RemovesOnDelete bool
	Groups          []SequenceGroup
}

// SequenceGroup is columns that take their values from the record with the highest Sequence.
type SequenceGroup struct {
	Sequence, Protected []int
	// RemovesOnDelete says that a delete which is the group's newest record deletes the row.
	RemovesOnDelete bool
}

// Engine reads the options of a primary-key table, and refuses those that graft cannot follow.
func (s *Schema) Engine() (e Engine, err error) {
	e.Name = strings.ToLower(strings.TrimSpace(s.Option("merge-engine", Deduplicate)))
	if !slices.Contains([]string{Deduplicate, FirstRow, PartialUpdate}, e.Name) {
		return e, fault.Unsupported("it has the option merge-engine = %s, and graft reads only %s, %s and %s; export its rows with Paimon", e.Name, Deduplicate, FirstRow, PartialUpdate)
	}
	// Java takes the first of these names that is set.
	for _, prefix := range []string{"", FirstRow + ".", Deduplicate + ".", PartialUpdate + "."} {
		if _, isSet := s.Options[prefix+"ignore-delete"]; isSet {
			e.IgnoresRetractions = s.Enabled(prefix + "ignore-delete")
			break
		}
	}
	e.Descending = s.Is("sequence.field.sort-order", "descending", "")
	e.Sequence, err = s.orderingColumns("sequence.field", s.Options["sequence.field"])
	if err != nil || e.Name != PartialUpdate {
		return e, err
	}
	e.RemovesOnDelete = s.Enabled("partial-update.remove-record-on-delete")
	e.Groups, err = s.sequenceGroups()
	return e, err
}

func (s *Schema) sequenceGroups() (groups []SequenceGroup, _ error) {
	const optionRemoving = "partial-update.remove-record-on-sequence-group"
	removing, err := s.listedColumns(optionRemoving, s.Options[optionRemoving])
	if err != nil {
		return nil, err
	}
	var taken []int
	for _, key := range slices.Sorted(maps.Keys(s.Options)) {
		rest, isOfField := strings.CutPrefix(key, "fields.")
		if isOfField && strings.HasSuffix(rest, "aggregate-function") {
			return nil, fault.Unsupported("it has the option %s, and graft does not aggregate; export its rows with Paimon", key)
		}
		listed, isGroup := strings.CutSuffix(rest, ".sequence-group")
		if !isOfField || !isGroup {
			continue
		}
		var g SequenceGroup
		g.Sequence, err = s.orderingColumns(key, listed)
		if err != nil {
			return nil, err
		}
		g.Protected, err = s.listedColumns(key, s.Options[key])
		if err != nil {
			return nil, err
		}
		g.Protected = slices.DeleteFunc(g.Protected, func(c int) bool { return slices.Contains(g.Sequence, c) })
		columns := slices.Concat(g.Sequence, g.Protected)
		if len(g.Sequence) == 0 || slices.ContainsFunc(columns, func(c int) bool { return slices.Contains(taken, c) }) {
			return nil, fault.Unsupported("its option %s names no column, or one of another sequence group; export its rows with Paimon", key)
		}
		taken = append(taken, columns...)
		g.RemovesOnDelete = slices.ContainsFunc(g.Sequence, func(c int) bool { return slices.Contains(removing, c) })
		groups = append(groups, g)
	}
	return groups, nil
}

// listedColumns finds the columns that an option lists.
func (s *Schema) listedColumns(option, listed string) (columns []int, _ error) {
	for name := range strings.SplitSeq(listed, ",") {
		name = strings.TrimSpace(name)
		if name == "" {
			continue
		}
		c := s.Named(name)
		if c < 0 {
			return nil, fault.Input("its option %s names the column %q, which it lacks; correct that option", option, name)
		}
		columns = append(columns, c)
	}
	return columns, nil
}

// orderingColumns is listedColumns for columns by which records are compared.
func (s *Schema) orderingColumns(option, listed string) ([]int, error) {
	columns, err := s.listedColumns(option, listed)
	for _, c := range columns {
		if f := s.Fields[c]; f.Type.Arrow == nil || f.Type.Children != nil {
			return nil, fault.Unsupported("its option %s names the %s column %q, by which graft cannot order records; export its rows with Paimon", option, f.Type.Name, f.Name)
		}
	}
	return columns, err
}
