// Package table is the seam between the engine and the table formats. The
// engine sees a table only through these interfaces, and a format knows nothing
// of the engine.
//
// A table is a sequence of immutable snapshots. A snapshot is a list of
// fragments, and a row's address is its fragment and its offset there, deleted
// rows counted. Writing is in two steps: any process can stage files against a
// snapshot, and one commit then publishes all that was staged.
package table

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/rest"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/work"
)

// RowID is the column index of the row id, which is not part of the schema.
const RowID = column.RowID

// DefaultFragmentRows is the usual limit on the rows of a new fragment.
const DefaultFragmentRows = 1 << 20

// Table is an open table, at no particular version. It is safe for concurrent use.
type Table interface {
	// Latest returns the newest snapshot.
	Latest(ctx context.Context) (Snapshot, error)
	// Snapshot returns one of its versions.
	Snapshot(ctx context.Context, version uint64) (Snapshot, error)
	// OpenExcerpt returns the snapshot of what an Excerpter has made, in any process.
	OpenExcerpt(ctx context.Context, excerpt []byte) (Snapshot, error)
	// Location is the path as the user gave it, and Address where that leads.
	Location() string
	Address() store.Address
	// PortableLocation and PortableStorage are how another process opens it: by its Location or
	// its name in a REST catalog, and with storage options. That fails if it needs secret ones.
	PortableLocation() string
	PortableStorage() (map[string]string, error)
	// Store holds its files, and Log its versions.
	Store() store.Store
	Log() Log
	// With returns the same table, with the same caches, whose storage calls also
	// pass through wrap.
	With(wrap store.Wrapper) Table
}

// Origin is the name of a table in a REST catalog.
type Origin = rest.Origin

// Snapshot is one version of a table. It is safe for concurrent use.
type Snapshot interface {
	Version() uint64
	// Head is the entry of the log that it was read from.
	Head() Head
	// Schema has plain types only (see column.Plain).
	Schema() *arrow.Schema
	// Declared has the same columns, with the types that users see.
	Declared() *arrow.Schema
	Traits() Traits
	// Fragments are in table order.
	Fragments() []Fragment
	// Open prepares to read a fragment. It reads nothing yet.
	Open(ctx context.Context, fragment uint64) (Reader, error)
	// Excerpter prepares to describe parts of it to other processes. They leave out any columns
	// that Widenable has added.
	Excerpter() Excerpter
	// Since says how this snapshot differs from an older one of the same table.
	Since(ctx context.Context, older Snapshot) (Changes, error)
	// Applied returns the version, among those that led to this one, that was
	// committed with an id, or 0.
	Applied(ctx context.Context, commitID string) (uint64, error)

	// CheckWrite refuses, by name, a table or a column that cannot be written.
	CheckWrite(columns []int) error
	// DeleteRows stages the deletion of live rows. A commit takes at most one
	// such call for a fragment, or two if the table has partitions and replaces columns.
	DeleteRows(ctx context.Context, fragment uint64, offsets *roaring.Bitmap) (Staged, error)
	// NewRows starts a new fragment with all columns, or one for each partition.
	// omitted lists the columns to which inserts give no value, because a format may
	// be able to store NULL in them only by leaving them out of the fragment.
	NewRows(ctx context.Context, limits Limits, omitted ...int) (Writer, error)
	// ReplaceColumns starts new values for some columns of a fragment. The
	// writer needs one row for every offset, of which only changed differ.
	ReplaceColumns(ctx context.Context, fragment uint64, columns []int, changed *roaring.Bitmap, limits Limits) (Writer, error)
	// StagedFiles names the files, in the table's Store, that were written for staged.
	StagedFiles(staged []Staged) []string
	// Draft makes the version after this one, for package commit to publish. The change
	// may have been staged against an older snapshot, if the caller has made sure that
	// it still holds. Any further file that Draft writes, it notes in written.
	Draft(ctx context.Context, change Change, written *Pending) (Draft, error)
}

