// Package pb holds the protobuf messages of the Lance format. The .proto files
// here declare only what graft reads or writes, under Lance's field numbers.
// Fields they leave out are kept as unknown fields and written back unchanged.
package pb

//go:generate go run -C ../../../tools/protogen . ../../lance/internal/pb

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// The names under which Lance files carry the encoding messages.
const (
	ColumnEncodingURL = "/lance.encodings.ColumnEncoding"
	ArrayEncodingURL  = "/lance.encodings.ArrayEncoding"
	PageLayoutURL     = "/lance.encodings21.PageLayout"
)

// FirstUnknown names the first field of m, or of a message inside it, that this
// package does not declare. It returns "" if there is none. Maps are not entered.
func FirstUnknown(m proto.Message) string { return firstUnknown(m.ProtoReflect()) }

func firstUnknown(m protoreflect.Message) (name string) {
	if raw := m.GetUnknown(); len(raw) > 0 {
		number, _, _ := protowire.ConsumeTag(raw)
		return fmt.Sprintf("field %d of %s", number, m.Descriptor().Name())
	}
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil || field.IsMap():
		case field.IsList():
			for i := 0; i < value.List().Len() && name == ""; i++ {
				name = firstUnknown(value.List().Get(i).Message())
			}
		default:
			name = firstUnknown(value.Message())
		}
		return name == ""
	})
	return name
}
