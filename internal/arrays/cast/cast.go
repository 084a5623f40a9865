// Package cast converts arrays between plain types without changing a value.
// The one exception is a float, which may round to the nearest that its type
// holds. docs/types.md lists the rules.
package cast

import (
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/class"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
)

// Error is a value that does not fit. It is a fault.ErrInput.
type Error struct {
	Row    int    // in the array that the caller passed
	Path   string // the nested child, written to follow a column's name: ".tags[2]"
	Value  string // as Text shows it
	Reason string // worded to follow the value: "is out of range as int8"
}

// Error leaves row and column to the caller, who knows their names.
func (e *Error) Error() string {
	if e.Path != "" {
		return fmt.Sprintf("value %s at %s %s", e.Value, e.Path, e.Reason)
	}
	return fmt.Sprintf("value %s %s", e.Value, e.Reason)
}

func (e *Error) Unwrap() error { return fault.ErrInput }

func refuse(values arrow.Array, row int, reason string) error {
	return &Error{Row: row, Value: Text(values, row), Reason: reason}
}

// Text shows one value in a message: clipped, and safe for a terminal.
func Text(values arrow.Array, i int) string {
	if text.IsNull(values, i) {
		return "NULL"
	}
	shown := text.Quote(text.Format(values)(nil, i))
	if class.Of(values.DataType()) == class.Text {
		return shown
	}
	body, clipped := strings.CutSuffix(shown, "...")
	body = strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(body[1 : len(body)-1])
	if clipped {
		return body + "..."
	}
	return body
}

// isNumber counts a boolean as a number, since it converts to and from 0 and 1.
func isNumber(c class.Class) bool { return c.IsNumeric() || c == class.Boolean }

// Check reports whether any value of from can become a value of to.
func Check(from, to arrow.DataType) error {
	switch f, t := class.Of(from), class.Of(to); {
	case f == class.Null, sameLayout(from, to):
		return nil
	case from.ID() == arrow.MAP && to.ID() == arrow.MAP:
		a, b := from.(*arrow.MapType), to.(*arrow.MapType)
		if err := Check(a.KeyType(), b.KeyType()); err != nil {
			return err
		}
		return Check(a.ItemType(), b.ItemType())
	case f == class.List && t == class.List:
		a, fixedA := from.(*arrow.FixedSizeListType)
		if b, fixedB := to.(*arrow.FixedSizeListType); fixedA && fixedB && a.Len() != b.Len() {
			return fault.Input("a list of %d items cannot become a list of %d", a.Len(), b.Len())
		}
		return Check(from.(arrow.ListLikeType).Elem(), to.(arrow.ListLikeType).Elem())
	case f == class.Struct && t == class.Struct:
		return checkStruct(from.(*arrow.StructType), to.(*arrow.StructType))
	case from.ID() == arrow.FIXED_SIZE_BINARY && to.ID() == arrow.FIXED_SIZE_BINARY:
	case isNumber(f) && isNumber(t), f.IsBytes() && t.IsBytes(), f.IsTemporal() && f == t:
		return nil
	case f == class.Text && t != class.Null && text.Parses(to), t == class.Text && text.Parses(from):
		return nil
	case isNumber(f) && t.IsTemporal():
		return fault.Input("%v cannot become %v: a bare number has no unit or epoch", from, to)
	}
	return fault.Input("%v cannot become %v", from, to)
}

func checkStruct(from, to *arrow.StructType) error {
	pairs, err := pairChildren(from, to)
	if err != nil {
		return err
	}
	for i, source := range pairs {
		if source < 0 {
			continue
		}
		if err := Check(from.Field(source).Type, to.Field(i).Type); err != nil {
			return fmt.Errorf("child %q: %w", to.Field(i).Name, err)
		}
	}
	return nil
}

// pairChildren finds the child of from that supplies each child of to, or -1.
func pairChildren(from, to *arrow.StructType) ([]int, error) {
	wanted := names.Of(to.Fields())
	pairs, err := names.Pair(wanted, names.Of(from.Fields()))
	if err != nil {
		return nil, err
	}
	used := make([]bool, from.NumFields())
	for _, source := range pairs {
		if source >= 0 {
			used[source] = true
		}
	}
	for i, ok := range used {
		if name := from.Field(i).Name; !ok {
			return nil, fault.Input("child %q has no place in the target struct%s", name, names.Hint(wanted, name))
		}
	}
	return pairs, nil
}

