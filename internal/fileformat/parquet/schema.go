package parquet

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/fileformat/arrowipc"
)

// maxDepth is how deeply a schema may nest, so that every level fits in a byte.
const maxDepth = 128

// maxFixed is the size of the largest fixed-size value.
const maxFixed = 256 << 20

var errSchema = errors.New("malformed schema")

// level places a node among its ancestors.
type level struct {
	def     uint8 // entries at or above this are not NULL
	slotDef uint8 // entries at or above this lie in a slot
	rep     uint8 // entries at or below this start one
}

func (l level) inList() level { return level{def: l.def + 1, slotDef: l.def + 1, rep: l.rep + 1} }

// node is a column or one of its children: a leaf, a list, a map or a struct.
type node struct {
	level
	field    arrow.Field
	children []*node

	element element        // of a leaf
	leaf    int            // the index of the first leaf at or below this node
	raw     arrow.DataType // what a leaf's values are, before the cast to field.Type
	// unitOpen marks an INT96 leaf whose unit no stored Arrow schema gives.
	unitOpen bool
}

func (n *node) leaves(list []*node) []*node {
	if n.children == nil {
		return append(list, n)
	}
	for _, child := range n.children {
		list = child.leaves(list)
	}
	return list
}

// schemaParser turns the footer's flat list of elements into nodes.
type schemaParser struct {
	rest   []element
	leaves int
	nanos  func(leaf int) bool // says which INT96 leaves count nanoseconds
	// shredded is the name of a VARIANT whose child "value" lacks parts of its values.
	shredded string
}

// parseSchema gives a VARIANT as the struct in which it is stored. It refuses a shredded one
// unless the caller looks out for those.
func parseSchema(f *footer, nanos func(leaf int) bool, takesShredded bool) ([]*node, error) {
	if len(f.elements) == 0 {
		return nil, errSchema
	}
	p := schemaParser{rest: f.elements[1:], nanos: nanos}
	columns, err := p.children(f.elements[0].children, level{}, 0)
	if err != nil {
		return nil, err
	}
	if len(p.rest) > 0 {
		return nil, errSchema
	}
	if p.shredded != "" && !takesShredded {
		return nil, fault.Unsupported("column %q is a shredded VARIANT, which is not supported; write it without shredding, or as JSON", p.shredded)
	}
	if f.arrowSchema == "" {
		return columns, nil
	}
	stored, err := decodeArrowSchema(f.arrowSchema)
	if err != nil {
		return nil, fmt.Errorf("its stored Arrow schema is unreadable: %w", err)
	}
	// Tools that rewrite a file may carry over a schema that no longer describes it.
	for _, n := range columns {
		if found := stored.FieldIndices(n.field.Name); len(found) == 1 {
			n.refine(stored.Field(found[0]))
		}
	}
	return columns, nil
}

func decodeArrowSchema(encoded string) (*arrow.Schema, error) {
	message, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil {
		return nil, err
	}
	r, err := arrowipc.NewReader(bytes.NewReader(message), int64(len(message)))
	if err != nil {
		return nil, errSchema
	}
	return r.Schema(), nil
}

func (p *schemaParser) next() (element, error) {
	if len(p.rest) == 0 || p.rest[0].repetition < required || p.rest[0].repetition > repeated {
		return element{}, errSchema
	}
	e := p.rest[0]
	p.rest = p.rest[1:]
	return e, nil
}

