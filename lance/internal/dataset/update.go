package dataset

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/rowid"
)

// tombstone replaces, in a file's list, a field that another file now holds.
const tombstone = -2

// update turns staged parts into the next manifest and an Update operation.
type update struct {
	*Draft
	op *pb.Update

	deletions map[uint64]*pb.Staged_Deletion
	columns   map[uint64]*pb.Staged_Columns
	rows      []*pb.Staged_Rows
	moves     bool // some new rows carry ids
	freed     freedRows
	// Where a fragment gained deletions after ours were staged, the commit
	// writes their union, and the staged file is superseded.
	superseded map[string]bool
	pending    *table.Pending
}

// Draft implements table.Snapshot.
func (s *Snapshot) Draft(ctx context.Context, change table.Change, written *table.Pending) (table.Draft, error) {
	if err := s.checkWhole(); err != nil {
		return table.Draft{}, err
	}
	u := &update{Draft: s.NewDraft(), op: &pb.Update{}, superseded: map[string]bool{}, pending: written}
	if err := u.collectParts(change.Staged); err != nil {
		return table.Draft{}, err
	}
	if u.replacesOldColumns() {
		columnsAlone, err := s.Draft(ctx, table.Change{}, written)
		columnsAlone.Interim = true
		return columnsAlone, err
	}
	if err := u.changeFragments(ctx); err != nil {
		return table.Draft{}, err
	}
	if err := u.addFragments(ctx); err != nil {
		return table.Draft{}, err
	}
	if err := u.uncover(); err != nil {
		return table.Draft{}, err
	}
	u.Written = slices.DeleteFunc(u.Written, func(name string) bool { return u.superseded[name] })
	t := &pb.Transaction{Operation: &pb.Transaction_Update{Update: u.op}, TransactionProperties: change.Properties()}
	u.commitID = change.CommitID
	u.advanceLedgers(change.Ledgers)
	u.notice = change.Notice
	u.op.InsertedRows = u.keyFilter(change.Keys)
	switch {
	case s.Version() == 0:
		t.Operation = &pb.Transaction_Overwrite{Overwrite: &pb.Overwrite{Fragments: u.op.NewFragments, Schema: u.Manifest.Fields, SchemaMetadata: u.Manifest.SchemaMetadata}}
	case s.firstNewField > 0:
		t.Operation = u.addColumns()
	case change.Append:
		t.Operation = &pb.Transaction_Append{Append: &pb.Append{Fragments: u.op.NewFragments}}
	case len(u.columns) > 0:
		u.op.UpdateMode = pb.Update_REWRITE_COLUMNS
	default:
		for _, field := range s.FieldTree.All() {
			u.op.FieldsForPreservingFragBitmap = append(u.op.FieldsForPreservingFragBitmap, uint32(field.ID))
		}
	}
	return u.Finish(ctx, t, written)
}

// collectParts sorts the staged parts by kind, and refuses a set that cannot be one commit.
func (u *update) collectParts(staged []table.Staged) error {
	if err := u.base.CheckWrite(nil); err != nil {
		return err
	}
	u.deletions, u.columns = map[uint64]*pb.Staged_Deletion{}, map[uint64]*pb.Staged_Columns{}
	seen := map[string]bool{}
	for _, data := range staged {
		part, names, err := parseStaged(data)
		if err != nil {
			return err
		}
		for _, name := range names {
			if seen[name] {
				return fault.Input("the commit has %s twice", name)
			}
			seen[name] = true
		}
		u.Written = append(u.Written, names...)
		switch p := part.Part.(type) {
		case *pb.Staged_Deletion_:
			err = addPart(u.base, u.deletions, p.Deletion.Fragment, p.Deletion, "deletes rows from")
		case *pb.Staged_Columns_:
			err = addPart(u.base, u.columns, p.Columns.Fragment, p.Columns, "replaces columns of")
		case *pb.Staged_Rows_:
			for _, rows := range newFragmentsOf(part) {
				u.rows = append(u.rows, rows)
				u.moves = u.moves || len(rows.CarriedIds) > 0
			}
		}
		if err != nil {
			return err
		}
	}
	if len(u.columns) == 0 {
		return nil
	}
	if u.moves {
		return fault.Input("one commit cannot both replace columns and carry row ids into new fragments")
	}
	return u.base.Traits().NoReplace
}

