package blob

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
)

// Rules say which values the blob columns of a table take, and in what form.
type Rules struct {
	*Access
	table  location
	bases  []base
	ingest *location
}

type base struct {
	location
	id uint32
}

// NewRules returns the rules of the table at a location. External blobs may lie under bases,
// which maps ids other than 0 to folders.
func NewRules(access *Access, table string, bases map[uint32]string) *Rules {
	r := &Rules{Access: access}
	r.table, _ = parseFolder(table)
	for id, path := range bases {
		if folder, ok := parseBase(path); ok {
			r.bases = append(r.bases, base{folder, id})
		}
	}
	if folder, ok := parseFolder(access.IngestFrom); ok && access.IngestFrom != "" {
		r.ingest = &folder
	}
	return r
}

// ConformedType returns the type that Conform gives to values of a type. It fails if those
// cannot become the blobs of a field.
func ConformedType(from arrow.DataType, to arrow.Field) (arrow.DataType, error) {
	if Version(to) > 0 {
		return to.Type, checkType(from, to)
	}
	if !In(to) || !arrow.IsNested(from.ID()) {
		return from, nil
	}
	fields := column.Children(from)
	for i, destination := range destinations(from, to.Type) {
		if destination == nil {
			continue
		}
		var err error
		fields[i].Type, err = ConformedType(fields[i].Type, *destination)
		if err != nil {
			return nil, fmt.Errorf("child %q: %w", destination.Name, err)
		}
	}
	return column.WithChildren(from, fields), nil
}

func checkType(from arrow.DataType, to arrow.Field) error {
	parts, isStruct := from.(*arrow.StructType)
	switch {
	case isStruct && len(parts.FieldIndices("blob_id")) > 0, isStruct && parts.NumFields() == 2 && parts.Field(0).Name == "position":
		return fault.Input("these are Lance's descriptors of blobs, which do not hold their bytes; give the table that they come from as the source")
	case isPayload(from, to):
		return cast.Check(from, arrow.BinaryTypes.LargeBinary)
	}
	if err := cast.Check(from, withRanges); err != nil {
		return fault.Input("a blob takes binary values, or a struct of data or uri, position and size: %w", err)
	}
	return nil
}

// isPayload says whether values of a type are the bytes themselves. In version 2 text is
// not, since it could as well be a URI. It is read as any struct is, as JSON.
func isPayload(from arrow.DataType, to arrow.Field) bool {
	return class.Of(from) == class.Binary || Version(to) == 1 && from.ID() != arrow.STRUCT
}

// Conform checks the values that go into the blobs of a field, at any depth, and gives them
// the types of those blobs. A value that is refused is a *cast.Error.
func (r *Rules) Conform(values arrow.Array, to arrow.Field) (arrow.Array, error) {
	from := values.DataType()
	switch {
	case Version(to) > 0 && isPayload(from, to):
		return fromPayloads(values, to.Type)
	case Version(to) > 0:
		return r.fromStructs(values, to)
	case !In(to) || !arrow.IsNested(from.ID()):
		return values, nil
	}
	found := destinations(from, to.Type)
	return cast.MapChildren(values, func(i int, child arrow.Array) (arrow.Array, error) {
		if found[i] == nil {
			return child, nil
		}
		return r.Conform(child, *found[i])
	})
}

func fromPayloads(values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	data, err := cast.To(values, arrow.BinaryTypes.LargeBinary)
	if err != nil || to.ID() != arrow.STRUCT {
		return data, err
	}
	parts := []arrow.ArrayData{data.Data()}
	for _, child := range column.Children(to)[uriChild:] {
		parts = append(parts, column.Nulls(child.Type, data.Len()).Data())
	}
	return column.StructOf(to, data.Len(), parts, data), nil
}

// fromStructs turns the URIs that are to be ingested into references.
func (r *Rules) fromStructs(values arrow.Array, to arrow.Field) (arrow.Array, error) {
	isText := class.Of(values.DataType()) == class.Text
	values, err := cast.To(values, withRanges)
	if refused, ok := errors.AsType[*cast.Error](err); ok && isText && refused.Path == "" {
		refused.Reason = "is text, which could be bytes or a URI; CAST it to blob, or assign it to the blob's child uri"
	}
	if err != nil {
		return nil, err
	}
	v := viewOf(values)
	var ingested []string // by row, relative to the folder
	for row := range v.Len() {
		if v.IsNull(row) {
			continue
		}
		if err := v.checkShape(row); err != nil {
			return nil, err
		}
		if !v.hasURI(row) {
			continue
		}
		name, refusal := r.judge(v, row, to)
		if refusal != "" {
			return nil, &cast.Error{Row: row, Value: fmt.Sprintf("the URI %.300q", shownURI(v.uris.Value(row))), Reason: refusal}
		}
		if name != "" && ingested == nil {
			ingested = make([]string, v.Len())
		}
		if name != "" {
			ingested[row] = name
		}
	}
	if ingested != nil {
		return r.withReferences(v, ingested, to.Type)
	}
	parts := values.(*array.Struct)
	if Version(to) == 1 {
		return column.Child(parts, dataChild), nil
	}
	return column.Retype(parts.Data(), to.Type, parts.Data().Children()[:len(column.Children(to.Type))]...), nil
}

