package fulltext

import (
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// IsText says whether a plain type is a string or a list of strings.
func IsText(t arrow.DataType) bool {
	if t.ID() == arrow.LIST || t.ID() == arrow.LARGE_LIST {
		t = t.(arrow.ListLikeType).Elem()
	}
	return t.ID() == arrow.STRING || t.ID() == arrow.LARGE_STRING
}

// textsOf yields the id and the text of each row, which lasts until the next row. A string that is
// NULL has no text. That of a list is its strings with a space between them, and as in Lance it is
// empty if the list is NULL. Only the raw tokenizer makes a term of an empty text.
func textsOf(r indexfile.Rows) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		strings := r.Values
		list, isList := r.Values.(array.ListLike)
		if isList {
			strings = list.ListValues()
		}
		values, hasNulls := column.ByteValuesOf(strings), r.Values.NullN() > 0
		var text []byte
		for i, id := range r.IDs {
			switch null := hasNulls && r.Values.IsNull(i); {
			case null && isList:
				text = text[:0]
			case null:
				continue
			case isList:
				start, end := list.ValueOffsets(i)
				text = appendJoined(text[:0], strings, values, int(start), int(end))
			default:
				text = values.At(i)
			}
			if !yield(id, text) {
				return
			}
		}
	}
}

func appendJoined(text []byte, strings arrow.Array, values *column.ByteValues, start, end int) []byte {
	for i := start; i < end; i++ {
		if strings.IsNull(i) {
			continue
		}
		if len(text) > 0 {
			text = append(text, ' ')
		}
		text = append(text, values.At(i)...)
	}
	return text
}