// addPart records the part for a fragment, which may have only one of each kind.
func addPart[T any](s *Snapshot, parts map[uint64]*T, id uint64, part *T, verb string) error {
	if parts[id] != nil {
		return fault.Input("the commit %s fragment %d twice", verb, id)
	}
	parts[id] = part
	_, err := s.fragment(id)
	return err
}

// changeFragments applies the deletions and the replaced columns to the existing fragments.
func (u *update) changeFragments(ctx context.Context) error {
	deletionFiles, err := u.deletionFiles(ctx)
	if err != nil {
		return err
	}
	u.Manifest.Fragments = nil
	for _, old := range u.base.Manifest.Fragments {
		deletion, columns := u.deletions[old.Id], u.columns[old.Id]
		if deletion == nil && columns == nil {
			u.Manifest.Fragments = append(u.Manifest.Fragments, old)
			continue
		}
		f := cloneFragment(old)
		if deletion != nil {
			if u.moves {
				u.freed = append(u.freed, fragmentDeletion{f, deletion})
			}
			f.DeletionFile = deletionFiles[f.Id]
			if f.DeletionFile == nil {
				u.op.RemovedFragmentIds = append(u.op.RemovedFragmentIds, f.Id)
				continue
			}
		}
		if columns != nil {
			if err := u.replace(ctx, f, columns); err != nil {
				return err
			}
		}
		u.Manifest.Fragments, u.op.UpdatedFragments = append(u.Manifest.Fragments, f), append(u.op.UpdatedFragments, f)
	}
	return nil
}

func stagedOffsets(f *pb.DataFragment, data []byte) (*roaring.Bitmap, error) {
	offsets, err := parseBitmap(data)
	if err != nil {
		return nil, fault.Input("the staged offsets for fragment %d are damaged: %w", f.Id, err)
	}
	return offsets, checkLive(f, roaring.New(), offsets)
}

// deletionFiles returns the new deletion file of each fragment that loses rows, or nil if it
// has no row left. It works on all at once, since each may take requests.
func (u *update) deletionFiles(ctx context.Context) (map[uint64]*pb.DeletionFile, error) {
	ids := slices.Sorted(maps.Keys(u.deletions))
	files := make([]*pb.DeletionFile, len(ids))
	err := pool.Run(ctx, store.Requests(), len(ids), func(ctx context.Context, _, i int) (err error) {
		files[i], err = u.deletionFile(ctx, u.base.ByID[ids[i]], u.deletions[ids[i]])
		return err
	})
	byID := map[uint64]*pb.DeletionFile{}
	for i, id := range ids {
		byID[id] = files[i]
		staged := u.deletions[id].File
		if files[i] != nil && files[i] != staged {
			u.Written = append(u.Written, deletionPath(id, files[i]))
		}
		if staged != nil && files[i] != staged {
			u.superseded[deletionPath(id, staged)] = true
		}
	}
	return byID, err
}

// deletionFile returns the staged file. If another writer has deleted rows of f since it
// was staged, it writes the union of both instead.
func (u *update) deletionFile(ctx context.Context, f *pb.DataFragment, d *pb.Staged_Deletion) (*pb.DeletionFile, error) {
	if proto.Equal(f.DeletionFile, d.Base) {
		if u.moves && store.IsRemote(u.base.Store) {
			_, _ = u.base.deletedBy(ctx, f, d) // freedRows reads these one by one, and finds them cached
		}
		return d.File, nil
	}
	offsets, err := u.base.deletedBy(ctx, f, d)
	if err != nil {
		return nil, err
	}
	union, err := u.base.writeDeletions(ctx, f, offsets)
	if err != nil {
		return nil, err
	}
	if union != nil {
		u.pending.Add(deletionPath(f.Id, union))
	}
	return union, nil
}