// Traits says what a table can do.
type Traits struct {
	// RowID is the name and type of the row id column. It has no name in a table
	// without row ids, which has no Extras either.
	RowID arrow.Field
	// Extras are further columns that only a scan can name. Extras[i] has the
	// index RowID-1-i.
	Extras []arrow.Field
	// StableRowIDs says that a row keeps its id when it moves. Without it the
	// id is the address.
	StableRowIDs bool
	// PrimaryKey names the columns that the table declares as its key, in their order.
	// A child of a struct has its path.
	PrimaryKey []string
	// Sorted says that the snapshot is a Sorter, and that NewRows must not be called.
	Sorted bool
	// Sequenced says that a row may replace another of its primary key only if its values rank it later.
	Sequenced bool
	// TracksMoves says that a Writer wants moved rows first, with their ids.
	TracksMoves bool
	// Remote says that every read is a slow request.
	Remote bool
	// StampBytes is what each changed row adds to the table's metadata when
	// columns are replaced.
	StampBytes int64
	// NoMove and NoReplace, when set, say why an update cannot move rows to a
	// new fragment, or cannot replace a fragment's columns.
	NoMove, NoReplace error
	// NoDelete, when set, says why rows cannot be deleted.
	NoDelete error
	// RewritesToDelete says that the snapshot is a Rewriter, and that DeleteRows must not be called.
	RewritesToDelete bool
	// NoNewChildren, when set, says why a struct column cannot gain children.
	NoNewChildren error
	// Partition lists the columns that place a row. A row in which an update changes one
	// must move, even if NoMove is set. So with NoDelete no update may change them.
	Partition []int
	// Variants says that the format has a type of its own for what column.IsVariant describes.
	Variants bool
	// OnlyNulls lists columns that CheckWrite refuses, but in which new rows may be NULL.
	OnlyNulls []int
	// Embeddings lists the columns that go stale when another is written without them.
	Embeddings []Embedding
	// Blobs says what its blob columns take. It is nil in a format that has none.
	Blobs *blob.Rules
	// OpenStore follows the references of those blobs.
	OpenStore blob.Opener
	// StoredJSON, if set, returns a JSON column's value as it would be read back. It returns
	// a text that cannot be stored as it is.
	StoredJSON func(text []byte) []byte
}

// SystemColumns lists RowID and Extras. The one at i has the index RowID-i.
func (t Traits) SystemColumns() []arrow.Field {
	if t.RowID.Name == "" {
		return nil
	}
	return append([]arrow.Field{t.RowID}, t.Extras...)
}

// Rewriter is a Snapshot that deletes rows by writing the rest of their fragment anew.
type Rewriter interface {
	// RewriteWithout is DeleteRows for such a snapshot.
	RewriteWithout(ctx context.Context, fragment uint64, offsets *roaring.Bitmap, limits Limits) (Staged, error)
}

// Masker is a Snapshot that can commit new rows of which some are deleted from the start.
type Masker interface {
	// MaskRows takes what a Writer from NewRows has staged, and positions among the rows that
	// it was given. It returns that work with those rows deleted, or nil if it cannot.
	// deletes says that the commit deletes rows of the table too.
	MaskRows(staged Staged, positions *roaring.Bitmap, deletes bool) (Staged, error)
}

// Guarded is a Snapshot in which what an update may change depends on the fragment.
type Guarded interface {
	// CheckReplace refuses, by name, new values for some columns of a fragment.
	CheckReplace(fragment uint64, columns []int) error
}

// MoveAdvisor is a Snapshot in which new values in place can do harm that moving
// the rows would not.
type MoveAdvisor interface {
	// ReasonToMove names that harm, or returns "". updated counts the rows of each
	// fragment that get new values in the columns.
	ReasonToMove(updated map[uint64]int64, columns []int) string
}

// CoverageAdvisor is a Snapshot whose indexes stop covering rows that are updated.
type CoverageAdvisor interface {
	// CoverageLosses has an entry for each index. Its arguments are those of ReasonToMove.
	CoverageLosses(updated map[uint64]int64, columns []int) []CoverageLoss
	// IsBeingFilled says whether the columns of a fragment look as they do during a backfill:
	// each has no values yet, or got them after the fragment was written.
	IsBeingFilled(ctx context.Context, fragment uint64, columns []int) (bool, error)
}

// CoverageLoss counts the rows that would leave an index if the updated rows were moved,
// and if their columns were replaced.
type CoverageLoss struct {
	Index             string
	Columns           []int
	Moving, Replacing int64
}

