package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/pb"
)

var (
	int8Type = arrow.PrimitiveTypes.Int8
	text     = arrow.BinaryTypes.String
	point    = arrow.StructOf(arrow.Field{Name: "x", Type: int8Type}, arrow.Field{Name: "y", Type: text, Nullable: true})
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func single(t arrow.DataType) (*Schema, error) {
	return FromArrow(arrow.NewSchema([]arrow.Field{{Name: "c", Type: t, Nullable: true}}, nil))
}

func TestTypesRoundTrip(t *testing.T) {
	for want, typ := range map[string]arrow.DataType{
		"0<-1 halffloat":                                               arrow.FixedWidthTypes.Float16,
		"0<-1 timestamp:us:+05:30":                                     &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "+05:30"},
		"0<-1 timestamp:s:-":                                           &arrow.TimestampType{Unit: arrow.Second},
		"0<-1 decimal:256:50:-2":                                       &arrow.Decimal256Type{Precision: 50, Scale: -2},
		"0<-1 dict:string:int8:false":                                  &arrow.DictionaryType{IndexType: int8Type, ValueType: text},
		"0<-1 fixed_size_list:fixed_size_list:int8:2:3":                arrow.FixedSizeListOf(3, arrow.FixedSizeListOf(2, int8Type)),
		"0<-1 fixed_size_binary:16":                                    extensions.NewUUIDType(),
		"0<-1 json":                                                    must(extensions.NewJSONType(text)),
		"0<-1 large_list 1<0 int8":                                     arrow.LargeListOf(int8Type),
		"0<-1 list.struct 1<0 struct 2<1 int8 3<1 string":              arrow.ListOf(point),
		"0<-1 map 1<0 struct 2<1 string 3<1 int8":                      arrow.MapOf(text, int8Type),
		"0<-1 fixed_size_list:struct:2 1<0 struct 2<1 int8 3<1 string": arrow.FixedSizeListOf(2, point),
	} {
		s := must(single(typ))
		var got []string
		for _, p := range s.Proto() {
			got = append(got, fmt.Sprintf("%d<%d %s", p.GetId(), p.GetParentId(), p.GetLogicalType()))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s is stored as %s, want %s", typ, got, want)
		}
		f := s.Fields[0]
		if !arrow.TypeEqual(f.Declared().Type, typ) || !arrow.TypeEqual(f.Plain().Type, column.Plain(typ)) {
			t.Errorf("%s comes back as %s and %s", typ, f.Declared().Type, f.Plain().Type)
		}
		if again := must(FromArrow(s.Plain())); typ.ID() != arrow.DICTIONARY && !proto.Equal(again.Proto()[0], f.Proto()) {
			t.Errorf("the plain form of %s is stored as %v, want %v", typ, again.Proto()[0], f.Proto())
		}
	}
}

func TestWhatLanceCannotStoreIsRefused(t *testing.T) {
	deep := int8Type
	for range MaxDepth {
		deep = arrow.ListOf(deep)
	}
	for _, typ := range []arrow.DataType{
		arrow.FixedWidthTypes.MonthDayNanoInterval,
		&arrow.Decimal64Type{Precision: 9},
		arrow.FixedSizeListOf(2, arrow.ListOf(int8Type)),
		&arrow.DictionaryType{IndexType: int8Type, ValueType: arrow.FixedWidthTypes.Date32},
		deep,
	} {
		if _, err := single(typ); !errors.Is(err, fault.ErrUnsupported) {
			t.Errorf("%.40s: %v", typ, err)
		}
	}
	for _, names := range [][2]string{{"a.b", "c"}, {"a", "a"}} {
		fields := []arrow.Field{{Name: names[0], Type: text}, {Name: names[1], Type: text}}
		if _, err := FromArrow(arrow.NewSchema(fields, nil)); !errors.Is(err, fault.ErrInput) {
			t.Errorf("%v: %v", names, err)
		}
	}
}

func TestPrimaryKeyOrder(t *testing.T) {
	field := func(name, key, value string) arrow.Field {
		return arrow.Field{Name: name, Type: text, Metadata: arrow.NewMetadata([]string{key}, []string{value})}
	}
	const key = "lance-schema:unenforced-primary-key"
	s := must(FromArrow(arrow.NewSchema([]arrow.Field{
		field("a", key, "true"), field("b", key+":position", "2"), field("c", key, "false"), field("d", key+":position", "1"),
	}, nil)))
	if want := []*Field{s.ByName("d"), s.ByName("b"), s.ByName("a")}; !slices.Equal(s.PrimaryKey(), want) {
		t.Fatal(s.PrimaryKey())
	}
}

func TestUnknownAttributesSurvive(t *testing.T) {
	stored := append(must(proto.Marshal(&pb.Field{Name: "a", ParentId: -1, LogicalType: "bool"})), 0xf8, 0x01, 7)
	var p pb.Field
	if err := proto.Unmarshal(stored, &p); err != nil {
		t.Fatal(err)
	}
	if got := must(proto.Marshal(must(FromProto([]*pb.Field{&p}, nil)).Proto()[0])); !slices.Equal(got, stored) {
		t.Fatalf("got %x, want %x", got, stored)
	}
}

func FuzzFromProto(f *testing.F) {
	for _, typ := range []arrow.DataType{
		arrow.MapOf(text, point), arrow.FixedSizeListOf(2, point), arrow.FixedSizeListOf(2, &arrow.Decimal128Type{Precision: 5}),
		&arrow.DictionaryType{IndexType: int8Type, ValueType: text}, extensions.NewUUIDType(),
	} {
		f.Add(must(proto.Marshal(&pb.Schema{Fields: must(single(typ)).Proto()})))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var stored pb.Schema
		if proto.Unmarshal(data, &stored) != nil {
			return
		}
		s, err := FromProto(stored.GetFields(), stored.GetMetadata())
		if err == nil && len(s.All()) != len(stored.GetFields()) {
			t.Fatalf("%d of %d fields are in the tree", len(s.All()), len(stored.GetFields()))
		}
	})
}
