package dataset

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/cache"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// A file of a primary-key table is a fragment, whose records count as deleted unless they are
// the table's rows. Finding those takes only the keys of a section. All other columns are
// then read from one file at a time, as in any table.

// resolution says which records of a file are rows. Nobody may change it.
type resolution struct {
	// dead has those that are not, and retracting those among them that are the newest of their key.
	dead, retracting *roaring.Bitmap
	// folded is nil unless some rows take values from other records.
	folded *foldedRows
}

// resolvedSection is the key under which the cache keeps a section's resolutions.
type resolvedSection struct {
	schema [sha256.Size]byte
	files  string
}

// resolve returns the resolution of a file that readers see.
func (s *Snapshot) resolve(ctx context.Context, g *group) (resolution, error) {
	sec, err := sectionOf(g)
	if err != nil {
		return resolution{}, err
	}
	if resolved := sec.resolved.Load(); resolved != nil {
		return (*resolved)[g.place], nil
	}
	if !sec.tryLock() {
		s.resolveAhead(ctx, g)
		select {
		case sec.lock <- struct{}{}:
		case <-ctx.Done():
			return resolution{}, ctx.Err()
		}
	}
	defer sec.unlock()
	if err := s.resolveSection(ctx, sec); err != nil {
		return resolution{}, err
	}
	return (*sec.resolved.Load())[g.place], nil
}

// resolveAhead is for a worker that would wait while another reads a file's section. Workers go
// through the files in order, so it reads a section that comes next.
func (s *Snapshot) resolveAhead(ctx context.Context, g *group) {
	const furthest = 1024
	for _, later := range s.groups[g.position:min(g.position+furthest, len(s.groups))] {
		sec, err := sectionOf(later)
		if err == nil && sec != g.section && !sec.isPlain() && sec.resolved.Load() == nil && sec.tryLock() {
			defer sec.unlock()
			_ = s.resolveSection(ctx, sec) // whoever needs it meets the same error
			return
		}
	}
}

// resolveSection needs the section's lock.
func (s *Snapshot) resolveSection(ctx context.Context, sec *section) error {
	if sec.resolved.Load() != nil {
		return nil
	}
	key := resolvedSection{sha256.Sum256(s.schema.Text), describeFiles(sec.files)}
	resolved, err := cache.Get(s.Metadata, key, func() ([]resolution, int64, error) {
		resolved, err := s.readSection(ctx, sec.files)
		size := int64(len(key.files))
		for _, r := range resolved {
			r.dead.RunOptimize()
			size += int64(r.dead.GetSizeInBytes()+r.retracting.GetSizeInBytes()) + r.folded.size()
		}
		return resolved, size, err
	})
	if err == nil {
		sec.resolved.Store(&resolved)
	}
	return err
}

func (s *Snapshot) readSection(ctx context.Context, files []*group) (_ []resolution, err error) {
	r := &resolver{engine: s.engine, resolved: make([]resolution, len(files)), dying: make([][]uint32, len(files))}
	inputs := make([]*input, len(files))
	for i, g := range files {
		inputs[i], err = s.newInput(ctx, g, len(files))
		if err != nil {
			return nil, err
		}
		inputs[i].allWanted = g.mayRetract()
		r.resolved[i] = resolution{dead: roaring.New(), retracting: roaring.New()}
		if inputs[i].vector != nil {
			r.resolved[i].dead.Or(inputs[i].vector)
		}
	}
	if len(files) == 1 {
		err = r.readAlone(inputs[0])
	} else {
		markRoughSequences(inputs)
		err = mergeByKey(inputs, keyVisitor{wantsShared: true, alone: r.alone, together: r.together, pause: r.flush})
	}
	if err != nil {
		return nil, err
	}
	return r.resolved, nil
}

// markRoughSequences finds the inputs whose ranges of sequence numbers meet no other's.
func markRoughSequences(inputs []*input) {
	inputs = slices.Clone(inputs)
	slices.SortFunc(inputs, func(a, b *input) int {
		return cmp.Compare(a.file.anchor.File.MinSequence, b.file.anchor.File.MinSequence)
	})
	var highest int64
	for i, in := range inputs {
		file := &in.file.anchor.File
		above := i == 0 || file.MinSequence > highest
		below := i == len(inputs)-1 || file.MaxSequence < inputs[i+1].file.anchor.File.MinSequence
		in.roughSequence = above && below
		if i == 0 || file.MaxSequence > highest {
			highest = file.MaxSequence
		}
	}
}