// Fragment describes a run of rows that is stored together.
type Fragment struct {
	ID      uint64
	Rows    int64 // deleted rows included
	Deleted int64 // at least, if the snapshot is a Counter
}

// Reader reads one fragment, for one goroutine. Deleted rows are read like any
// other. A result too large for one array is column.ErrTooLarge. Read, Peek, Take and
// Bytes also take the indexes of ByReference.
type Reader interface {
	// Deleted returns the deleted offsets, which the caller must not change.
	Deleted() (*roaring.Bitmap, error)
	// Read returns n rows from start, in memory that is the caller's alone.
	Read(column int, start int64, n int) (arrow.Array, error)
	// Peek is Read with a result that lasts only until the column's next use.
	Peek(column int, start int64, n int) (arrow.Array, error)
	// Take returns the rows at offsets, which ascend and may repeat.
	Take(column int, offsets []uint32) (arrow.Array, error)
	// Limit makes later reads of several rows fail with column.ErrTooLarge, instead
	// of decoding much more than so many bytes.
	Limit(bytes int)
	// Bytes estimates the stored size of a column, with the payloads that a read would fetch.
	Bytes(column int) (int64, error)
	// Openings and Needs are for package prefetch. The first lists the opening of each
	// file that some columns or the deletions are in, and needs the Reader no longer. The
	// second lists the parts of files that hold some rows of a column. Neither reports an
	// error, since the reads will meet the same one.
	Openings(columns []int) []store.Need
	Needs(column int, rows store.Selection) []store.Need
	Close() error
}

// Limits bounds what one writer uses.
type Limits struct {
	Workers int
	Bytes   int64
}

// Writer stages rows. It may keep the arrays it is given.
type Writer interface {
	// Write adds rows. In a new fragment of a table that tracks moves, moved
	// rows come first and bring their ids; for all others ids is nil.
	Write(columns []arrow.Array, ids []uint64) error
	// Close makes the files durable.
	Close() (Staged, error)
	// Abort removes the files unless Close has succeeded.
	Abort()
}

// Staged is a format's own serialised record of files that await a commit.
type Staged = work.Staged

// Change is all that one commit publishes.
type Change struct {
	Staged []Staged
	// Append says that the change only adds rows and read none.
	Append bool
	// Keys are the columns on which a merge matched.
	Keys []int
	// CommitID, if not empty, is recorded for Applied.
	CommitID string
	// Ledgers, if set, replace the version's own for the same sources.
	Ledgers Ledgers
	// Merge, if set, is recorded for the history.
	Merge *MergeRecord
	// Notice, if set, was stored for this change and has served no other draft.
	Notice *Notice
}

// Changes is the difference between two snapshots.
type Changes struct {
	// Incompatible says that nothing staged against the older snapshot fits the
	// newer: the schema changed, or the table was replaced or restored.
	Incompatible bool
	// Renumbered says that rows of removed fragments may be there under other stable ids,
	// as after a purge of a Paimon table.
	Renumbered bool
	// Added and Removed list fragments.
	Added, Removed []uint64
	// NewDeletions lists the fragments that have further deleted rows.
	NewDeletions []uint64
	// Rewritten maps a fragment to its columns that are now in other files.
	Rewritten map[uint64][]int
}

// Handle lets a public type carry a Table without exporting it. Embed it under
// an unexported alias.
type Handle struct{ t Table }

// NewHandle wraps t.
func NewHandle(t Table) Handle { return Handle{t: t} }

func (h Handle) table() Table { return h.t }

// Holder is any type that embeds a Handle.
type Holder interface{ table() Table }

// Of unwraps a Holder.
func Of(h Holder) Table { return h.table() }

// LiveRows counts the rows of fragments that are not deleted.
func LiveRows(fragments []Fragment) (rows int64) {
	for _, f := range fragments {
		rows += f.Rows - f.Deleted
	}
	return rows
}

// AllColumns lists the columns of a snapshot.
func AllColumns(s Snapshot) []int {
	columns := make([]int, s.Schema().NumFields())
	for i := range columns {
		columns[i] = i
	}
	return columns
}
