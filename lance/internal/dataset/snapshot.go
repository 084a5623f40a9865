package dataset

import (
	"cmp"
	"context"
	"io/fs"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/encode"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/jsonb"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// Snapshot is one version of a table. It is immutable.
type Snapshot struct {
	// Table has the caches that are right for this version.
	Table *Table
	Store store.Store // the table's
	*manifestFile

	FieldTree *schema.Schema // the schema with its field ids
	plain     *arrow.Schema
	format    file.Version
	key       []int // the columns of the primary key
	fragments []table.Fragment
	ByID      map[uint64]*pb.DataFragment // the manifest's fragments
	// physicalRows counts deleted rows too.
	physicalRows int64
	// firstNewField, if not 0, is the first of the fields that WithColumns added.
	firstNewField int32
	// unwidened, if set, is the snapshot to which it added them.
	unwidened *Snapshot
	// excerpt is set if the manifest is not whole.
	excerpt *excerpt
	// blobs is how it reads and writes blob columns.
	blobs *blob.Rules
}

// The names of Lance's own entries among the indexes.
const (
	MemWALIndex        = "__lance_mem_wal"
	FragmentReuseIndex = "__lance_frag_reuse"
)

// load checks the manifest and derives the rest from it.
func (s *Snapshot) load() (err error) {
	m := s.Manifest
	if flag := unknownFlag(m.ReaderFeatureFlags); flag != "" {
		return fault.Unsupported("%s uses %s, which graft cannot read; use Lance for this table", s.Store.Path(""), flag)
	}
	s.format, err = file.ParseVersion(cmp.Or(m.DataFormat.GetVersion(), "0.1"))
	if err != nil {
		return fault.Unsupported("%s: %w", s.Store.Path(""), err)
	}
	s.FieldTree, err = schema.FromProto(m.Fields, m.SchemaMetadata)
	if err != nil {
		return fault.Wrap(s.name, err)
	}
	s.setBlobs(nil)
	s.plain, s.key, s.ByID = s.FieldTree.Plain(), s.primaryKey(), make(map[uint64]*pb.DataFragment, len(m.Fragments))
	for _, f := range m.Fragments {
		deleted := f.DeletionFile.GetNumDeletedRows()
		if s.ByID[f.Id] != nil || f.Id > math.MaxUint32 || f.PhysicalRows > math.MaxUint32 || deleted > f.PhysicalRows {
			return s.damaged(f, "has an impossible id or row count")
		}
		s.ByID[f.Id] = f
		s.physicalRows += int64(f.PhysicalRows)
		s.fragments = append(s.fragments, table.Fragment{ID: f.Id, Rows: int64(f.PhysicalRows), Deleted: int64(deleted)})
	}
	if s.excerpt != nil {
		s.physicalRows = s.excerpt.PhysicalRows
	}
	return nil
}

// countDeletions fills in the counts that early writers left out.
func (s *Snapshot) countDeletions(ctx context.Context) (err error) {
	for i, f := range s.Manifest.Fragments {
		s.fragments[i].Deleted, err = s.deletedRows(ctx, f)
		if err != nil {
			return err
		}
	}
	return nil
}

// deletedRows reads a fragment's deletion file only if the manifest has no count.
func (s *Snapshot) deletedRows(ctx context.Context, f *pb.DataFragment) (int64, error) {
	if f.DeletionFile == nil || f.DeletionFile.NumDeletedRows > 0 {
		return int64(f.DeletionFile.GetNumDeletedRows()), nil
	}
	deleted, err := s.ReadDeletions(ctx, f)
	if err != nil {
		return 0, err
	}
	return int64(deleted.GetCardinality()), nil
}

func (s *Snapshot) damaged(f *pb.DataFragment, what string) error {
	return fault.Damaged("%s is damaged: fragment %d %s; restore the table from a backup", s.name, f.Id, what)
}

// Version implements table.Snapshot.
func (s *Snapshot) Version() uint64 { return s.Manifest.Version }

// Head implements table.Snapshot.
func (s *Snapshot) Head() table.Head {
	return table.Head{Version: s.Version(), Name: s.file, Data: s.data}
}

// Schema implements table.Snapshot.
func (s *Snapshot) Schema() *arrow.Schema { return s.plain }

// Declared is the schema as users see it.
func (s *Snapshot) Declared() *arrow.Schema { return s.FieldTree.Declared() }

// Metadata returns a value of the table metadata.
func (s *Snapshot) Metadata(key string) string { return s.Manifest.TableMetadata[key] }

// Format is the version in which new files are written.
func (s *Snapshot) Format() file.Version { return s.format }

// Fragments implements table.Snapshot.
func (s *Snapshot) Fragments() []table.Fragment { return s.fragments }

func (s *Snapshot) hasStableRowIDs() bool { return s.Manifest.ReaderFeatureFlags&flagStableRowIDs != 0 }

// The columns beside the schema's, in the order of Traits.Extras.
const (
	AddressColumn = table.RowID - 1 - iota
	createdColumn
	updatedColumn
)

// Traits implements table.Snapshot.
func (s *Snapshot) Traits() table.Traits {
	number := func(name string) arrow.Field {
		return arrow.Field{Name: name, Type: arrow.PrimitiveTypes.Uint64, Nullable: true}
	}
	t := table.Traits{RowID: number("_rowid"), StableRowIDs: s.hasStableRowIDs(), Extras: []arrow.Field{number("_rowaddr")}}
	t.Remote = store.IsRemote(s.Store)
	for _, field := range s.FieldTree.PrimaryKey() {
		t.PrimaryKey = append(t.PrimaryKey, field.Path())
	}
	if s.format < file.V2_2 {
		t.NoNewChildren = fault.Unsupported("Lance adds children to a struct only from file format 2.2 on, and the table has %s", s.format)
	}
	t.TracksMoves = t.StableRowIDs || len(s.key) > 0
	if t.StableRowIDs {
		t.StampBytes = 28 // two runs of versions, with three bytes for each length and version
		t.Extras = append(t.Extras, number("_row_created_at_version"), number("_row_last_updated_at_version"))
	}
	t.Blobs = s.blobs
	t.OpenStore = s.Table.StoreAt
	t.StoredJSON = jsonb.Normalize
	t.Embeddings = embeddingsOf(s.Manifest.SchemaMetadata)
	if s.HasIndex(FragmentReuseIndex) {
		// The stored bitmaps of the other indexes may name fragments by old ids.
		t.NoReplace = fault.Unsupported("the table has a fragment reuse index, left by a compaction that deferred index remapping; use --write-mode rows")
	}
	return t
}

// HasIndex says whether any segment has a name, which may be that of one of Lance's own entries.
func (s *Snapshot) HasIndex(name string) bool {
	return slices.ContainsFunc(s.Segments, func(i *pb.IndexMetadata) bool { return i.Name == name })
}

// CheckWrite implements table.Snapshot.
func (s *Snapshot) CheckWrite(columns []int) error {
	if flag := unknownFlag(s.Manifest.WriterFeatureFlags); flag != "" {
		return fault.Unsupported("%s uses %s, which graft cannot write; use Lance to change this table", s.Store.Path(""), flag)
	}
	if s.HasIndex(MemWALIndex) {
		return fault.Unsupported("%s has a MemWAL, which holds rows that graft cannot see; use Lance to change this table", s.Store.Path(""))
	}
	for _, c := range columns {
		if err := encode.Check(s.FieldTree.Fields[c], s.format); err != nil {
			return err
		}
	}
	return nil
}

func (s *Snapshot) fragment(id uint64) (*pb.DataFragment, error) {
	if s.excerpt != nil && !s.excerpt.hasWhole(id) {
		return nil, table.NotInExcerpt("fragment %d", id)
	}
	if f := s.ByID[id]; f != nil {
		return f, nil
	}
	return nil, fault.Input("version %d of %s has no fragment %d", s.Version(), s.Store.Path(""), id)
}

// locate finds a file that the manifest names: in a folder of the table, or
// under the base that a clone or a branch has for it.
func (s *Snapshot) locate(ctx context.Context, base *uint32, dir, name string) (store.Store, string, error) {
	if !fs.ValidPath(name) {
		return nil, "", fault.Damaged("%s names the file %q, which is outside the table; restore it from a backup", s.name, name)
	}
	if base == nil {
		return s.Store, dir + "/" + name, nil
	}
	i := slices.IndexFunc(s.Manifest.BasePaths, func(b *pb.BasePath) bool { return b.Id == *base })
	if i < 0 {
		return nil, "", fault.Damaged("%s puts %s under base %d, which it does not define; restore it from a backup", s.name, name, *base)
	}
	if s.Manifest.BasePaths[i].IsDatasetRoot {
		name = dir + "/" + name
	}
	root, err := s.Table.StoreAt(ctx, s.baseLocation(s.Manifest.BasePaths[i]))
	return root, name, err
}
