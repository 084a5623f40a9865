package decode

import (
	"errors"
	"fmt"

	"github.com/lakegraft/graft/lance/internal/file"
)

// Decoders say what is wrong with these two types. explain adds where.
type (
	malformed   string // bytes that break the format
	unsupported string // a feature, named so that it can follow "uses"
)

func (m malformed) Error() string   { return string(m) }
func (u unsupported) Error() string { return string(u) }

const (
	errShort   = malformed("a buffer is shorter than its values need")
	errOffsets = malformed("offsets are out of order or out of range")
	errLevels  = malformed("repetition or definition levels do not fit the values")
	errBuffers = malformed("a page or chunk has the wrong number of buffers")
	errType    = malformed("an encoding does not fit the column's type")
	errCount   = malformed("a count of values is impossible")
)

func explain(err error, f *file.Reader, offset int64, path string) error {
	if m, ok := errors.AsType[malformed](err); ok {
		return f.Damaged(offset, "column %q: %s", path, m)
	}
	if u, ok := errors.AsType[unsupported](err); ok {
		return f.Unsupported(fmt.Sprintf("%s in column %q", u, path))
	}
	return err
}