func (v view) checkShape(row int) error {
	var reason string
	switch ranged := v.sizes.IsValid(row); {
	case v.data.IsValid(row) && v.hasURI(row):
		reason = "has both data and a uri"
	case v.data.IsNull(row) && !v.hasURI(row):
		reason = "has neither data nor a uri"
	case ranged != v.positions.IsValid(row):
		reason = "has only one of position and size"
	case ranged && !v.hasURI(row):
		reason = "has a position and a size but no uri"
	case ranged && v.sizes.Value(row) == 0:
		reason = "has a range of size 0"
	case ranged && (v.sizes.Value(row) > math.MaxInt64 || v.positions.Value(row) > math.MaxInt64-v.sizes.Value(row)):
		reason = "has a range that ends after byte " + strconv.FormatInt(math.MaxInt64, 10)
	default:
		return nil
	}
	return &cast.Error{Row: row, Value: "the blob", Reason: reason}
}

// judge decides on a URI. It returns the name in the folder from which the object is to be
// ingested, or why the URI is refused, or neither if it is to be stored.
func (r *Rules) judge(v view, row int, to arrow.Field) (ingested, refusal string) {
	u, refusal := parseURI(v.uris.Value(row))
	if refusal != "" {
		return "", refusal
	}
	if r.ingest != nil && u.plain {
		if name, ok := u.under(*r.ingest); ok {
			return name, ""
		}
	}
	_, size := v.rangeAt(row)
	switch base, _ := r.baseOf(u); {
	case Version(to) == 1:
		return "", fault.Spell("cannot be stored in a blob of version 1 or of Paimon, and is in no folder that --ingest-blobs names")
	case size > 0 && !hasRanges(to.Type):
		return "", fault.Spell("has a range, for which the column has no place, and is in no folder that --ingest-blobs names")
	case r.isTableFile(u):
		return "", fault.Spell("is inside the table, where a cleanup may remove it, and is in no folder that --ingest-blobs names")
	case base == 0 && !r.AllowExternal:
		return "", fault.Spell("is under none of the table's bases; to copy the object into the table name its folder with --ingest-blobs, and to store only the URI pass --allow-external-blobs")
	}
	return "", ""
}

// isTableFile says whether a URI lies in one of the table's own folders: data, that of its
// branches, or one whose name starts with an underscore.
func (r *Rules) isTableFile(u uri) bool {
	relative, ok := u.under(r.table)
	folder, _, _ := strings.Cut(relative, "/")
	return ok && (folder == "data" || folder == "tree" || strings.HasPrefix(folder, "_"))
}

// baseOf returns the innermost base that holds a URI, and the path under it. For none it
// returns 0 and the absolute URI.
func (r *Rules) baseOf(u uri) (id uint32, path string) {
	path = u.absolute
	for _, b := range r.bases {
		relative, ok := u.under(b.location)
		if ok && u.plain && (id == 0 || len(relative) < len(path) || relative == path && b.id < id) {
			id = b.id
			path = relative
		}
	}
	return id, path
}

func (r *Rules) withReferences(v view, ingested []string, to arrow.DataType) (arrow.Array, error) {
	b := newBuilder(v.Len())
	for row, name := range ingested {
		position, size := v.rangeAt(row)
		switch {
		case v.IsNull(row):
			b.addNull()
		case name != "" && size == 0:
			b.addReference(&r.Marker, reference{kind: ingestedKind, size: wholeObject, name: []byte(name)})
		case name != "":
			b.addReference(&r.Marker, reference{kind: ingestedKind, position: position, size: size, name: []byte(name)})
		case v.hasURI(row):
			b.addURI(v.uris.Value(row), position, size)
		default:
			b.addData(v.data.Value(row))
		}
	}
	return b.finish(to)
}

// NullIfUnset makes NULL those blobs of version 2 that have neither data nor a URI.
func NullIfUnset(blobs arrow.Array) arrow.Array {
	v, offset := viewOf(blobs), blobs.Data().Offset()
	valid := column.Bitmap(offset+v.Len(), false)
	for row := range v.Len() {
		if v.IsValid(row) && (v.data.IsValid(row) || v.hasURI(row)) {
			valid[(offset+row)/8] |= 1 << ((offset + row) % 8)
		}
	}
	return column.WithValidity(blobs.Data(), valid)
}
