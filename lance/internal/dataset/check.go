package dataset

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/rowid"
)

// The bounds of what one worker decodes at a time.
const (
	verifyRows  = 32 << 10
	verifyBytes = 4 << 20
)

// CheckFiles passes report each data, deletion or index file that is missing or
// has another size than the manifest says, and stops if that returns an error.
func (s *Snapshot) CheckFiles(ctx context.Context, report func(problem error) error) (err error) {
	l := &listings{sizes: map[string]int64{}, walked: map[string]bool{}}
	check := func(base *uint32, dir, name string, size uint64) {
		if err == nil {
			if problem := l.check(ctx, s, base, dir, name, size); problem != nil {
				err = report(problem)
			}
		}
	}
	for _, f := range s.Manifest.Fragments {
		for _, data := range f.Files {
			check(data.BaseId, DataDir, data.Path, data.FileSizeBytes)
		}
		if d := f.DeletionFile; d != nil && d.FileType <= pb.DeletionFile_BITMAP {
			check(d.BaseId, DeletionsDir, deletionName(f.Id, d), 0)
		}
	}
	for _, segment := range s.Segments {
		folder, problem := SegmentFolder(segment)
		if problem != nil && err == nil {
			err = report(problem)
		}
		if problem != nil || IsInternal(segment) || s.Untrained(segment) { // which may have no files
			continue
		}
		for _, f := range segment.Files {
			check(segment.BaseId, IndicesDir, folder+"/"+f.Path, f.SizeBytes)
		}
		if len(segment.Files) == 0 {
			check(segment.BaseId, IndicesDir, folder, 0)
		}
	}
	return err
}

// listings knows the sizes of files from one listing of each folder.
type listings struct {
	sizes  map[string]int64
	walked map[string]bool
}

func (l *listings) check(ctx context.Context, s *Snapshot, base *uint32, dir, name string, want uint64) error {
	root, name, err := s.locate(ctx, base, dir, name)
	if err != nil {
		return err
	}
	if strings.HasPrefix(name, dir+"/") && !l.walked[root.Path(dir)] {
		objects, err := root.Walk(ctx, dir)
		if err != nil {
			return err
		}
		l.walked[root.Path(dir)] = true
		for _, o := range objects {
			l.sizes[root.Path(path.Dir(o.Name))], l.sizes[root.Path(o.Name)] = 0, o.Size
		}
	}
	size, listed := l.sizes[root.Path(name)]
	if !listed { // it may be a link, or in a base that is no table
		var info store.Info
		info, err = root.Stat(ctx, name)
		if err != nil {
			return missingIsDamage(root, name, err)
		}
		size = info.Size
	}
	if want != 0 && uint64(size) != want {
		return fault.Damaged("%s has %d bytes where the manifest says %d; restore it from a backup", root.Path(name), size, want)
	}
	return nil
}

// CheckTransaction fails if the version's transaction is recorded and cannot be read.
func (s *Snapshot) CheckTransaction(ctx context.Context) error {
	_, err := s.transaction(ctx, s.manifestFile)
	return err
}

// FragmentChecker reads and checks the fragments of one version. It remembers their row
// ids, to find one that is live twice. It is safe for concurrent use if Report is.
type FragmentChecker struct {
	*Snapshot
	// Report gets the result of each check, which may be nil, and returns those errors
	// that must end the verification.
	Report func(problem error) error

	mutex sync.Mutex
	live  roaring64.Bitmap
}

// Check decodes all of a fragment, and checks its files, deletions, row ids and versions.
func (v *FragmentChecker) Check(ctx context.Context, f *pb.DataFragment) error {
	opened, err := v.Open(ctx, f.Id)
	if err != nil {
		return err
	}
	defer opened.Close()
	r := opened.(*fragmentReader)
	errs := []error{v.Report(v.checkLayout(f))}
	whole := true
	for i := range f.Files {
		err := v.checkRowCount(r, i)
		errs, whole = append(errs, v.Report(err)), whole && err == nil
	}
	// A file that is missing or of another length would fail for each column anew.
	for c := 0; whole && c < len(v.FieldTree.Fields); c++ {
		if v.FieldTree.Fields[c].HasBlob() {
			errs = append(errs, v.Report(v.checkBlobs(ctx, r, c)))
		} else {
			errs = append(errs, v.Report(r.decodeAll(ctx, c)))
		}
		delete(r.columns, c)
	}
	deleted, err := r.Deleted()
	errs = append(errs, v.Report(err))
	if v.hasStableRowIDs() {
		errs = append(errs, v.Report(v.checkVersions(ctx, f)), v.Report(v.checkRowIDs(ctx, f, deleted)))
	}
	return cmp.Or(errs...)
}

