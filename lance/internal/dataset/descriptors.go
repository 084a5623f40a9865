package dataset

import (
	"fmt"
	"math"
	"math/bits"
	"path"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// blobKind says where a payload is. doc.go describes the kinds.
type blobKind uint8

const (
	inlineBlob blobKind = iota
	packedBlob
	dedicatedBlob
	externalBlob
	managedBlob
	managedBlobWithBase
)

// descriptor is what a data file holds for a blob. In version 1 each is inline.
type descriptor struct {
	valid          bool
	kind           blobKind
	position, size int64
	id             uint32 // of a sidecar, or of the base of an external blob
	uri            string
}

// sidecarName returns the name of a sidecar, relative to the folder of its data file.
func sidecarName(dataFile string, id uint32) string {
	return fmt.Sprintf("%s/%032b.blob", strings.TrimSuffix(path.Base(dataFile), ".lance"), bits.Reverse32(id))
}

// filesOfData returns the names, in the table's store, of a new data file and its sidecars.
func filesOfData(dataFile string, sidecars uint32) []string {
	names := []string{DataDir + "/" + dataFile}
	for i := range sidecars {
		names = append(names, DataDir+"/"+sidecarName(dataFile, i+1))
	}
	return names
}

// parseDescriptors reads an array of descriptors of either version, from a file of some name.
func parseDescriptors(stored *array.Struct, file string) ([]descriptor, error) {
	list := make([]descriptor, stored.Len())
	isV2 := stored.NumField() > 2
	first := 0 // of position and size
	if isV2 {
		first = 1
	}
	positions, sizes := column.ValuesOf[uint64](stored.Field(first)), column.ValuesOf[uint64](stored.Field(first+1))
	for i := range list {
		if sizes[i] > math.MaxInt64 || positions[i] > math.MaxInt64-sizes[i] {
			return nil, fault.Damaged("%s is damaged: a blob has an impossible position or size; restore it from a backup", file)
		}
		list[i] = descriptor{valid: stored.IsValid(i), position: int64(positions[i]), size: int64(sizes[i])}
	}
	if !isV2 {
		return list, nil
	}
	kinds, ids, uris := column.ValuesOf[uint8](stored.Field(0)), column.ValuesOf[uint32](stored.Field(3)), stored.Field(4).(*array.String)
	for i := range list {
		d := &list[i]
		d.kind, d.id, d.uri = blobKind(kinds[i]), ids[i], uris.Value(i)
		switch {
		case !d.valid:
		case d.kind == managedBlob, d.kind == managedBlobWithBase:
			return nil, fault.Unsupported("%s has managed blobs, which graft cannot read; use Lance for this table", file)
		case d.kind > externalBlob:
			return nil, fault.Unsupported("%s has a blob of kind %d, which graft does not know; use Lance for this table", file, d.kind)
		case d.kind == dedicatedBlob:
			d.position = 0 // as Lance reads it
		}
	}
	return list, nil
}

// descriptorArray is the reverse of parseDescriptors.
func descriptorArray(list []descriptor, t arrow.DataType) (arrow.Array, error) {
	rows := len(list)
	valid, kinds, ids := column.Bitmap(rows, false), make([]uint8, rows), make([]uint32, rows)
	positions, sizes := make([]uint64, rows), make([]uint64, rows)
	uris, ends := []byte{}, make([]int32, rows+1)
	for i, d := range list {
		bitutil.SetBitTo(valid, i, d.valid)
		kinds[i], ids[i] = uint8(d.kind), d.id
		positions[i], sizes[i] = uint64(d.position), uint64(d.size)
		uris = append(uris, d.uri...)
		ends[i+1] = int32(len(uris))
	}
	if len(uris) > math.MaxInt32 {
		return nil, fault.Unsupported("the URIs of one batch of blobs take more than 2 GiB")
	}
	children := []arrow.ArrayData{
		column.FromValues(arrow.PrimitiveTypes.Uint8, kinds).Data(),
		column.FromValues(arrow.PrimitiveTypes.Uint64, positions).Data(),
		column.FromValues(arrow.PrimitiveTypes.Uint64, sizes).Data(),
		column.FromValues(arrow.PrimitiveTypes.Uint32, ids).Data(),
		column.New(arrow.BinaryTypes.String, rows, nil, arrow.GetBytes(ends), uris).Data(),
	}
	if len(column.Children(t)) == 2 {
		children = children[1:3]
	}
	return column.NewNested(t, rows, valid, children), nil
}

// mapBlobs returns an array of a field, or of its stored form, with what change makes of each
// array of blobs or descriptors in it. Those are NULL wherever a struct or a list above them is.
func mapBlobs(a arrow.Array, field *schema.Field, change func(arrow.Array, *schema.Field) (arrow.Array, error)) (arrow.Array, error) {
	switch {
	case field.IsBlob():
		return change(a, field)
	case !field.HasBlob():
		return a, nil
	}
	return cast.MapChildren(a, func(i int, child arrow.Array) (arrow.Array, error) {
		return mapBlobs(child, field.Children[i], change)
	})
}
