// Package indexfiletest holds the files of a segment in memory, for tests.
package indexfiletest

import (
	"bytes"
	"maps"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// Files are those of one segment, by name.
type Files map[string]*bytes.Buffer

type writer struct{ *bytes.Buffer }

func (writer) Close() error { return nil }
func (writer) Abort()       {}
func (writer) StartSync()   {}

// Folder returns a folder whose files become part of f.
func (f Files) Folder(format file.Version) *indexfile.Folder {
	return &indexfile.Folder{Format: format, Create: func(name string) (store.Writer, error) {
		f[name] = &bytes.Buffer{}
		return writer{f[name]}, nil
	}}
}

// Open is an indexfile.Opener.
func (f Files) Open(name string) (*file.Reader, error) {
	if f[name] == nil {
		return nil, fault.Damaged("%s is missing", name)
	}
	return file.Open(bytes.NewReader(f[name].Bytes()), int64(f[name].Len()), name)
}

// Flipped returns the files with some bits of one byte changed. Any numbers choose a file and a byte.
func (f Files) Flipped(which uint8, at uint32, bits uint8) Files {
	name := slices.Sorted(maps.Keys(f))[int(which)%len(f)]
	data := bytes.Clone(f[name].Bytes())
	data[int(at)%len(data)] ^= bits
	changed := maps.Clone(f)
	changed[name] = bytes.NewBuffer(data)
	return changed
}
