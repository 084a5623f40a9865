package encode

import (
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// kind is how a field is stored.
type kind uint8

const (
	kindNull   kind = iota
	kindBool        // one bit a value
	kindFixed       // numbers, times, decimals and fixed binary
	kindBytes       // strings, binary and JSON
	kindVector      // fixed-size lists, however deep, of booleans or fixed-width items
	kindPacked      // a struct whose children are stored side by side
	kindStruct
	kindList   // maps too
	kindRepeat // a fixed-size list of structs
)

// node is a field with all that follows from its type.
type node struct {
	field    *schema.Field
	kind     kind
	children []*node
	column   int // its number in the file, if it has one

	width       int   // bytes of a value, with a byte for each boolean; 0 if it varies
	offsetWidth int   // bytes of an offset or length, where values vary
	dimensions  []int // of a vector, outermost first
	boolean     bool  // the values or a vector's items are booleans
	indexWidth  int   // bytes of an index, if the field is declared as a dictionary
	maxEntries  int   // and the most values that it can number
	scheme      scheme
}

// plan assigns fields to columns.
type plan struct {
	version file.Version
	roots   []*node
	columns []*node
}

// Check returns the error, if any, with which NewWriter would refuse a top-level field.
func Check(field *schema.Field, version file.Version) error {
	_, err := newPlan([]*schema.Field{field}, version)
	return err
}

func newPlan(fields []*schema.Field, version file.Version) (*plan, error) {
	p := &plan{version: version}
	for _, f := range fields {
		stored, err := f.Stored()
		if err != nil {
			return nil, err
		}
		root := newNode(stored)
		if err := p.place(root, false); err != nil {
			return nil, err
		}
		p.roots = append(p.roots, root)
	}
	return p, nil
}

func newNode(f *schema.Field) *node {
	t := f.Plain().Type
	n := &node{field: f, scheme: parseScheme(f.Meta("lance-encoding:compression"))}
	for _, child := range f.Children {
		n.children = append(n.children, newNode(child))
	}
	switch t.ID() {
	case arrow.NULL:
		n.kind = kindNull
	case arrow.BOOL:
		n.kind, n.width, n.boolean = kindBool, 1, true
	case arrow.STRING, arrow.BINARY, arrow.LARGE_STRING, arrow.LARGE_BINARY:
		n.kind, n.offsetWidth = kindBytes, 4
		if f.IsJSON() || arrow.IsLargeBinaryLike(t.ID()) {
			n.offsetWidth = 8
		}
	case arrow.LIST, arrow.LARGE_LIST, arrow.MAP:
		n.kind = kindList
	case arrow.STRUCT:
		n.kind = kindStruct
		if f.IsPacked() {
			n.kind, n.offsetWidth = kindPacked, 4
		}
	case arrow.FIXED_SIZE_LIST:
		n.kind = kindRepeat
		if len(f.Children) == 0 {
			n.describeVector(t)
		}
	default:
		n.kind, n.width = kindFixed, column.Width(t)
	}
	if d := declaredDictionary(f); d != nil {
		n.indexWidth = column.Width(d.IndexType)
		bits := 8 * n.indexWidth
		if arrow.IsSignedInteger(d.IndexType.ID()) {
			bits--
		}
		n.maxEntries = 1 << min(bits, 30)
	}
	return n
}

func declaredDictionary(f *schema.Field) *arrow.DictionaryType {
	t := f.Declared().Type
	if extension, ok := t.(arrow.ExtensionType); ok {
		t = extension.StorageType()
	}
	d, _ := t.(*arrow.DictionaryType)
	return d
}

// maxValueBytes is the widest fixed value whose bits a page can count.
const maxValueBytes = math.MaxUint32 / 16

func (n *node) describeVector(t arrow.DataType) {
	n.kind, n.width = kindVector, 1
	for ; vectorLen(t) > 0; t = t.(*arrow.FixedSizeListType).Elem() {
		n.dimensions = append(n.dimensions, vectorLen(t))
		n.width = min(n.width*vectorLen(t), maxValueBytes+1)
	}
	n.boolean = t.ID() == arrow.BOOL
	if !n.boolean {
		n.width *= column.Width(t)
	}
}

// vectorLen returns the length of a fixed-size list type, and 0 for other types.
func vectorLen(t arrow.DataType) int {
	if list, ok := t.(*arrow.FixedSizeListType); ok {
		return int(list.Len())
	}
	return 0
}

func (n *node) isLeaf() bool { return len(n.children) == 0 || n.kind == kindPacked }

func (p *plan) place(n *node, inList bool) error {
	if what := p.refusal(n, inList); what != "" {
		return fault.Unsupported("column %q: cannot write %s in Lance format %s", n.field.Path(), what, p.version)
	}
	if n.isLeaf() || p.version == file.V2_0 {
		n.column = len(p.columns)
		p.columns = append(p.columns, n)
	}
	if n.kind == kindPacked {
		n.width = packedWidth(n, p.version)
		return nil
	}
	for _, child := range n.children {
		if err := p.place(child, inList || n.kind == kindList); err != nil {
			return err
		}
	}
	return nil
}

// refusal names what cannot be written about the field itself, or returns "".
func (p *plan) refusal(n *node, inList bool) string {
	t := n.field.Plain().Type
	switch {
	case n.field.BlobVersion() == 2 && p.version < file.V2_2:
		return "a blob of version 2"
	case t.ID() == arrow.MAP && p.version < file.V2_2:
		return "a map"
	case n.kind == kindRepeat && p.version < file.V2_2:
		return "a fixed-size list of structs"
	case n.kind == kindStruct && n.isLeaf() && inList && p.version > file.V2_0:
		return "a list of structs without fields"
	case n.kind == kindVector && strings.Contains(n.field.Proto().GetLogicalType(), "dict:"):
		return "a fixed-size list of dictionaries"
	case n.indexWidth > 0 && n.kind != kindFixed && n.kind != kindBytes && n.kind != kindBool:
		return "a dictionary of " + t.String()
	case (n.kind == kindFixed || n.kind == kindVector) && (n.width == 0 || n.width > maxValueBytes),
		n.boolean && n.width*(1+len(n.dimensions)) > 8*chunkBytes && p.version > file.V2_0:
		return "the type " + t.String()
	case n.kind == kindPacked:
		return p.packedRefusal(n)
	}
	return ""
}

func (p *plan) packedRefusal(n *node) string {
	if len(n.children) == 0 {
		return "a packed struct without fields"
	}
	for _, child := range n.children {
		storable := child.kind == kindFixed || child.kind == kindBytes || child.kind == kindVector
		if !storable || child.boolean || child.indexWidth > 0 || p.refusal(child, false) != "" {
			return "a packed struct with the field " + child.field.Name + " of type " + child.field.Declared().Type.String()
		}
	}
	if p.version < file.V2_2 && packedWidth(n, p.version) == 0 {
		return "a packed struct of these field types"
	}
	return ""
}

// packedWidth returns the bytes of a row, or 0 if rows must carry their lengths.
func packedWidth(n *node, version file.Version) int {
	if slices.ContainsFunc(n.children, func(child *node) bool {
		return child.kind == kindBytes || child.kind == kindVector && version > file.V2_0
	}) {
		return 0
	}
	width := 0
	for _, child := range n.children {
		width += child.width
	}
	if width > chunkBytes && version > file.V2_0 {
		return 0
	}
	return width
}

func (n *node) errNull() error {
	return fault.Input("column %q is NOT NULL, but a row has NULL in it", n.field.Path())
}

func (n *node) errTooManyEntries() error {
	return fault.Input("column %q has more distinct values in one file than its type %s can number; give it a wider index type",
		n.field.Path(), declaredDictionary(n.field))
}
