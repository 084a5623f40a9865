package dataset

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// staged is what a table.Staged holds.
type staged struct {
	Files    []stagedFile
	Deletion *deletion
	// Replaced, if set, is the fragment of an append table whose place Files take.
	Replaced *uint64
	Keyed    *keyedWork `json:",omitempty"`
}

// stagedFile is a data file. It has a first row id only if it replaces columns.
type stagedFile struct {
	Path  string
	Entry meta.Entry
	// Part is set for a blob file, which gets its first row id at the commit.
	Part *rangePart `json:",omitempty"`
	// Masked has the offsets that are deleted from the start, as a Roaring bitmap.
	Masked []byte `json:",omitempty"`
}

// deletion is further offsets to delete in a group, as a Roaring bitmap.
type deletion struct {
	Fragment    uint64
	First, Rows int64
	Offsets     []byte
}

func (s staged) encode() (table.Staged, error) { return json.Marshal(s) }

func decodeStaged(encoded []table.Staged) ([]staged, error) {
	all := make([]staged, len(encoded))
	for i := range all {
		if err := json.Unmarshal(encoded[i], &all[i]); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s staged) paths() (paths []string) {
	for _, f := range s.Files {
		paths = append(paths, f.Path)
	}
	return append(paths, s.Keyed.paths()...)
}

// StagedFiles implements table.Snapshot.
func (s *Snapshot) StagedFiles(all []table.Staged) (paths []string) {
	for _, encoded := range all {
		var work staged
		if json.Unmarshal(encoded, &work) == nil {
			paths = append(paths, work.paths()...)
		}
	}
	return paths
}

// sameGroup returns the group with exactly a range of row ids. Paimon lets a commit replace
// columns or delete rows only while the range that it read still exists.
func (s *Snapshot) sameGroup(first, rows int64) (*group, error) {
	if g := s.byID[uint64(first)]; g != nil && g.rows == rows {
		return g, nil
	}
	return nil, fault.Conflict("another writer compacted or replaced the rows from id %d on; run it again", first)
}

// Draft implements table.Snapshot.
func (s *Snapshot) Draft(ctx context.Context, change table.Change, written *table.Pending) (table.Draft, error) {
	if err := cmp.Or(s.checkWhole(), s.CheckWrite(nil)); err != nil {
		return table.Draft{}, err
	}
	if s.unextended != nil {
		columnsAlone := table.Draft{Interim: true, Checks: s.unextended.schemaChecks(), Before: s.putSchemaFile}
		// The catalog has the schema of an external table, but knows none of its branches.
		if s.isManaged() || s.catalog != nil && s.branch == nil {
			columnsAlone.Before = s.addColumns
		}
		return columnsAlone, nil
	}
	d := s.newDraft()
	all, err := decodeStaged(change.Staged)
	if err != nil {
		return table.Draft{}, err
	}
	apply := d.changeRanges
	switch s.schema.Kind() {
	case schema.Append:
		apply = d.changeAppendTable
	case schema.PrimaryKey:
		apply = d.changeTrees
	}
	if err := apply(ctx, all); err != nil {
		return table.Draft{}, err
	}
	d.next.Operation = "MERGE"
	if change.Append {
		d.next.Operation = "WRITE"
	}
	maps.Copy(d.next.Properties, change.Properties())
	if err := d.carryCommitIDs(ctx, change.CommitID); err != nil {
		return table.Draft{}, err
	}
	if len(change.Ledgers) > 0 {
		if err := d.setLedgers(ctx, s, change.Ledgers); err != nil {
			return table.Draft{}, err
		}
	}
	return d.finish(ctx, written)
}

// changeRanges adds staged work to the draft of a data-evolution table.
func (d *draft) changeRanges(ctx context.Context, all []staged) error {
	var files []stagedFile
	var deletions []*deletion
	for _, work := range all {
		files = append(files, work.Files...)
		if work.Deletion != nil {
			deletions = append(deletions, work.Deletion)
		}
	}
	// Paimon compacts only files whose row ids adjoin, so those of a partition get
	// theirs one after another.
	slices.SortStableFunc(files, func(a, b stagedFile) int { return bytes.Compare(a.Entry.Partition, b.Entry.Partition) })
	for i := range files {
		if err := d.add(&files[i].Entry, files[i].Part); err != nil {
			return err
		}
		d.written = append(d.written, files[i].Path)
	}
	if len(deletions) > 0 {
		d.next.CommitKind = "OVERWRITE"
	}
	return d.delete(ctx, deletions)
}

var errSchemaChanged = fault.Conflict("another writer changed the table's schema; run it again")

// add gives a file its sequence number and, if its rows are new, their ids.
func (d *draft) add(e *meta.Entry, part *rangePart) error {
	s, file, sequence := d.base, &e.File, int64(d.next.ID)
	if file.SchemaID != s.schema.ID {
		return errSchemaChanged
	}
	if part == nil {
		part = &rangePart{Rows: file.Rows, First: file.FirstRowID}
		if part.First == nil {
			d.next.NextRowID += part.Rows
		}
	}
	first := d.next.NextRowID - part.Rows
	if part.First != nil {
		first = *part.First
		g, err := s.sameGroup(first, part.Rows)
		if err != nil {
			return err
		}
		var columns []int
		for _, name := range *file.Columns {
			columns = append(columns, s.schema.Named(name))
		}
		stale, err := s.staleIndexes(g, columns)
		if err != nil {
			return err
		}
		for _, name := range stale {
			d.dropped[name] = true
		}
		// A table that was copied can have numbers above its snapshots'.
		sequence = max(sequence, g.newestSequence()+1)
	}
	file.FirstRowID = new(first + part.Offset)
	file.MinSequence, file.MaxSequence, d.delta = sequence, sequence, append(d.delta, e)
	return nil
}
