package local

import (
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
)

// folders lets the files that are being written in a folder share its syncs. One sync makes
// every name durable that was there when it began.
type folders struct {
	mu     sync.Mutex
	byPath map[string]*folder // those with open files
}

type folder struct {
	path    string
	users   int // guarded by folders.mu
	created atomic.Uint64

	mu     sync.Mutex // held during a sync
	synced uint64     // how many of the created files have durable names
	// failure stays, because Linux reports a failed write-back only once.
	failure error
}

// newName is a file's name in its folder, until it is released.
type newName struct {
	folders *folders
	folder  *folder
	number  uint64
}

// add notes a file that has just been created in a folder.
func (all *folders) add(path string) *newName {
	all.mu.Lock()
	defer all.mu.Unlock()
	f := all.byPath[path]
	if f == nil {
		f = &folder{path: path}
		if all.byPath == nil {
			all.byPath = map[string]*folder{}
		}
		all.byPath[path] = f
	}
	f.users++
	return &newName{all, f, f.created.Add(1)}
}

// sync makes the name durable, unless the sync for another name has done that.
func (n *newName) sync() error {
	f := n.folder
	f.mu.Lock()
	defer f.mu.Unlock()
	if n.number <= f.synced {
		return nil
	}
	if f.failure != nil {
		return f.failure
	}
	created := f.created.Load()
	err := syncDir(f.path)
	if err == nil {
		f.synced = created
		return nil
	}
	if errors.Is(err, fs.ErrNotExist) { // another file may be in a new folder of that path
		return err
	}
	f.failure = err
	// Later files get a sync of their own.
	n.folders.mu.Lock()
	defer n.folders.mu.Unlock()
	n.folders.forget(f)
	return f.failure
}

// release may be called more than once.
func (n *newName) release() {
	if n.folder == nil {
		return
	}
	n.folders.mu.Lock()
	defer n.folders.mu.Unlock()
	n.folder.users--
	if n.folder.users == 0 {
		n.folders.forget(n.folder)
	}
	n.folder = nil
}

func (all *folders) forget(f *folder) {
	if all.byPath[f.path] == f {
		delete(all.byPath, f.path)
	}
}
