package dataset

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/google/uuid"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// The names in a table's folder. A prefix is followed by a number.
const (
	schemaDir      = "schema"
	snapshotDir    = "snapshot"
	changelogDir   = "changelog"
	tagDir         = "tag"
	consumerDir    = "consumer"
	branchDir      = "branch"
	schemaPrefix   = schemaDir + "/schema-"
	snapshotPrefix = snapshotDir + "/snapshot-"
	latestHint     = snapshotDir + "/LATEST"
	tagPrefix      = tagDir + "/tag-" // followed by a name
	manifestDir    = "manifest/"
	indexDir       = "index/"
)

// nameMarker is in the name of each file that graft writes.
const nameMarker = "graft-"

func newName(prefix string) string { return prefix + nameMarker + uuid.NewString() }

// bucketDir is the folder of a partition's data files, with a slash at its end.
func (s *Snapshot) bucketDir(partition []row.Value, bucket int32) string {
	name := strconv.Itoa(int(bucket))
	if bucket == schema.PostponedBuckets {
		name = "postpone"
	}
	dir := row.Folder(s.schema, partition) + "bucket-" + name + "/"
	if above := s.schema.Option(optionDataDir, "."); above != "." {
		return strings.TrimSuffix(above, "/") + "/" + dir
	}
	return dir
}

func (s *Snapshot) indexPath(partition []row.Value, index *meta.IndexFile) string {
	if s.schema.Enabled("index-file-in-data-file-dir") {
		return s.bucketDir(partition, index.Bucket) + index.Name
	}
	return indexDir + index.Name
}

// pathsByName has the paths of all of a table's files, by their base names. It finds the
// files of partitions whose folders have other names than graft would give them, as with
// older Python writers and some types.
type pathsByName struct {
	mu    sync.Mutex
	paths map[string]string
}

// findMisplaced looks all over the table for a file that is not where it should be.
func (s *Snapshot) findMisplaced(ctx context.Context, name string) (string, error) {
	s.misplaced.mu.Lock()
	defer s.misplaced.mu.Unlock()
	if s.misplaced.paths == nil {
		objects, err := s.store.Walk(ctx, "")
		if err != nil {
			return "", err
		}
		s.misplaced.paths = map[string]string{}
		for _, o := range objects {
			s.misplaced.paths[path.Base(o.Name)] = o.Name
		}
	}
	if found, ok := s.misplaced.paths[path.Base(name)]; ok {
		return found, nil
	}
	return "", fs.ErrNotExist
}

// openFile opens a data or index file, and returns its path for messages.
func (s *Snapshot) openFile(ctx context.Context, name string, external *string, size int64) (_ store.File, where string, err error) {
	file, in, name, err := s.locateFile(ctx, name, external, size)
	if err != nil {
		return nil, "", err
	}
	return file, in.Path(name), nil
}

// locateFile opens a file, and returns the store that has it, and its name there.
func (s *Snapshot) locateFile(ctx context.Context, name string, external *string, size int64) (_ store.File, in store.Store, _ string, err error) {
	in = s.store
	if external != nil {
		dir, base := path.Split(*external)
		if local, ok := strings.CutPrefix(dir, "file:"); ok {
			dir = "/" + strings.TrimLeft(local, "/")
		}
		in, err = s.StoreAt(ctx, dir)
		if err != nil {
			return nil, nil, "", err
		}
		name = base
	}
	file, err := in.Open(ctx, name, size)
	if errors.Is(err, fs.ErrNotExist) && external == nil && len(s.schema.Partition) > 0 {
		var found string
		found, err = s.findMisplaced(ctx, name)
		if err == nil {
			file, err = in.Open(ctx, found, size)
			name = found
		}
	}
	if err == nil && file.Size() != size {
		_ = file.Close()
		return nil, nil, "", fault.Damaged("%s is damaged: it has %d bytes, and its manifest says %d", in.Path(name), file.Size(), size)
	}
	return file, in, name, missingIsDamage(in, name, err)
}

func (s *Snapshot) openData(ctx context.Context, e *meta.Entry) (store.File, string, error) {
	file, in, name, err := s.locateData(ctx, e)
	if err != nil {
		return nil, "", err
	}
	return file, in.Path(name), nil
}

func (s *Snapshot) locateData(ctx context.Context, e *meta.Entry) (store.File, store.Store, string, error) {
	partition, err := row.Decode(e.Partition, s.schema.PartitionTypes())
	if err != nil {
		return nil, nil, "", s.damagedSnapshot(err)
	}
	return s.locateFile(ctx, s.bucketDir(partition, e.Bucket)+e.File.Name, e.File.ExternalPath, e.File.Size)
}

func (t *Table) damaged(name string, cause error) error {
	return fault.Damaged("%s is damaged: %v", t.store.Path(name), cause)
}

// missingIsDamage classifies the failure to read a file that the table needs.
func missingIsDamage(root store.Store, name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Damaged("%s is missing; if its snapshot has just expired, run this again", root.Path(name))
	}
	return err
}
