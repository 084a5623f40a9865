package decode

import (
	"bytes"
	"errors"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/jsonb"
)

// export turns a vector and its children into Arrow data. Unless they are
// borrowed, the buffers then belong to the result.
func (v *vector) export(borrow bool) (arrow.ArrayData, error) {
	var children []arrow.ArrayData
	for _, child := range v.children {
		data, err := child.export(borrow)
		if err != nil {
			return nil, err
		}
		children = append(children, data)
	}
	return v.exportWith(children, borrow)
}

func (v *vector) exportWith(children []arrow.ArrayData, borrow bool) (arrow.ArrayData, error) {
	if v.kind == kindNull {
		return array.NewData(v.typ, v.n, []*memory.Buffer{nil}, nil, v.n, 0), nil
	}
	if v.json {
		if err := v.jsonToText(); err != nil {
			return nil, err
		}
	}
	if v.typ.ID() == arrow.MAP && children[0].NullN()+children[0].Children()[0].NullN() > 0 {
		return nil, malformed("a map has a NULL key")
	}
	buffers := make([]*memory.Buffer, 1, 3)
	nulls := 0
	if len(v.nulls) > 0 {
		buffers[0], nulls = v.exportValidity(borrow)
	}
	if v.hasOffsets() {
		offsets, err := v.exportOffsets(borrow)
		if err != nil {
			return nil, err
		}
		buffers = append(buffers, memory.NewBufferBytes(offsets))
	}
	if v.kind <= kindVariable {
		data := v.data
		switch {
		case borrow:
		case cap(data) > 4*len(data)+64:
			data = append(reserve([]byte{}, len(data)), data...)
		default:
			v.data, v.lastSize = nil, len(data)
		}
		buffers = append(buffers, memory.NewBufferBytes(data))
	}
	return array.NewData(v.typ, v.n, buffers, children, nulls, 0), nil
}

func (v *vector) exportValidity(borrow bool) (_ *memory.Buffer, nulls int) {
	clear(extend(&v.nulls, (v.n+7)/8-len(v.nulls)))
	valid := v.nulls
	for i, b := range valid {
		nulls += bits.OnesCount8(b)
		valid[i] = ^b
	}
	if !borrow {
		v.nulls = nil
	}
	return memory.NewBufferBytes(valid), nulls
}

func (v *vector) exportOffsets(borrow bool) ([]byte, error) {
	switch {
	case v.large && borrow:
		return arrow.GetBytes(v.offsets), nil
	case v.large:
		return bytes.Clone(arrow.GetBytes(v.offsets)), nil
	case v.offsets[v.n] > maxBytes:
		return nil, column.ErrTooLarge
	}
	narrow := resize(&v.narrow, len(v.offsets))
	for i, offset := range v.offsets {
		narrow[i] = int32(offset)
	}
	if !borrow {
		v.narrow = nil
	}
	return arrow.GetBytes(narrow), nil
}

func (v *vector) jsonToText() (err error) {
	text, start := make([]byte, 0, len(v.data)), int64(0)
	for i := range v.n {
		// The slot under a NULL struct is empty and need not be NULL itself.
		if end := v.offsets[i+1]; end > start && !v.isNull(i) {
			text, err = jsonb.AppendText(text, v.data[start:end])
			if errors.Is(err, fault.ErrUnsupported) {
				return unsupported("JSON that is nested too deeply or has an extension type")
			} else if err != nil {
				return malformed(err.Error())
			}
		}
		start, v.offsets[i+1] = v.offsets[i+1], int64(len(text))
	}
	v.data = text
	return nil
}
