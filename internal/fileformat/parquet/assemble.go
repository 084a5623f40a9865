package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
)

var errNesting = errors.New("the levels of a nested column do not fit together")

// presence says which slots of a node are not NULL.
type presence struct {
	slots, nulls int
	bits         []byte // nil without NULLs
}

// presenceIn finds a node's slots among the entries of a leaf at or below it.
func (n *node) presenceIn(r run) (p presence) {
	if len(r.def) == 0 {
		p.slots = r.entries
		if len(r.rep) > 0 {
			p.slots = 0
			for rep := range n.rep + 1 {
				p.slots += bytes.Count(r.rep, []byte{rep})
			}
		}
		return p
	}
	p.bits = make([]byte, (r.entries+7)/8)
	for i, def := range r.def {
		if def < n.slotDef || (len(r.rep) > 0 && r.rep[i] > n.rep) {
			continue
		}
		var bit byte
		if def >= n.def {
			bit = 1
		}
		p.bits[p.slots>>3] |= bit << (p.slots & 7)
		p.slots, p.nulls = p.slots+1, p.nulls+1-int(bit)
	}
	if p.nulls == 0 {
		p.bits = nil
	}
	return p
}

// array turns the values of a leaf into an array of its raw type.
func (n *node) array(out *output, r run) (arrow.Array, error) {
	p := presence{slots: r.entries}
	if len(r.def) > 0 {
		p = n.presenceIn(r)
	}
	if n.raw.ID() == arrow.NULL {
		return array.NewNull(p.slots), nil
	}
	if n.raw.ID() == arrow.BINARY {
		out.extendOffsets(p.nulls)
		for slot, from := p.slots, p.slots-p.nulls; slot > from; slot-- {
			out.offsets[slot] = out.offsets[from]
			from -= int(p.bits[(slot-1)>>3] >> ((slot - 1) & 7) & 1)
		}
		return column.New(n.raw, p.slots, p.bits, arrow.GetBytes(out.offsets), out.data), nil
	}
	if err := n.toArrowBytes(out, p.slots-p.nulls); err != nil {
		return nil, err
	}
	if width := max(column.Width(n.raw), 1); p.nulls > 0 {
		out.growth = 0
		out.extend(p.nulls * width)
		spread(out.data, width, p)
	}
	if n.raw.ID() == arrow.BOOL {
		out.data = column.AppendBits(nil, out.data)
	}
	return column.New(n.raw, p.slots, p.bits, out.data), nil
}

// spread moves the values at the front of data to their slots, and clears the others.
func spread(data []byte, width int, p presence) {
	switch width {
	case 1:
		spreadValues(data, p)
	case 4:
		spreadValues(arrow.GetData[uint32](data), p)
	case 8:
		spreadValues(arrow.GetData[uint64](data), p)
	default:
		for slot, from := p.slots-1, p.slots-p.nulls-1; slot > from; slot-- {
			if dst := data[slot*width : (slot+1)*width]; bitutil.BitIsSet(p.bits, slot) {
				copy(dst, data[from*width:])
				from--
			} else {
				clear(dst)
			}
		}
	}
}

func spreadValues[T uint8 | uint32 | uint64](values []T, p presence) {
	for slot, from := p.slots-1, p.slots-p.nulls-1; slot > from; slot-- {
		bit := p.bits[slot>>3] >> (slot & 7) & 1
		values[slot] = values[max(from, 0)] * T(bit)
		from -= int(bit)
	}
}

// toArrowBytes rewrites count values where Arrow's bytes differ from Parquet's.
func (n *node) toArrowBytes(out *output, count int) error {
	var convert func(dst, src []byte) error
	switch e := n.element; {
	case e.physical == typeInt96:
		tick := int64(n.raw.(*arrow.TimestampType).Unit.Multiplier())
		convert = func(dst, src []byte) error { return fromInt96(dst, src, tick) }
	case e.logical.kind == logicalInterval:
		convert = fromInterval
	case e.logical.kind == logicalDecimal:
		convert = decimalConverter(e)
	default:
		return nil
	}
	from, width := n.element.width(), column.Width(n.raw)
	converted := column.Allocate(count * width)
	for i := range count {
		src := out.data[i*from : (i+1)*from]
		if from == 0 {
			src = out.data[out.offsets[i]:out.offsets[i+1]]
		}
		if err := convert(converted[i*width:(i+1)*width], src); err != nil {
			return err
		}
	}
	out.data = converted
	return nil
}

