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
)

// mark is in the name of each file that graft writes, so that a cleanup can leave
// those of other writers alone.
const mark = "graft-"

func newName(prefix string) string { return prefix + mark + uuid.NewString() }

// bucketDir is the folder of a partition's data files, with a slash at its end.
func (s *Snapshot) bucketDir(partition []row.Value, bucket int32) string {
	dir := row.Folder(s.schema, partition) + "bucket-" + strconv.Itoa(int(bucket)) + "/"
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

// strays finds the files of partitions whose folders have other names than graft
// would give them, as older Python writers and some types do.
type strays struct {
	mu    sync.Mutex
	paths map[string]string
}

func (s *Snapshot) findStray(ctx context.Context, name string) (string, error) {
	s.strays.mu.Lock()
	defer s.strays.mu.Unlock()
	if s.strays.paths == nil {
		objects, err := s.store.Walk(ctx, "")
		if err != nil {
			return "", err
		}
		s.strays.paths = map[string]string{}
		for _, o := range objects {
			s.strays.paths[path.Base(o.Name)] = o.Name
		}
	}
	if found, ok := s.strays.paths[path.Base(name)]; ok {
		return found, nil
	}
	return "", fs.ErrNotExist
}

// openFile opens a data or index file, and returns its path for messages.
func (s *Snapshot) openFile(ctx context.Context, name string, external *string, size int64) (_ store.File, where string, err error) {
	in := s.store
	if external != nil {
		dir, base := path.Split(*external)
		if local, ok := strings.CutPrefix(dir, "file:"); ok {
			dir = "/" + strings.TrimLeft(local, "/")
		}
		in, err = s.StoreAt(ctx, dir)
		if err != nil {
			return nil, "", err
		}
		name = base
	}
	file, err := in.Open(ctx, name, size)
	if errors.Is(err, fs.ErrNotExist) && external == nil && len(s.schema.Partition) > 0 {
		var found string
		found, err = s.findStray(ctx, name)
		if err == nil {
			file, err = in.Open(ctx, found, size)
			name = found
		}
	}
	if err == nil && file.Size() != size {
		_ = file.Close()
		return nil, "", fault.Damaged("%s is damaged: it has %d bytes, and its manifest says %d", in.Path(name), file.Size(), size)
	}
	return file, in.Path(name), missingIsDamage(in, name, err)
}

func (s *Snapshot) openData(ctx context.Context, e *meta.Entry) (store.File, string, error) {
	partition, err := row.Decode(e.Partition, s.schema.PartitionTypes())
	if err != nil {
		return nil, "", s.broken(err)
	}
	return s.openFile(ctx, s.bucketDir(partition, e.Bucket)+e.File.Name, e.File.ExternalPath, e.File.Size)
}
