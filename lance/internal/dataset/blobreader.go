package dataset

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

var _ table.BlobStore = (*Snapshot)(nil)

// WithBlobs implements table.BlobStore.
func (s *Snapshot) WithBlobs(access *blob.Access) table.Snapshot {
	own := *s
	own.setBlobs(access)
	return &own
}

// setBlobs takes nil for an access of the snapshot's own.
func (s *Snapshot) setBlobs(access *blob.Access) {
	if access == nil {
		access = blob.NewAccess(blob.NewSettings(blob.Options{}, 0))
	}
	// As in Lance, no external blob lies under the root of another table.
	bases := map[uint32]string{}
	for _, base := range s.Manifest.BasePaths {
		if !base.IsDatasetRoot && base.Id != 0 {
			bases[base.Id] = base.Path
		}
	}
	s.blobs = blob.NewRules(access, s.Store.Path(""), bases)
}

func (s *Snapshot) basePath(id uint32) (string, bool) {
	i := slices.IndexFunc(s.Manifest.BasePaths, func(b *pb.BasePath) bool { return b.Id == id })
	if i < 0 {
		return "", false
	}
	return s.Manifest.BasePaths[i].Path, true
}

// withBlobs turns what was decoded of the column that an index names into the column's type.
// It reads the payloads that the index asks for.
func (r *fragmentReader) withBlobs(index int, stored arrow.Array) (arrow.Array, error) {
	s := r.snapshot
	c, byReference := table.ColumnOf(index)
	field := s.FieldTree.Fields[c]
	if !field.HasBlob() {
		return stored, nil
	}
	reading := blob.Reading{Access: s.blobs.Access, ByReference: byReference, BasePath: s.basePath}
	if stored.Len() > 1 {
		reading.BatchBytes = int64(r.limit)
	}
	blobs, err := mapBlobs(stored, field, func(descriptors arrow.Array, leaf *schema.Field) (blobs arrow.Array, err error) {
		values, err := r.locateBlobs(descriptors, leaf)
		if err == nil {
			blobs, err = reading.Array(r.ctx, leaf.Plain(), values)
		}
		return blobs, fault.Wrap(fmt.Sprintf("%s, column %q", s.Store.Path(""), leaf.Path()), err)
	})
	if err != nil {
		return nil, err
	}
	return cast.To(blobs, field.Plain().Type)
}

// locateBlobs says where the payloads of a field's descriptors are.
func (r *fragmentReader) locateBlobs(descriptors arrow.Array, field *schema.Field) ([]blob.Value, error) {
	values := make([]blob.Value, descriptors.Len())
	place, stored := r.places[field.ID]
	if !stored {
		return values, nil
	}
	list, err := parseDescriptors(descriptors.(*array.Struct), r.files[place.file].Name())
	if err != nil {
		return nil, err
	}
	objects := map[sidecarID]*blob.Object{}
	var last *blob.Object
	var lastID sidecarID
	for i, d := range list {
		v := &values[i]
		v.Position, v.Size = d.position, d.size
		switch {
		case !d.valid:
		case d.kind == externalBlob:
			v.Kind, v.URI, v.Base = blob.External, d.uri, d.id
		case d == descriptor{valid: true} && field.BlobVersion() == 2:
			v.Kind = blob.Zeroed
		case d.size == 0:
			v.Kind = blob.InMemory
		default:
			id := sidecarOf(d)
			if last == nil || id != lastID {
				last, lastID = objects[id], id
			}
			if last == nil {
				last, err = r.object(r.fragment.Files[place.file], id)
				if err != nil {
					return nil, err
				}
				objects[id] = last
			}
			v.Kind, v.Object = blob.Stored, last
		}
	}
	return values, nil
}

// sidecarID is the id of a sidecar, or noSidecar for the data file itself.
type sidecarID int64

const noSidecar sidecarID = -1

func sidecarOf(d descriptor) sidecarID {
	if d.kind == inlineBlob {
		return noSidecar
	}
	return sidecarID(d.id)
}

// object finds a data file or one of its sidecars, which lie under the same base.
func (r *fragmentReader) object(data *pb.DataFile, id sidecarID) (*blob.Object, error) {
	s, name := r.snapshot, data.Path
	if id != noSidecar {
		name = sidecarName(data.Path, uint32(id))
	}
	root, name, err := s.locate(r.ctx, data.BaseId, DataDir, name)
	if err != nil {
		return nil, err
	}
	return &blob.Object{Folder: s.blobs.Folder(s.Table.Address().Endpoint, root), Name: name}, nil
}

// eachBlob passes the blobs in some rows of a column to visit, and reads no payload.
func (r *fragmentReader) eachBlob(stored arrow.Array, c int, visit func(*schema.Field, []blob.Value) error) error {
	_, err := mapBlobs(stored, r.snapshot.FieldTree.Fields[c], func(descriptors arrow.Array, leaf *schema.Field) (arrow.Array, error) {
		values, err := r.locateBlobs(descriptors, leaf)
		if err != nil {
			return nil, err
		}
		return descriptors, visit(leaf, values)
	})
	return err
}

// payloadBytes estimates the size of a column's payloads from its first rows.
func (r *fragmentReader) payloadBytes(c int) (int64, error) {
	const sampleRows = 1024
	rows := int64(r.fragment.PhysicalRows)
	sampled := min(rows, sampleRows)
	decoder, err := r.column(c)
	if err != nil || rows == 0 {
		return 0, err
	}
	decoder.Limit = 0
	stored, err := decoder.Borrow(0, int(sampled))
	if err != nil {
		return 0, err
	}
	var bytes float64
	err = r.eachBlob(stored, c, func(_ *schema.Field, values []blob.Value) error {
		for i := range values {
			if values[i].Kind == blob.Stored {
				bytes += float64(values[i].Size)
			}
		}
		return nil
	})
	const most = 1 << 50 // so that no sum of such estimates overflows
	return int64(min(bytes*float64(rows)/float64(sampled), most)), err
}