// resolver reads one section.
type resolver struct {
	engine   schema.Engine
	resolved []resolution
	// dying has, for each file, the dead records that its bitmap does not have yet.
	dying [][]uint32
	// choices and sources are reused from key to key by fold.
	choices []groupChoice
	sources []record
}

func (r *resolver) flush() error {
	for i, offsets := range r.dying {
		if len(offsets) > 0 {
			r.resolved[i].dead.AddMany(offsets)
			r.dying[i] = offsets[:0]
		}
	}
	return nil
}

// readAlone finds the retractions of a file that is a section by itself.
func (r *resolver) readAlone(in *input) error {
	defer in.close()
	for start := int64(0); start < in.file.rows && in.file.mayRetract(); start += int64(in.pace.Rows) {
		a, err := in.reader.Read(valueKindColumn, start, int(min(int64(in.pace.Rows), in.file.rows-start)))
		if err != nil {
			return err
		}
		in.start = start
		in.kinds = column.ValuesOf[int8](a)
		in.loaded = true
		if err := cmp.Or(r.alone(in, 0, a.Len()), r.flush()); err != nil {
			return err
		}
	}
	return nil
}

// alone drops the retractions among records that share their keys with no other.
func (r *resolver) alone(in *input, from, to int) error {
	if !in.file.mayRetract() {
		return nil
	}
	if !in.loaded {
		if err := in.load(false); err != nil {
			return err
		}
	}
	for at := from; at < to; at++ {
		if only := (record{in, at}); only.retracts() {
			r.retract(only)
		}
	}
	return nil
}

func (r *resolver) drop(dead record) {
	r.dying[dead.index] = append(r.dying[dead.index], dead.offset())
}

func (r *resolver) retract(newest record) {
	r.drop(newest)
	r.resolved[newest.index].retracting.Add(newest.offset())
}

// together decides which of the records of one key is its row, if any is.
func (r *resolver) together(records []record) error {
	records = slices.DeleteFunc(records, record.isLeftOut)
	if len(records) == 0 {
		return nil
	}
	var chosen record
	var isRow bool
	if r.engine.Name == schema.PartialUpdate && len(records) > 1 {
		slices.SortFunc(records, compareAge)
		chosen = records[len(records)-1]
		var err error
		isRow, err = r.fold(records)
		if err != nil {
			return err
		}
	} else {
		chosen = prevailing(&r.engine, records)
		isRow = !chosen.retracts()
	}
	for _, each := range records {
		if each != chosen {
			r.drop(each)
		}
	}
	if !isRow {
		r.retract(chosen)
	}
	return nil
}

// prevailing returns the record that deduplicate or first-row takes, of at least one.
func prevailing(engine *schema.Engine, records []record) record {
	wantsOldest := engine.Name == schema.FirstRow
	chosen := records[0]
	for _, each := range records[1:] {
		if engine.IgnoresRetractions && each.retracts() != chosen.retracts() {
			if chosen.retracts() {
				chosen = each
			}
		} else if compareAge(each, chosen) < 0 == wantsOldest {
			chosen = each
		}
	}
	return chosen
}

var _ table.Counter = (*Snapshot)(nil)

// CountedFragments implements table.Counter.
func (s *Snapshot) CountedFragments(ctx context.Context) ([]table.Fragment, error) {
	if s.schema.Kind() != schema.PrimaryKey {
		return s.fragments, nil
	}
	fragments := slices.Clone(s.fragments)
	err := pool.Run(ctx, pool.OrderedWorkers(), len(s.groups), func(ctx context.Context, _, i int) error {
		g := s.groups[i]
		if sec, err := sectionOf(g); err != nil || sec.isPlain() {
			return err
		}
		r, err := s.resolve(ctx, g)
		if err == nil {
			fragments[i].Deleted = int64(r.dead.GetCardinality())
		}
		return err
	})
	return fragments, err
}
