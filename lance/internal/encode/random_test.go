package encode

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/file"
)

// maker invents fields, and arrays that are slices and hide values under their NULLs.
type maker struct {
	*rand.Rand
	version file.Version
}

func pick[T any](m maker, choices ...T) T { return choices[m.IntN(len(choices))] }

var (
	int8Type   = arrow.PrimitiveTypes.Int8
	int64Type  = arrow.PrimitiveTypes.Int64
	boolType   = arrow.DataType(arrow.FixedWidthTypes.Boolean)
	stringType = arrow.BinaryTypes.String

	jsonMeta   = arrow.MetadataFrom(map[string]string{column.ExtensionName: "arrow.json"})
	packedMeta = arrow.MetadataFrom(map[string]string{"lance-encoding:packed": "true"})
)

func (m maker) fixedType() arrow.DataType {
	return pick[arrow.DataType](m, int8Type, arrow.PrimitiveTypes.Uint16, arrow.PrimitiveTypes.Int32, int64Type,
		arrow.FixedWidthTypes.Timestamp_us, &arrow.Decimal128Type{Precision: 38}, &arrow.Decimal256Type{Precision: 76},
		&arrow.FixedSizeBinaryType{ByteWidth: pick(m, 3, 8, 40)})
}

func (m maker) bytesType() arrow.DataType {
	return pick[arrow.DataType](m, stringType, arrow.BinaryTypes.LargeString, arrow.BinaryTypes.Binary, arrow.BinaryTypes.LargeBinary)
}

func (m maker) field(name string, depth int) arrow.Field {
	f := arrow.Field{Name: name, Nullable: m.IntN(5) > 0}
	if m.IntN(4) == 0 {
		f.Metadata = arrow.MetadataFrom(map[string]string{"lance-encoding:compression": pick(m, "zstd", "lz4", "none")})
	}
	switch choice := m.IntN(11 + 10*min(depth, 1)); {
	case choice < 2:
		f.Type = m.fixedType()
	case choice < 5:
		f.Type = m.bytesType()
	case choice == 5:
		f.Type, f.Nullable = pick[arrow.DataType](m, boolType, boolType, arrow.Null), true
	case choice == 6:
		f.Type, f.Metadata = stringType, jsonMeta
	case choice == 7:
		index := pick(m, int8Type, arrow.PrimitiveTypes.Uint16, arrow.PrimitiveTypes.Int32, int64Type)
		f.Type = &arrow.DictionaryType{IndexType: index, ValueType: pick(m, m.bytesType(), int64Type)}
	case choice == 8:
		f.Type = arrow.FixedSizeListOf(pick[int32](m, 1, 3, 33), pick(m, boolType, m.fixedType()))
	case choice == 9:
		f.Type = arrow.FixedSizeListOf(5, arrow.FixedSizeListOf(pick[int32](m, 2, 7), pick(m, boolType, int64Type)))
	case choice == 10:
		second := m.fixedType()
		if m.version == file.V2_2 {
			second = pick(m, second, m.bytesType())
		}
		f.Type, f.Metadata = arrow.StructOf(arrow.Field{Name: "a", Type: m.fixedType()}, arrow.Field{Name: "b", Type: second}), packedMeta
	case choice < 15:
		f.Type = arrow.ListOfField(m.field("item", depth-1))
	case choice == 15:
		f.Type = arrow.LargeListOfField(m.field("item", depth-1))
	case choice < 19 || m.version < file.V2_2:
		f.Type = arrow.StructOf(m.field("a", depth-1), m.field("b", depth-1))
	case choice == 19:
		f.Type = arrow.MapOfFields(arrow.Field{Name: "key", Type: stringType}, m.field("value", depth-1))
	default:
		f.Type = arrow.FixedSizeListOf(pick[int32](m, 1, 3), arrow.StructOf(m.field("a", depth-1), m.field("b", depth-1)))
	}
	return f
}