// To returns values as an array of exactly type to, sharing what it can. A
// value that does not fit gives an *Error. NOT NULL is left to CheckNulls.
func To(values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	if values.DataType() == to {
		return values, nil
	}
	if err := Check(values.DataType(), to); err != nil {
		return nil, err
	}
	return convert(values, to)
}

func convert(values arrow.Array, to arrow.DataType) (arrow.Array, error) {
	switch f, t := class.Of(values.DataType()), class.Of(to); {
	case sameLayout(values.DataType(), to):
		return array.MakeFromData(relabel(values.Data(), to)), nil
	case f == class.Null || values.NullN() == values.Len():
		return column.Nulls(to, values.Len()), nil
	case f == class.List && t == class.List:
		return convertList(values.(array.ListLike), to.(arrow.ListLikeType))
	case f == class.Struct && t == class.Struct:
		return convertStruct(values.(*array.Struct), to.(*arrow.StructType))
	case f.IsBytes() && t.IsBytes():
		return convertBytes(values, to)
	case f.IsTemporal() && f == t:
		return convertTicks(values, to)
	case isNumber(f) && isNumber(t):
		return convertNumbers(values, to)
	}
	return throughText(values, text.Format(values), to)
}

// sameLayout reports whether every array of from already is a valid array of to.
func sameLayout(from, to arrow.DataType) bool {
	if from.ID() != to.ID() {
		return false
	}
	switch a := from.(type) {
	case *arrow.TimestampType:
		return a.Unit == to.(*arrow.TimestampType).Unit
	case arrow.DecimalType:
		b := to.(arrow.DecimalType)
		return a.GetScale() == b.GetScale() && a.GetPrecision() <= b.GetPrecision()
	case *arrow.FixedSizeListType:
		b := to.(*arrow.FixedSizeListType)
		return a.Len() == b.Len() && sameLayout(a.Elem(), b.Elem())
	case *arrow.MapType:
		b := to.(*arrow.MapType)
		return sameLayout(a.KeyType(), b.KeyType()) && sameLayout(a.ItemType(), b.ItemType())
	case arrow.ListLikeType:
		return sameLayout(a.Elem(), to.(arrow.ListLikeType).Elem())
	case *arrow.StructType:
		b := to.(*arrow.StructType)
		same := a.NumFields() == b.NumFields()
		for i := 0; same && i < a.NumFields(); i++ {
			same = a.Field(i).Name == b.Field(i).Name && sameLayout(a.Field(i).Type, b.Field(i).Type)
		}
		return same
	}
	return arrow.TypeEqual(from, to)
}

func relabel(d arrow.ArrayData, to arrow.DataType) arrow.ArrayData {
	var children []arrow.ArrayData
	for i, f := range column.Children(to) {
		children = append(children, relabel(d.Children()[i], f.Type))
	}
	return array.NewData(to, d.Len(), d.Buffers(), children, d.NullN(), d.Offset())
}

// assemble builds an array that has the length and the NULLs of like.
func assemble(like arrow.Array, to arrow.DataType, children []arrow.ArrayData, buffers ...[]byte) arrow.Array {
	return column.NewNested(to, like.Len(), column.Validity(like), children, buffers...)
}

// throughText spells each value and parses it again, which is exact.
func throughText(values arrow.Array, format text.Formatter, to arrow.DataType) (arrow.Array, error) {
	out := text.NewBuilder(to, text.Style{})
	var scratch []byte
	for i := range values.Len() {
		if values.IsNull(i) {
			out.AppendNull()
			continue
		}
		scratch = format(scratch[:0], i)
		err := out.Append(scratch)
		if refused, ok := errors.AsType[*text.Error](err); ok && refused.Path != "" {
			return nil, &Error{Row: i, Path: refused.Path, Value: refused.Value, Reason: refused.Reason}
		} else if ok {
			return nil, refuse(values, i, refused.Reason)
		} else if err != nil {
			return nil, err
		}
	}
	return out.Finish(), nil
}