func (p *schemaParser) children(count int, at level, depth int) ([]*node, error) {
	if depth > maxDepth {
		return nil, fault.Unsupported("columns nest more than %d levels deep", maxDepth)
	}
	var nodes []*node
	for range count {
		e, err := p.next()
		if err != nil {
			return nil, err
		}
		inner := at
		switch e.repetition {
		case optional:
			inner.def++
		case repeated:
			inner = at.inList()
		}
		n, err := p.node(e, inner, depth+1)
		if err != nil {
			return nil, err
		}
		if e.repetition == repeated { // without an annotation: a required list of required items
			n = listNode(element{name: e.name}, at, n)
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func (p *schemaParser) node(e element, at level, depth int) (*node, error) {
	switch kind := e.logical.kind; {
	case e.children == 0 && e.physical != typeGroup:
		return p.leaf(e, at)
	case e.children <= 0:
		return nil, errSchema
	case (kind == logicalList || kind == logicalMap) && e.repetition != repeated,
		kind == logicalList && e.children == 1 && len(p.rest) > 0 && p.rest[0].repetition == repeated:
		return p.list(e, at, depth)
	}
	children, err := p.children(e.children, at, depth)
	if err != nil {
		return nil, err
	}
	n := &node{level: at, children: children, leaf: children[0].leaf}
	if e.logical.kind == logicalVariant && slices.ContainsFunc(children, func(child *node) bool { return child.field.Name == "typed_value" }) {
		p.shredded = e.name
	}
	n.field = arrow.Field{Name: e.name, Type: arrow.StructOf(fieldsOf(children)...), Nullable: e.repetition == optional}
	return n, nil
}

// list reads what follows a LIST or MAP annotation: one repeated element, which
// wraps the item or, in older files, is the item.
func (p *schemaParser) list(e element, at level, depth int) (*node, error) {
	middle, err := p.next()
	if err != nil || e.children != 1 || middle.repetition != repeated || depth > maxDepth {
		return nil, errSchema
	}
	wraps := middle.children == 1 && middle.name != "array" && middle.name != e.name+"_tuple" &&
		len(p.rest) > 0 && p.rest[0].repetition != repeated
	if wraps {
		items, err := p.children(1, at.inList(), depth+1)
		if err != nil {
			return nil, err
		}
		return listNode(e, at, items[0]), nil
	}
	item, err := p.node(middle, at.inList(), depth+1)
	if err != nil {
		return nil, err
	}
	return listNode(e, at, item), nil
}

func listNode(e element, at level, item *node) *node {
	n := &node{level: at, children: []*node{item}, leaf: item.leaf}
	n.field = arrow.Field{Name: e.name, Type: arrow.ListOfField(item.field), Nullable: e.repetition == optional}
	if e.logical.kind == logicalMap && len(item.children) == 2 {
		n.field.Type = mapOf(item)
	}
	return n
}

func mapOf(entries *node) *arrow.MapType {
	key, value := entries.children[0].field, entries.children[1].field
	key.Name, key.Nullable, value.Name = "key", false, "value"
	return arrow.MapOfFields(key, value)
}

func fieldsOf(nodes []*node) []arrow.Field {
	fields := make([]arrow.Field, len(nodes))
	for i, n := range nodes {
		fields[i] = n.field
	}
	return fields
}

func (p *schemaParser) leaf(e element, at level) (*node, error) {
	n := &node{level: at, element: e, leaf: p.leaves}
	p.leaves++
	raw, final := leafTypes(e)
	if e.physical == typeInt96 && e.logical.kind == logicalNone {
		n.unitOpen = true
		if p.nanos(n.leaf) {
			raw = &arrow.TimestampType{Unit: arrow.Nanosecond}
			final = raw
		}
	}
	if raw == nil {
		return nil, fault.Unsupported("column %q has Parquet type %d with logical type %d, which is not supported", e.name, e.physical, e.logical.kind)
	}
	n.raw, n.field = raw, arrow.Field{Name: e.name, Type: final, Nullable: e.repetition == optional || final.ID() == arrow.NULL}
	if name := extensionOf(e.logical.kind); name != "" {
		n.field.Metadata = arrow.NewMetadata([]string{column.ExtensionName, column.ExtensionMetadata}, []string{name, ""})
	}
	return n, nil
}

func extensionOf(kind int) string {
	switch kind {
	case logicalJSON:
		return "arrow.json"
	case logicalUUID:
		return "arrow.uuid"
	}
	return ""
}

// leafTypes returns nil for a combination that Parquet does not define.
func leafTypes(e element) (raw, final arrow.DataType) {
	l, unit := e.logical, arrow.TimeUnit(e.logical.unit)
	is := func(physical int, kinds ...int) bool { return e.physical == physical && slices.Contains(kinds, l.kind) }
	switch {
	case e.physical < typeBool || e.physical > typeFixed || (e.physical == typeFixed && (e.length <= 0 || e.length > maxFixed)):
	case l.kind == logicalNull:
		raw = arrow.Null
	case is(typeBool, logicalNone):
		raw = arrow.FixedWidthTypes.Boolean
	case is(typeInt32, logicalNone):
		raw = arrow.PrimitiveTypes.Int32
	case is(typeInt64, logicalNone):
		raw = arrow.PrimitiveTypes.Int64
	case is(typeFloat, logicalNone):
		raw = arrow.PrimitiveTypes.Float32
	case is(typeDouble, logicalNone):
		raw = arrow.PrimitiveTypes.Float64
	case is(typeInt96, logicalNone):
		raw = &arrow.TimestampType{Unit: arrow.Microsecond}
	case is(typeInt64, logicalInteger) && l.bits == 64, is(typeInt32, logicalInteger) && l.bits <= 32:
		return integerType(max(l.bits, 32), l.signed), integerType(l.bits, l.signed)
	case is(typeInt32, logicalDate):
		raw = arrow.FixedWidthTypes.Date32
	case is(typeInt32, logicalTime) && unit == arrow.Millisecond:
		raw = arrow.FixedWidthTypes.Time32ms
	case is(typeInt64, logicalTime) && (unit == arrow.Microsecond || unit == arrow.Nanosecond):
		raw = &arrow.Time64Type{Unit: unit}
	case is(typeInt64, logicalTimestamp) && unit >= arrow.Millisecond && unit <= arrow.Nanosecond:
		raw = (&arrow.TimestampType{Unit: unit})
		if l.utc {
			raw = &arrow.TimestampType{Unit: unit, TimeZone: "UTC"}
		}
	case is(typeBytes, logicalString, logicalEnum, logicalJSON):
		return arrow.BinaryTypes.Binary, arrow.BinaryTypes.String
	case is(typeBytes, logicalNone, logicalBSON, logicalGeometry, logicalGeography):
		raw = arrow.BinaryTypes.Binary
	case is(typeFixed, logicalNone), is(typeFixed, logicalUUID) && e.length == 16:
		raw = &arrow.FixedSizeBinaryType{ByteWidth: e.length}
	case is(typeFixed, logicalFloat16) && e.length == 2:
		raw = arrow.FixedWidthTypes.Float16
	case is(typeFixed, logicalInterval) && e.length == 12:
		raw = arrow.FixedWidthTypes.Duration_ms
	case l.kind != logicalDecimal || l.precision < 1 || l.precision > 76 || l.scale < -128 || l.scale > 127:
	case e.physical == typeInt32 || e.physical == typeInt64 || e.physical == typeBytes || e.physical == typeFixed:
		raw = column.Decimal(l.precision, l.scale)
	}
	return raw, raw
}

// integerType rounds bits up to a width that Arrow has.
func integerType(bits int, signed bool) arrow.DataType {
	t := &arrow.PrimitiveTypes
	pair := [2]arrow.DataType{t.Uint64, t.Int64}
	switch {
	case bits <= 8:
		pair = [2]arrow.DataType{t.Uint8, t.Int8}
	case bits <= 16:
		pair = [2]arrow.DataType{t.Uint16, t.Int16}
	case bits <= 32:
		pair = [2]arrow.DataType{t.Uint32, t.Int32}
	}
	if signed {
		return pair[1]
	}
	return pair[0]
}

// refine takes from the stored Arrow field what Parquet's schema cannot say.
func (n *node) refine(stored arrow.Field) {
	described := column.Children(stored.Type)
	if len(described) != len(n.children) {
		return
	}
	if stored.Metadata.Len() > 0 {
		n.field.Metadata = stored.Metadata
	}
	for i, child := range n.children {
		child.refine(described[i])
	}
	switch n.field.Type.ID() {
	case arrow.STRUCT:
		n.field.Type = arrow.StructOf(fieldsOf(n.children)...)
	case arrow.MAP:
		n.field.Type = mapOf(n.children[0])
	case arrow.LIST:
		item := n.children[0].field
		item.Name = described[0].Name
		n.field.Type = arrow.ListOfField(item)
		if fixed, ok := stored.Type.(*arrow.FixedSizeListType); ok && fixed.Len() > 0 && leastSize(fixed) <= maxFixed {
			n.field.Type = arrow.FixedSizeListOfField(fixed.Len(), item)
		} else if stored.Type.ID() == arrow.LARGE_LIST {
			n.field.Type = arrow.LargeListOfField(item)
		}
	default:
		n.refineLeaf(stored.Type)
	}
}

func (n *node) refineLeaf(stored arrow.DataType) {
	switch [2]arrow.Type{n.field.Type.ID(), stored.ID()} {
	case [2]arrow.Type{arrow.STRING, arrow.LARGE_STRING}, [2]arrow.Type{arrow.BINARY, arrow.LARGE_BINARY},
		[2]arrow.Type{arrow.DATE32, arrow.DATE64}, [2]arrow.Type{arrow.TIME32, arrow.TIME32}:
		n.field.Type = stored
	case [2]arrow.Type{arrow.INT64, arrow.DURATION}, [2]arrow.Type{arrow.INT64, arrow.DATE64}:
		n.raw, n.field.Type = stored, stored
	case [2]arrow.Type{arrow.TIMESTAMP, arrow.TIMESTAMP}:
		unit, want := n.raw.(*arrow.TimestampType).Unit, stored.(*arrow.TimestampType)
		if n.element.physical == typeInt96 {
			unit = want.Unit
			n.unitOpen = false
		}
		n.raw = &arrow.TimestampType{Unit: unit, TimeZone: want.TimeZone}
		n.field.Type = &arrow.TimestampType{Unit: min(unit, want.Unit), TimeZone: want.TimeZone}
	default:
		have, _ := n.raw.(arrow.DecimalType)
		want, _ := stored.(arrow.DecimalType)
		if have != nil && want != nil && have.GetScale() == want.GetScale() && have.GetPrecision() == want.GetPrecision() {
			n.raw, n.field.Type = stored, stored
		}
	}
}