// replace gives f the file with its new columns, and drops the files that then hold no field.
func (u *update) replace(ctx context.Context, f *pb.DataFragment, c *pb.Staged_Columns) error {
	replaced := map[int32]bool{}
	for _, id := range c.Fields {
		top := u.base.FieldTree.ByID(id)
		if top == nil {
			return fault.Input("the commit replaces field %d, which the table does not have", id)
		}
		for _, field := range top.Tree() {
			replaced[field.ID] = true
			if !slices.Contains(u.op.FieldsModified, uint32(field.ID)) {
				u.op.FieldsModified = append(u.op.FieldsModified, uint32(field.ID))
			}
		}
	}
	for _, data := range f.Files {
		for i, id := range data.Fields {
			if replaced[id] {
				data.Fields[i] = tombstone
			}
		}
	}
	f.Files = slices.DeleteFunc(append(f.Files, c.File), func(data *pb.DataFile) bool {
		return !slices.ContainsFunc(data.Fields, func(id int32) bool { return u.base.FieldTree.ByID(id) != nil })
	})
	if !u.base.hasStableRowIDs() {
		return nil
	}
	offsets, err := stagedOffsets(f, c.Offsets)
	if err != nil {
		return err
	}
	versions, err := u.base.updatedVersions(ctx, f)
	if err != nil {
		return err
	}
	f.InlineLastUpdatedAtVersions, f.ExternalLastUpdatedAtVersions = versions.With(offsets.ToArray(), u.Manifest.Version).Encode(), nil
	if u.op.UpdatedFragmentOffsetBitmaps == nil {
		u.op.UpdatedFragmentOffsetBitmaps = map[uint64][]byte{}
	}
	u.op.UpdatedFragmentOffsetBitmaps[f.Id] = c.Offsets
	return nil
}

// addFragments gives the new fragments their ids, fresh row ids and versions.
// In the transaction they have none of these yet.
func (u *update) addFragments(ctx context.Context) (err error) {
	carried := make([]carriedIDs, len(u.rows))
	for i, rows := range u.rows {
		carried[i].ids, err = rowid.Parse(rows.CarriedIds)
		if err != nil || uint64(carried[i].ids.Len()) > rows.Rows {
			return fault.Input("a new fragment carries more row ids than it has rows")
		}
		carried[i].masked, err = maskOf(rows)
		if err != nil {
			return err
		}
	}
	created, err := u.freed.createdVersions(ctx, u.base, carried)
	if err != nil {
		return err
	}
	for i, rows := range u.rows {
		pending := &pb.DataFragment{Files: []*pb.DataFile{rows.File}, PhysicalRows: rows.Rows, InlineRowIds: rows.CarriedIds}
		id, err := u.nextFragmentID()
		if err != nil {
			return err
		}
		f := &pb.DataFragment{Id: id, Files: pending.Files, PhysicalRows: rows.Rows}
		if u.base.hasStableRowIDs() {
			if err := u.assignRowIDs(f, rows.CarriedIds, created[i]); err != nil {
				return err
			}
		}
		if err := u.Mask(ctx, f, carried[i].masked, u.pending); err != nil {
			return err
		}
		u.Manifest.Fragments, u.op.NewFragments = append(u.Manifest.Fragments, f), append(u.op.NewFragments, pending)
	}
	return nil
}

// assignRowIDs stores the row ids and the versions of a new fragment. Its first rows have
// moved, and keep the carried ids and the versions in created. The others get fresh ids.
func (u *update) assignRowIDs(f *pb.DataFragment, carried []byte, created *rowid.Versions) error {
	m, fresh := u.Manifest, f.PhysicalRows-uint64(created.Len())
	if m.NextRowId > math.MaxUint64-fresh {
		return fault.Unsupported("the table has used up its row ids; copy it to a new table")
	}
	created.Append(int64(fresh), m.Version)
	f.InlineRowIds = slices.Concat(carried, rowid.EncodeRange(m.NextRowId, fresh))
	f.InlineCreatedAtVersions, f.InlineLastUpdatedAtVersions = created.Encode(), rowid.Uniform(int64(f.PhysicalRows), m.Version).Encode()
	m.NextRowId += fresh
	return nil
}

// uncover takes each fragment with replaced columns from the index segments
// that depend on them. Moved rows need nothing: their new fragments are in no
// segment.
func (u *update) uncover() error {
	for i, segment := range u.Segments {
		if !slices.ContainsFunc(segment.Fields, func(id int32) bool { return slices.Contains(u.op.FieldsModified, uint32(id)) }) {
			continue
		}
		covered, err := u.base.Coverage(segment)
		if err != nil {
			return err
		}
		for id := range u.columns {
			covered.Remove(uint32(id))
		}
		u.Segments[i] = proto.CloneOf(segment)
		u.Segments[i].FragmentBitmap = BitmapBytes(covered)
	}
	return nil
}