// numbers returns a source of values with one of several distributions.
func (m maker) numbers(distinct uint64) func() uint64 {
	var last uint64
	switch m.IntN(6) {
	case 0:
		return func() uint64 { return 7 }
	case 1:
		return func() uint64 { last++; return last % distinct }
	case 2:
		return func() uint64 { return m.Uint64N(min(distinct, 40)) * 0x9e3779b97f4a7c15 }
	case 3:
		return func() uint64 { last += m.Uint64N(300) / 299; return last % distinct }
	case 4:
		return func() uint64 { return m.Uint64N(min(distinct, 1<<11)) }
	}
	return func() uint64 { return m.Uint64N(distinct) }
}

func (m maker) bits(n int, share float64) *memory.Buffer {
	flags, stretch := make([]byte, n), pick(m, 1, 1, 700)
	for i := range flags {
		if i%stretch > 0 {
			flags[i] = flags[i-1]
		} else if m.Float64() < share {
			flags[i] = 1
		}
	}
	return memory.NewBufferBytes(column.AppendBits(nil, flags))
}

func offsetBuffer(t arrow.DataType, ends []int32) *memory.Buffer {
	width := 4
	if t.ID() == arrow.LARGE_LIST || arrow.IsLargeBinaryLike(t.ID()) {
		width = 8
	}
	return memory.NewBufferBytes(appendOffsets(nil, ends, 0, width))
}

// data returns n rows for a declared field, in its plain type.
func (m maker) data(f arrow.Field, n int) arrow.ArrayData {
	t, skip, distinct := column.Plain(f.Type), m.IntN(10), uint64(1<<64-1)
	if f.Type.ID() == arrow.DICTIONARY {
		distinct = 100
	}
	n += skip
	buffers := []*memory.Buffer{nil}
	if f.Nullable && (t.ID() != arrow.STRUCT || m.version > file.V2_0) && m.IntN(3) > 0 {
		buffers[0] = m.bits(n, pick(m, 0, 0.1, 0.9, 0.9, 0.999))
	}
	var children []arrow.ArrayData
	next, ends := m.numbers(distinct), []int32{0}
	switch id := t.ID(); {
	case id == arrow.NULL:
		return array.NewNull(n - skip).Data()
	case id == arrow.BOOL:
		buffers = append(buffers, m.bits(n, pick(m, 0.5, 0.5, 1)))
	case arrow.IsBaseBinary(id):
		format, repeats := pick(m, "%x", "customer %d of the lake"), pick[uint64](m, 1, 1, 3, 40)
		if f.Metadata.Equal(jsonMeta) {
			format, repeats = `{"a":[%d,null]}`, 1
		}
		var text []byte
		for range n {
			v := next()
			text = append(text, strings.Repeat(fmt.Sprintf(format, v), int((v+1)%repeats+1/repeats))...)
			ends = append(ends, int32(len(text)))
		}
		buffers = append(buffers, offsetBuffer(t, ends), memory.NewBufferBytes(text))
	case id == arrow.LIST || id == arrow.LARGE_LIST || id == arrow.MAP:
		least, rarity := m.Int32N(2), pick(m, 1, 1, 200)
		for i := range n {
			ends = append(ends, ends[i]+least)
			if m.IntN(rarity) == 0 {
				ends[i+1] += m.Int32N(3)
			}
		}
		buffers = append(buffers, offsetBuffer(t, ends))
		children = append(children, m.data(column.Children(f.Type)[0], int(ends[n])))
	case id == arrow.STRUCT || id == arrow.FIXED_SIZE_LIST:
		for _, child := range column.Children(f.Type) {
			children = append(children, m.data(child, n*max(vectorLen(t), 1)))
		}
	default:
		values := make([]byte, n*column.Width(t))
		for i := range n {
			copy(values[i*column.Width(t):][:column.Width(t)], le.AppendUint64(nil, next()))
		}
		buffers = append(buffers, memory.NewBufferBytes(values))
	}
	nulls := 0
	if buffers[0] != nil {
		nulls = array.UnknownNullCount
	}
	return array.NewData(t, n-skip, buffers, children, nulls, skip)
}
