package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/lakegraft/graft/internal/store"
)

func (l *local) Walk(ctx context.Context, dir string) (objects []store.Object, err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(l.Path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		name := path.Join(dir, e.Name())
		if e.IsDir() {
			below, err := l.Walk(ctx, name)
			if err != nil {
				return nil, err
			}
			objects = append(objects, below...)
		} else if info, err := e.Info(); err == nil && info.Mode().IsRegular() {
			objects = append(objects, store.Object{Name: name, Size: info.Size(), Modified: info.ModTime()})
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return objects, nil
}

// prune removes the folders that deleting name has left empty, so that they
// vanish as they do in an object store. Those directly under the root stay, since
// every writer shares them.
func (l *local) prune(name string) {
	for dir := path.Dir(name); strings.Contains(dir, "/") && fs.ValidPath(dir); dir = path.Dir(dir) {
		if info, err := os.Lstat(l.Path(dir)); err != nil || !info.IsDir() || os.Remove(l.Path(dir)) != nil {
			return
		}
	}
}
