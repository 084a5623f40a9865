//go:build poison

package decode

import (
	"bytes"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/poison"
)

func TestBorrowedValuesExpire(t *testing.T) {
	f := must(openBytes(fixture("types.2.2")))
	want := expected("testdata/types")
	checked := 0
	var check func(name string, d arrow.ArrayData)
	check = func(name string, d arrow.ArrayData) {
		for i, buffer := range d.Buffers() {
			if buffer == nil || buffer.Len() == 0 {
				continue
			}
			checked++
			if bytes.Count(buffer.Bytes(), []byte{poison.Pattern}) != buffer.Len() {
				t.Errorf("%s: buffer %d of the %v can still be read", name, i, d.DataType())
			}
		}
		for _, child := range d.Children() {
			check(name, child)
		}
	}
	for _, field := range f.Schema.Fields {
		c := must(f.Column(field.Name))
		owned := must(c.Read(0, int(f.Rows)))
		borrowed := must(c.Borrow(0, int(f.Rows)))
		must(c.Take([]uint32{0}))
		check(field.Name, borrowed.Data())
		if !column.Identical(owned, want[field.Name]) {
			t.Errorf("%s: the result of Read has changed", field.Name)
		}
	}
	if checked == 0 {
		t.Fatal("the fixture has no buffers")
	}
}