// fromInterval reads months, days and milliseconds as milliseconds.
func fromInterval(dst, src []byte) error {
	if binary.LittleEndian.Uint32(src) != 0 {
		return fault.Unsupported("an INTERVAL of months has no fixed length; write it in days")
	}
	days, millis := int32(binary.LittleEndian.Uint32(src[4:])), binary.LittleEndian.Uint32(src[8:])
	binary.LittleEndian.PutUint64(dst, uint64(int64(days)*86400e3+int64(millis)))
	return nil
}

// decimalConverter widens or narrows two's complement integers, which are
// big-endian in byte arrays, and checks them against the precision.
func decimalConverter(e element) func(dst, src []byte) error {
	errPrecision := errors.New("a decimal has more digits than its type allows")
	var limit [32]byte // 10^precision, big-endian
	new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(e.logical.precision)), nil).FillBytes(limit[:])
	little := e.physical == typeInt32 || e.physical == typeInt64
	return func(dst, src []byte) error {
		if len(src) == 0 || len(src) > len(limit) {
			return errPrecision
		}
		var value, magnitude [32]byte // big-endian
		start := len(value) - copy(value[len(value)-len(src):], src)
		for i := 0; little && i < len(src); i++ {
			value[len(value)-1-i] = src[i]
		}
		negative := value[start] > math.MaxInt8
		magnitude = value
		if negative {
			fill(value[:start], 0xff)
			carry := uint(1)
			for i := len(value) - 1; i >= start; i-- {
				carry += uint(^value[i])
				magnitude[i], carry = byte(carry), carry>>8
			}
		}
		if bytes.Compare(magnitude[:], limit[:]) >= 0 {
			return errPrecision
		}
		for i := range dst {
			dst[i] = value[len(value)-1-i]
		}
		return nil
	}
}

// assemble builds a node's array from the runs of its leaves, the first of which
// has the index base.
func (n *node) assemble(runs []run, base int) (arrow.Array, error) {
	r := runs[n.leaf-base]
	if n.children == nil {
		return cast.To(r.values, n.field.Type)
	}
	children := make([]arrow.ArrayData, len(n.children))
	for i, child := range n.children {
		values, err := child.assemble(runs, base)
		if err != nil {
			return nil, err
		}
		children[i] = values.Data()
	}
	p := n.presenceIn(r)
	if n.field.Type.ID() == arrow.STRUCT {
		for _, child := range children {
			if child.Len() != p.slots {
				return nil, errNesting
			}
		}
		return column.NewNested(n.field.Type, p.slots, p.bits, children), nil
	}
	offsets := n.offsetsIn(r, p.slots)
	if offsets[0] != 0 || int(offsets[p.slots]) != children[0].Len() {
		return nil, errNesting
	}
	if m, ok := n.field.Type.(*arrow.MapType); ok { // entries go by position, whatever the file calls them
		entries := children[0]
		children[0] = array.NewData(m.Elem(), entries.Len(), entries.Buffers(), entries.Children(), 0, 0)
	}
	list := column.NewNested(arrow.ListOf(children[0].DataType()), p.slots, p.bits, children, arrow.GetBytes(offsets))
	return cast.To(list, n.field.Type)
}

// offsetsIn returns where the items of each of a list's slots start.
func (n *node) offsetsIn(r run, slots int) []int32 {
	offsets := make([]int32, 0, slots+1)
	if n.rep == 0 && len(r.def) == 0 && n.children[0].children == nil && r.entries > 8*slots {
		for at := -1; len(offsets) < slots; { // long lists of plain values, such as vectors
			at += 1 + bytes.IndexByte(r.rep[at+1:], 0)
			offsets = append(offsets, int32(at))
		}
		return append(offsets, int32(r.entries))
	}
	var items int32
	for i, rep := range r.rep {
		def := uint8(math.MaxUint8)
		if len(r.def) > 0 {
			def = r.def[i]
		}
		if rep <= n.rep && def >= n.slotDef {
			offsets = append(offsets, items)
		}
		if rep <= n.rep+1 && def > n.def {
			items++
		}
	}
	return append(offsets, items)
}
