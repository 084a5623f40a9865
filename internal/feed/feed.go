// Package feed is the seam between sources and their consumers: what the engine
// and the table writers need from a file, a stream or another table.
package feed

import (
	"context"
	"errors"
	"io"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/store"
)

// Hint gives the type that a text file's column should be parsed into, or nil
// to have it inferred. A nil Hint infers every column.
//
// The null type has a column inferred too, but in two other ways: it keeps that
// type if it has no value, and if it is a struct the Hint is asked again for each
// of its children, with the names that lead there.
type Hint func(name string, children ...string) arrow.DataType

// Unnamed is a Hint's answer for a column that its maker knows nothing of, and that is to have a
// type all the same. Unlike any other answer but nil, it is no sign that a line with that name
// is the header. It is no type of any array.
type Unnamed struct{ arrow.DataType }

// Ranked is a Hint's answer for an inferred column, or child, by which rows are ranked. It holds
// nil or the null type. A word among its numbers or times is then a bad value, and does not make it
// text, in which 9 would beat 10. It is no type of any array.
type Ranked struct{ arrow.DataType }

// ask returns what an Unnamed or Ranked answer holds, and which of those were around it.
func (h Hint) ask(name string, children ...string) (t arrow.DataType, unnamed, ranked bool) {
	if h == nil {
		return nil, false, false
	}
	t = h(name, children...)
	if answer, ok := t.(Unnamed); ok {
		t, unnamed = answer.DataType, true
	}
	if answer, ok := t.(Ranked); ok {
		t, ranked = answer.DataType, true
	}
	return t, unnamed, ranked
}

// Of asks the hint, which may be nil, and returns what an Unnamed or Ranked answer holds.
func (h Hint) Of(name string, children ...string) arrow.DataType {
	t, _, _ := h.ask(name, children...)
	return t
}

// Ranks says whether the answer of the hint, which may be nil, is Ranked.
func (h Hint) Ranks(name string, children ...string) bool {
	_, _, ranked := h.ask(name, children...)
	return ranked
}

// Knows says whether the hint, which may be nil, expects a column with this name.
func (h Hint) Knows(name string) bool {
	t, unnamed, _ := h.ask(name)
	return t != nil && !unnamed
}

// Extensible is a Hint's answer for a column whose structs may have further children,
// which are inferred. It is no type of any array.
type Extensible struct{ arrow.DataType }

// Hinted returns the type in a Hint's answer, and whether that is Extensible.
func Hinted(answer arrow.DataType) (_ arrow.DataType, extensible bool) {
	if e, ok := answer.(Extensible); ok {
		return e.DataType, true
	}
	return answer, false
}

// Opener finds a source's files and determines its schema.
type Opener func(ctx context.Context, hint Hint) (Feed, error)

// Feed is an opened source: an ordered list of splits, which can be read
// concurrently. Source order is split order, then row order. It may be Provisional.
type Feed interface {
	// Schema has plain types only (see column.Plain). A source that says
	// nothing of its columns, such as an empty text file, has no fields.
	Schema() *arrow.Schema
	// Gaps lists the fields that some rows may lack, each parent before its
	// children. Read takes the mask of the i-th as column Schema().NumFields()+i.
	Gaps() []Gap
	Provenance() Provenance
	// Splits is the number of splits. A stream has one.
	Splits() int
	// Read yields one split as batches of the given columns of Schema, in the
	// given order. Batches are of bounded size, live in garbage-collected
	// memory and belong to the caller. A stream can be read only once.
	Read(ctx context.Context, split int, columns []int, limit ReadLimit) iter.Seq2[arrow.RecordBatch, error]
	// Locate names a row that Read has yielded, counted from 0 within its
	// split, as a user would look for it: "changes.csv line 12".
	Locate(split int, row int64) string
	Close() error
}

// ErrConsumed is the error of reading a stream again. It is worded to follow the stream's name.
var ErrConsumed = errors.New("is a stream and has been read already")

// ReadLimit is the memory that reading one split may spend on what it cannot cut, such
// as a huge Parquet page, and the folder to which the rest spills. The zero value is no
// limit.
type ReadLimit struct {
	Bytes   int64
	TempDir string
	// Blobs numbers its columns as the Read does. A feed that passes the limit on to another
	// must number them anew.
	Blobs blob.Request
	// Reject, if set, is told of a row of the split that does not parse or cast, before its batch
	// is yielded. The row stays in the batch, with any values. See LenientOpenerOf.
	Reject func(row int64, why Rejection) error
	// Uncast leaves a column in the type that its own file gives it, where files differ.
	Uncast bool
}

// Versioned is the Feed of a table.
type Versioned interface {
	// Location opens the table, or the branch of it that is read.
	Location() string
	Identity() Identity
	// At returns the feed of the version that another process has read. It fails if the table
	// no longer has that version with those columns.
	At(ctx context.Context, version Identity) (Feed, error)
}

// Identity tells a version of a table from all others. Its number does not: a table that is made again
// counts from 1 again, and in some formats the columns can change while the number stays.
type Identity struct {
	Number uint64
	// HeadDigest is that of the version's table.Head.
	HeadDigest uint64
	// ColumnsDigest covers so many Columns. Any that are added after them do no harm.
	Columns       int
	ColumnsDigest uint64
}

// Handle lets a public type carry an Opener without exporting it. Embed it
// under an unexported alias.
type Handle struct {
	open, lenient func(store.Wrapper) Opener
	recipe        *Recipe
	bytes         *Bytes
}

// Bytes is the stream behind a source, for a reader that cannot wait for its end.
type Bytes struct {
	Reader io.Reader
	// Settings are files.Options.
	Settings any
}

// WithBytes returns h with the stream that it reads.
func (h Handle) WithBytes(bytes *Bytes) Handle {
	h.bytes = bytes
	return h
}

// BytesOf returns a Holder's stream, or nil.
func BytesOf(h Holder) *Bytes { return h.source().bytes }

// Recipe is how another process could open a source.
type Recipe struct {
	Paths []string
	// Settings are files.Options, or nil.
	Settings any
	// Storage has the storage options of a source that has no Settings.
	Storage map[string]string
	// Refusal, if set, says why it could not after all.
	Refusal error
}

// Projection is a select list and a condition in SQL, of which either may be empty.
type Projection struct{ Select, Where string }

// NewHandle wraps open, whose wrap goes around every store that the source reads.
// A source that only this process can read has no recipe.
func NewHandle(open func(wrap store.Wrapper) Opener, recipe *Recipe) Handle {
	return Handle{open: open, recipe: recipe}
}

func (h Handle) source() Handle { return h }

// Holder is any type that embeds a Handle.
type Holder interface{ source() Handle }

// OpenerOf unwraps a Holder.
func OpenerOf(h Holder, wrap store.Wrapper) Opener { return h.source().open(wrap) }

// RecipeOf returns a Holder's recipe, or nil.
func RecipeOf(h Holder) *Recipe { return h.source().recipe }
