// Package indexfile has what the files of all scalar and full-text indexes share. They are
// ordinary Lance files with fixed columns, and several hold sets of row ids.
package indexfile

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/encode"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// Opener opens a file of one segment by its name.
type Opener = func(name string) (*file.Reader, error)

// Open opens a file of a segment, whatever its columns.
func Open(open Opener, name string) (*decode.File, error) {
	reader, err := open(name)
	if err != nil {
		return nil, err
	}
	f, err := decode.NewFile(reader)
	if err != nil {
		return nil, err
	}
	if f.Rows > math.MaxUint32 {
		return nil, reader.Unsupported("2^32 or more rows")
	}
	return f, nil
}

// OpenWith is Open, but refuses a file that does not have just the wanted columns.
func OpenWith(open Opener, name string, want *arrow.Schema) (*decode.File, error) {
	f, err := Open(open, name)
	if err != nil {
		return nil, err
	}
	return f, CheckColumns(f, want)
}

// CheckColumns refuses a file that does not have just the columns of one of the schemas.
func CheckColumns(f *decode.File, oneOf ...*arrow.Schema) error {
	same := func(a, b arrow.Field) bool { return a.Name == b.Name && arrow.TypeEqual(a.Type, b.Type) }
	for _, want := range oneOf {
		if slices.EqualFunc(f.Schema.Plain().Fields(), want.Fields(), same) {
			return nil
		}
	}
	return f.Reader.Unsupported("other columns than an index of this column should have")
}

// Text returns an entry of a file's schema metadata, or "".
func Text(f *decode.File, key string) string { return string(f.Schema.Metadata[key]) }

// Global returns the global buffer whose number an entry of the metadata has, or nil if
// there is no such entry.
func Global(f *decode.File, key string) ([]byte, error) {
	if Text(f, key) == "" {
		return nil, nil
	}
	number, err := strconv.Atoi(Text(f, key))
	if err != nil {
		return nil, f.Damaged(key + " is not the number of a buffer")
	}
	return f.Reader.Global(number)
}

// Uncompressed is the metadata of a field whose values are already packed, so that compressing
// them would cost each search more than it saves.
var Uncompressed = arrow.NewMetadata([]string{"lance-encoding:compression"}, []string{"none"})

// Written is a finished file.
type Written struct {
	Name string
	Size int64
}

// Folder is where the files of a new segment go. After an error, its maker must remove
// those that Create has started.
type Folder struct {
	Create func(name string) (store.Writer, error)
	Format file.Version
	// Files lists those that are finished.
	Files []Written
}

// Output is a file being written.
type Output struct {
	*encode.Writer
	columns *arrow.Schema
}

// Append adds rows. Their buffers must not change afterwards.
func (o Output) Append(columns ...arrow.Array) error {
	if o.Rows()+int64(columns[0].Len()) > math.MaxUint32 {
		return fault.Unsupported("an index segment cannot have more than %d entries", uint32(math.MaxUint32))
	}
	return o.Write(array.NewRecordBatch(o.columns, columns, int64(columns[0].Len())))
}

// SetText sets an entry of the schema metadata.
func (o Output) SetText(key, value string) { o.SetMetadata(key, []byte(value)) }

// SetGlobal is the reverse of Global.
func (o Output) SetGlobal(key string, data []byte) { o.SetText(key, strconv.Itoa(o.AddGlobal(data))) }

// Copy writes a file with the bytes of another.
func (f *Folder) Copy(ctx context.Context, name string, from *file.Reader) error {
	const chunkBytes = 4 << 20
	out, err := f.Create(name)
	if err != nil {
		return err
	}
	defer out.Abort()
	buffer := make([]byte, min(chunkBytes, from.Size()))
	for at := int64(0); at < from.Size(); at += chunkBytes {
		chunk := buffer[:min(chunkBytes, from.Size()-at)]
		if err := cmp.Or(ctx.Err(), from.ReadAt(chunk, at)); err != nil {
			return err
		}
		if _, err := out.Write(chunk); err != nil {
			return err
		}
	}
	f.Files = append(f.Files, Written{name, from.Size()})
	return out.Close()
}

// Write writes one file, with the rows that fill gives it. It buffers up to memory bytes.
func (f *Folder) Write(name string, columns *arrow.Schema, memory int64, fill func(Output) error) error {
	tree, err := schema.FromArrow(columns)
	if err != nil {
		return err
	}
	out, err := f.Create(name)
	if err != nil {
		return err
	}
	defer out.Abort()
	encoder, err := encode.NewWriter(out, tree, f.Format, encode.Options{BufferBytes: min(memory, encode.DefaultBufferBytes)})
	if err != nil {
		return err
	}
	defer encoder.Abort()
	if err := fill(Output{encoder, columns}); err != nil {
		return err
	}
	result, err := encoder.Close()
	if err != nil {
		return err
	}
	f.Files = append(f.Files, Written{name, result.Size})
	return out.Close()
}
