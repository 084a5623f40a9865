package dataset

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/layout"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/encode"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// CheckAbsent fails if there is a table.
func (t *Table) CheckAbsent(ctx context.Context) error {
	err := t.Check(ctx)
	if err == nil {
		return errExists(t.Store())
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func errExists(root store.Store) error {
	return fault.Input("there is already a table at %s; add rows with graft append or graft merge, or choose another path", root.Path(""))
}

// NewBlank returns version 0 of a table that does not exist yet. A commit on it
// creates the table.
func (t *Table) NewBlank(columns *arrow.Schema, format file.Version, stableRowIDs bool) (*Snapshot, error) {
	tree, err := newFields(columns, format)
	if err != nil {
		return nil, err
	}
	m := &pb.Manifest{Fields: tree.Proto(), SchemaMetadata: tree.Metadata, DataFormat: &pb.DataFormat{FileFormat: "lance", Version: format.String()}}
	if stableRowIDs {
		m.ReaderFeatureFlags = flagStableRowIDs
		m.WriterFeatureFlags = flagStableRowIDs
	}
	return t.blankOf(m)
}

func (t *Table) blankOf(m *pb.Manifest) (*Snapshot, error) {
	s := &Snapshot{Table: t, Store: t.Store(), manifestFile: &manifestFile{name: t.Store().Path(""), Manifest: m}}
	return s, s.load()
}

var _ table.Creatable = (*Table)(nil)

// EncodeBlank implements table.Creatable.
func (*Table) EncodeBlank(blank table.Snapshot) ([]byte, error) {
	return proto.Marshal(blank.(*Snapshot).Manifest)
}

// DecodeBlank implements table.Creatable.
func (t *Table) DecodeBlank(data []byte) (table.Snapshot, error) {
	m := &pb.Manifest{}
	if err := proto.Unmarshal(data, m); err != nil {
		return nil, err
	}
	return t.blankOf(m)
}

// CheckColumns refuses those that a new table cannot have.
func CheckColumns(columns *arrow.Schema, format file.Version) error {
	tree, err := newFields(columns, format)
	for i := 0; err == nil && i < len(tree.Fields); i++ {
		err = encode.Check(tree.Fields[i], format)
	}
	return err
}

func newFields(columns *arrow.Schema, format file.Version) (*schema.Schema, error) {
	metadata := columns.Metadata()
	return schema.FromArrow(arrow.NewSchema(inFormat(columns.Fields(), format), &metadata))
}

// inFormat returns new columns as a format has them. Like Lance, it makes each blob in format
// 2.2 one of version 2.
func inFormat(fields []arrow.Field, format file.Version) []arrow.Field {
	fields = slices.Clone(fields)
	for i := 0; i < len(fields) && format >= file.V2_2; i++ {
		fields[i] = blob.Upgraded(fields[i])
	}
	return fields
}

// checkNoPaimon refuses a first commit beside a Paimon schema. The record of the
// transaction is stored by then, and a Paimon create looks for that after it has stored
// its schema. So at most one of two creates commits.
func (s *Snapshot) checkNoPaimon(ctx context.Context) error {
	taken, err := layout.Paimon.IsAt(ctx, s.Store)
	if taken {
		return fault.Conflict("a Paimon table is being made at %s; choose another path", s.Store.Path(""))
	}
	return err
}

// explainCreate says what a lost race means for a create.
func (s *Snapshot) explainCreate(err error) error {
	if errors.Is(err, table.ErrLostRace) {
		return errExists(s.Store)
	}
	return err
}