func (v *FragmentChecker) checkLayout(f *pb.DataFragment) error {
	if last := v.Manifest.MaxFragmentId; last != nil && f.Id > uint64(*last) {
		return v.damaged(f, fmt.Sprintf("is above max_fragment_id, %d", *last))
	}
	if len(f.Files) == 0 {
		return v.damaged(f, "has no data file")
	}
	holder := map[int32]*pb.DataFile{}
	for _, data := range f.Files {
		for _, id := range data.Fields {
			if other := holder[id]; other != nil && other != data && v.FieldTree.ByID(id) != nil && len(v.FieldTree.ByID(id).Children) == 0 {
				return v.damaged(f, fmt.Sprintf("has column %q in two files", v.FieldTree.ByID(id).Path()))
			}
			holder[id] = data
		}
	}
	return nil
}

func (v *FragmentChecker) checkRowCount(r *fragmentReader, i int) error {
	f, err := r.file(i)
	if err != nil {
		return err
	}
	rows, err := f.Rows()
	if err == nil && rows != r.fragment.PhysicalRows {
		return fault.Damaged("%s has %d rows where fragment %d has %d; restore it from a backup", f.Name(), rows, r.fragment.Id, r.fragment.PhysicalRows)
	}
	return err
}

// decodeAll decodes every row of a column, in batches of a bounded size.
func (r *fragmentReader) decodeAll(ctx context.Context, c int) error {
	rows := int64(r.fragment.PhysicalRows)
	size, err := table.RowBytes(r, r.snapshot.plain.Fields(), rows, []int{c})
	if err != nil {
		return err
	}
	step := min(verifyRows, 1+verifyBytes/max(size, 1))
	peek := func(from, to int) (arrow.Array, error) { return r.borrow(c, int64(from), to-from) }
	return column.InBatches(int(rows), int(step), peek, func(arrow.Array) error { return ctx.Err() })
}

func (v *FragmentChecker) checkVersions(ctx context.Context, f *pb.DataFragment) error {
	for _, read := range []func(context.Context, *pb.DataFragment) (*rowid.Versions, error){v.createdVersions, v.updatedVersions} {
		versions, err := read(ctx, f)
		if err != nil {
			return err
		}
		if latest := versions.Max(); latest > v.Version() {
			return v.damaged(f, fmt.Sprintf("has a row from version %d, which is still to come", latest))
		}
	}
	return nil
}

// liveOffsets returns those of n offsets from start that are not deleted.
func liveOffsets(deleted *roaring.Bitmap, start, n int64) []uint32 {
	live := roaring.New()
	live.AddRange(uint64(start), uint64(start+n))
	live.AndNot(deleted)
	return live.ToArray()
}

// checkRowIDs looks only at the length of the sequence if deleted is nil.
func (v *FragmentChecker) checkRowIDs(ctx context.Context, f *pb.DataFragment, deleted *roaring.Bitmap) error {
	sequence, err := v.RowIDs(ctx, f, ByRowID)
	if err != nil || deleted == nil {
		return err
	}
	var problem error
	for start := int64(0); start < sequence.Len() && ctx.Err() == nil; start += verifyRows {
		ids := sequence.At(liveOffsets(deleted, start, min(verifyRows, sequence.Len()-start)))
		slices.Sort(ids)
		if len(ids) > 0 && ids[len(ids)-1] >= v.Manifest.NextRowId {
			return v.damaged(f, fmt.Sprintf("has row id %d, which is not below next_row_id, %d", ids[len(ids)-1], v.Manifest.NextRowId))
		}
		if id, twice := v.addLive(ids); twice && problem == nil {
			problem = fault.Damaged("%s is damaged: row id %d is live twice, once in fragment %d; restore an earlier version", v.name, id, f.Id)
		}
	}
	return problem
}

// addLive takes ascending ids, and returns one that is live already.
func (v *FragmentChecker) addLive(ids []uint64) (id uint64, twice bool) {
	for i := 1; i < len(ids) && !twice; i++ {
		id, twice = ids[i], ids[i] == ids[i-1]
	}
	batch := roaring64.BitmapOf(ids...)
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.live.Intersects(batch) {
		id, twice = roaring64.And(&v.live, batch).Minimum(), true
	}
	v.live.Or(batch)
	return id, twice
}
