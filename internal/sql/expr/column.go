package expr

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
)

type columnExpr struct {
	ref Ref
	typ arrow.DataType
}

// Column reads a top-level column.
func Column(ref Ref, t arrow.DataType) Expr { return &columnExpr{ref, t} }

func (c *columnExpr) Type() arrow.DataType                { return c.typ }
func (c *columnExpr) Eval(rows Rows) (arrow.Array, error) { return rows.Column(c.ref) }
func (c *columnExpr) operands() []Expr                    { return nil }

// AsColumn returns the column that e is, if it is nothing more.
func AsColumn(e Expr) (Ref, bool) {
	if c, ok := e.(*columnExpr); ok {
		return c.ref, true
	}
	return Ref{}, false
}

type childExpr struct {
	parent Expr
	index  int
}

// Child reads one child of a struct. It is NULL where the struct is.
func Child(parent Expr, index int) Expr { return &childExpr{parent, index} }

func (c *childExpr) Type() arrow.DataType {
	return c.parent.Type().(*arrow.StructType).Field(c.index).Type
}
func (c *childExpr) operands() []Expr { return []Expr{c.parent} }

func (c *childExpr) Eval(rows Rows) (arrow.Array, error) {
	parent, err := c.parent.Eval(rows)
	if err != nil {
		return nil, err
	}
	child := parent.(*array.Struct).Field(c.index)
	if parent.NullN() == 0 || child.DataType().ID() == arrow.NULL {
		return child, nil
	}
	d := child.Data()
	valid := make([]byte, (d.Offset()+d.Len()+7)/8)
	bitutil.CopyBitmap(parent.NullBitmapBytes(), parent.Data().Offset(), d.Len(), valid, d.Offset())
	if child.NullN() > 0 {
		for i, bits := range child.NullBitmapBytes()[:len(valid)] {
			valid[i] &= bits
		}
	}
	nulls := d.Len() - bitutil.CountSetBits(valid, d.Offset(), d.Len())
	buffers := append([]*memory.Buffer{memory.NewBufferBytes(valid)}, d.Buffers()[1:]...)
	return array.MakeFromData(array.NewData(d.DataType(), d.Len(), buffers, d.Children(), nulls, d.Offset())), nil
}

type nullExpr struct {
	typ     arrow.DataType
	because []Expr // never evaluated
}

// Null is NULL in every row.
func Null(t arrow.DataType) Expr { return &nullExpr{typ: t} }

func (n *nullExpr) Type() arrow.DataType                { return n.typ }
func (n *nullExpr) Eval(rows Rows) (arrow.Array, error) { return column.Nulls(n.typ, rows.Len()), nil }
func (n *nullExpr) operands() []Expr                    { return n.because }
