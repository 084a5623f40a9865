package plan

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/cast"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/table"
)

// setLimits gives a value, and its children, the limits that the table declares.
func (v *Value) setLimits(d table.Rules) {
	// What the table already holds stays, even if its writer did not check it.
	if v.unassigned || v.Same {
		return
	}
	if v.children == nil && d.Limits() || d.Variant {
		v.limits = &d
	}
	for i, child := range v.children {
		if i < len(d.Children) {
			child.setLimits(d.Children[i])
		}
	}
}

// checkLimits fails on the first value that is too long, too fine or no variant.
func (v *Value) checkLimits(values arrow.Array) error {
	if v.limits == nil {
		return nil
	}
	violation := violationFinder(values, *v.limits)
	for row := range values.Len() {
		if failure := violation(row); failure != nil {
			failure.Row = row
			if strings.Contains(failure.Reason, "; ") { // which names the next step
				return v.explain(failure, "")
			}
			return v.explain(failure, "correct the value, or widen the column's type")
		}
	}
	return nil
}

// finder describes what breaks a limit in one row of an array, or returns nil.
type finder func(row int) *cast.Error

func violationFinder(values arrow.Array, d table.Rules) finder {
	if !d.Limits() {
		return func(int) *cast.Error { return nil }
	}
	var find finder
	switch a := values.(type) {
	case *array.Struct:
		find = childFinder(a, d)
		if d.Variant {
			find = variantFinder(a)
		}
	case array.ListLike:
		find = itemFinder(a, d)
	default:
		fits, reason := scalarTest(values, d)
		find = func(row int) *cast.Error {
			if fits(row) {
				return nil
			}
			return &cast.Error{Value: cast.Text(values, row), Reason: reason}
		}
	}
	if values.NullN() == 0 {
		return find
	}
	return func(row int) *cast.Error {
		if values.IsNull(row) {
			return nil
		}
		return find(row)
	}
}

func childFinder(parent *array.Struct, d table.Rules) finder {
	fields := column.Children(parent.DataType())
	finders := make([]finder, min(len(fields), len(d.Children)))
	for i := range finders {
		finders[i] = violationFinder(parent.Field(i), d.Children[i])
	}
	return func(row int) *cast.Error {
		for i, find := range finders {
			if failure := find(row); failure != nil {
				failure.Path = "." + fields[i].Name + failure.Path
				return failure
			}
		}
		return nil
	}
}

func itemFinder(list array.ListLike, d table.Rules) finder {
	var item table.Rules
	if len(d.Children) > 0 {
		item = d.Children[0]
	}
	find := violationFinder(list.ListValues(), item)
	return func(row int) *cast.Error {
		start, end := list.ValueOffsets(row)
		for at := start; at < end; at++ {
			if failure := find(int(at)); failure != nil {
				failure.Path = fmt.Sprintf("[%d]%s", at-start, failure.Path)
				return failure
			}
		}
		return nil
	}
}

// scalarTest returns a test of whether a row fits, and what to say of one that does not.
func scalarTest(values arrow.Array, d table.Rules) (fits func(row int) bool, reason string) {
	tooLong := "is too long for " + d.Type
	tooFine := "has more digits of a second than " + d.Type + " holds"
	switch a := values.(type) {
	case *array.String:
		offsets := column.Offsets[int32](a.Data())
		data := column.Bytes(a.Data())
		return func(row int) bool {
			text := data[offsets[row]:offsets[row+1]]
			return len(text) <= d.Length || utf8.RuneCount(text) <= d.Length
		}, tooLong
	case *array.Binary:
		return func(row int) bool { return a.ValueLen(row) <= d.Length }, tooLong
	case *array.Timestamp:
		return func(row int) bool { return int64(a.Value(row))%max(d.Step, 1) == 0 }, tooFine
	case *array.Time32:
		return func(row int) bool { return int64(a.Value(row))%max(d.Step, 1) == 0 }, tooFine
	}
	return func(int) bool { return true }, ""
}
