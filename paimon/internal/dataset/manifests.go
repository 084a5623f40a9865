package dataset

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/cache"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/paimon/internal/meta"
)

// records is the content of an Avro file.
type records[T any] struct {
	items []T
	// unknown names a field that a rewrite would lose.
	unknown string
}

func (r *records[T]) add(more records[T]) {
	r.items, r.unknown = append(r.items, more.items...), cmp.Or(r.unknown, more.unknown)
}

// readRecords reads a file of the manifest folder. No name gives no records. The caller may
// change the list, but nothing that its items point to.
func readRecords[T any](ctx context.Context, t *Table, kind meta.Container[T], name string) (records[T], error) {
	if name == "" {
		return records[T]{}, nil
	}
	name = manifestDir + name
	if !fs.ValidPath(name) {
		return records[T]{}, t.damaged(manifestDir, fmt.Errorf("%q is no name of a manifest", name))
	}
	r, err := cache.Get(t.Metadata, name, func() (r records[T], size int64, err error) {
		data, err := store.ReadFixed(ctx, t.store, name)
		switch {
		case err != nil:
			return r, 0, missingIsDamage(t.store, name, err)
		case bytes.HasPrefix(data, []byte("ORC")), bytes.HasPrefix(data, []byte("PAR1")):
			return r, 0, fault.Unsupported("%s is no Avro file, and graft reads no other manifest.format", t.store.Path(name))
		}
		r.items, r.unknown, err = kind.Decode(data)
		if errors.Is(err, meta.ErrCodec) {
			return r, 0, fault.Unsupported("%s: %v; set the option manifest.compression to zstd, and compact the manifests with Paimon", t.store.Path(name), err)
		}
		if err != nil {
			return r, 0, t.damaged(name, err)
		}
		// The file is compressed, so its size in memory is an estimate.
		return r, 8*int64(len(data)) + 512*int64(len(r.items)), nil
	})
	r.items = slices.Clone(r.items)
	return r, err
}

// contents are the manifests and the index files of a snapshot.
type contents struct {
	manifests records[meta.Manifest]
	indexes   records[meta.IndexFile]
}

func (t *Table) readContents(ctx context.Context, h head) (c contents, err error) {
	var delta records[meta.Manifest]
	err = pool.Run(ctx, store.Requests(), 3, func(ctx context.Context, _, i int) (err error) {
		switch i {
		case 0:
			c.manifests, err = readRecords(ctx, t, meta.Lists, h.Base)
		case 1:
			delta, err = readRecords(ctx, t, meta.Lists, h.Delta)
		default:
			c.indexes, err = readRecords(ctx, t, meta.IndexManifests, h.IndexManifest)
		}
		return err
	})
	c.manifests.add(delta)
	c.indexes.items = slices.DeleteFunc(c.indexes.items, func(i meta.IndexFile) bool { return i.Kind != meta.Add })
	return c, err
}

// readEntries returns the entries of manifests, in order.
func (t *Table) readEntries(ctx context.Context, manifests []meta.Manifest) (all records[*meta.Entry], err error) {
	parts := make([]records[*meta.Entry], len(manifests))
	err = pool.Run(ctx, store.Requests(), len(parts), func(ctx context.Context, _, i int) error {
		m := manifests[i]
		r, err := readRecords(ctx, t, meta.Manifests, m.Name)
		if err != nil {
			return err
		}
		if err := t.checkEntryCount(m, len(r.items)); err != nil {
			return err
		}
		for k := range r.items {
			parts[i].items = append(parts[i].items, &r.items[k])
		}
		parts[i].unknown = r.unknown
		return nil
	})
	for _, part := range parts {
		all.add(part)
	}
	return all, err
}

// checkEntryCount finds a manifest that was cut short between two blocks.
func (t *Table) checkEntryCount(m meta.Manifest, entries int) error {
	if int64(entries) < m.Added+m.Removed {
		return t.damaged(manifestDir+m.Name, fmt.Errorf("it has %d entries, and its list says %d", entries, m.Added+m.Removed))
	}
	return nil
}

// identity is what an entry that removes a file has in common with the one that
// added it.
type identity struct {
	partition, name, extra, index, external string
	bucket, level                           int32
}

func identify(e *meta.Entry) identity {
	f := &e.File
	return identity{string(e.Partition), f.Name, strings.Join(f.ExtraFiles, "/"), string(meta.Items(f.Index)), *cmp.Or(f.ExternalPath, new("")), e.Bucket, f.Level}
}

// liveEntries returns the entries of the files that remain. A removal may come before its
// addition, since Paimon can sort manifests.
func liveEntries(entries []*meta.Entry) (kept []*meta.Entry, _ error) {
	removed, added := map[identity]bool{}, make(map[identity]bool, len(entries))
	for _, e := range entries {
		if e.Kind == meta.Remove {
			removed[identify(e)] = true
		}
	}
	for _, e := range entries {
		switch id := identify(e); {
		case removed[id]:
		case e.Kind != meta.Add || added[id]:
			return nil, fmt.Errorf("its manifests add %s twice, or neither add nor remove it", e.File.Name)
		default:
			added[id], kept = true, append(kept, e)
		}
	}
	return kept, nil
}
