package dataset

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/encode"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

var _ table.Widenable = (*Snapshot)(nil)

// WithColumns implements table.Widenable. A field that no file of a fragment
// holds is NULL there.
func (s *Snapshot) WithColumns(fields []arrow.Field) (table.Snapshot, error) {
	added, err := schema.FromArrow(arrow.NewSchema(inFormat(fields, s.format), nil))
	if err != nil {
		return nil, err
	}
	for _, field := range added.Fields {
		if err := encode.Check(field, s.format); err != nil {
			return nil, err
		}
	}
	first, list := s.lastFieldID()+1, added.Proto()
	if first+int64(len(list)) > math.MaxInt32 {
		return nil, fault.Unsupported("the table has used up its field ids; copy it to a new table")
	}
	for _, field := range list {
		field.Id += int32(first)
		if field.ParentId >= 0 {
			field.ParentId += int32(first)
		}
	}
	stored := *s.manifestFile
	stored.Manifest = shallowCopy(s.Manifest)
	stored.Manifest.Fields = slices.Concat(s.Manifest.Fields, list)
	wide := &Snapshot{Table: s.Table, Store: s.Store, manifestFile: &stored, firstNewField: int32(first)}
	err = wide.load()
	wide.fragments = s.fragments
	wide.blobs = s.blobs
	return wide, err
}

// lastFieldID counts the fields of dropped columns too, while a file holds them.
func (s *Snapshot) lastFieldID() int64 {
	var last int32
	for _, field := range s.Manifest.Fields {
		last = max(last, field.Id)
	}
	for _, f := range s.Manifest.Fragments {
		for _, data := range f.Files {
			for _, id := range data.Fields {
				last = max(last, id)
			}
		}
	}
	return int64(last)
}

// replacesOldColumns says whether a commit that adds columns also replaces others.
// The operation that adds columns cannot name those, so a Lance index build that
// began before it would go on to cover their old values.
func (u *update) replacesOldColumns() bool {
	for _, c := range u.columns {
		if slices.ContainsFunc(c.Fields, func(id int32) bool { return id < u.base.firstNewField }) {
			return true
		}
	}
	return false
}

// addColumns returns the operation of a commit that adds columns, which lists all fragments anew.
func (u *update) addColumns() *pb.Transaction_AddColumns {
	m := u.Manifest
	return &pb.Transaction_AddColumns{AddColumns: &pb.AddColumns{
		Fragments: m.Fragments, Schema: m.Fields, SchemaMetadata: m.SchemaMetadata, PreservesNullability: true,
	}}
}
