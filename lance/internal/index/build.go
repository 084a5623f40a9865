package index

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// Builder writes new segments. It commits nothing.
type Builder struct {
	table.Resources
	// Head is the version that the work is done on.
	Head *dataset.Snapshot
	// Written notes each file, so that a failed commit can remove it.
	Written *table.Pending

	mu      sync.Mutex      // held while Progress is called
	moves   map[uint64]Move // of the fragments that a compaction rewrites; see Remap
	scratch store.Store     // the cluster's folder, in a worker
}

// Plan says what a new segment is made of. That of a new index has only Fragments. To
// optimize an index, it also has the Old segments to fold in. That of a compaction has one
// Old segment.
type Plan struct {
	Template  *pb.IndexMetadata // gives the name, field, type and version
	Old       []Segment         // segments whose live entries are copied
	Fragments *roaring.Bitmap   // fragments whose rows are read and indexed, or nil
	settings  any               // passed from a kind's planNew or planRebuild to its write; see wire.go
}

// Build writes a segment for b.Head. The caller commits it. The plan's template
// must be of a known kind.
func (b *Builder) Build(ctx context.Context, plan Plan) (*pb.IndexMetadata, error) {
	segments, err := b.buildAll(ctx, "writing "+plan.Template.Name, []Plan{plan})
	return segments[0], err
}

// Remap writes a copy of each segment, with the addresses that a compaction gives the rows of some
// fragments. After an error, those that are not written are nil.
func (b *Builder) Remap(ctx context.Context, segments []Segment, moves map[uint64]Move) ([]*pb.IndexMetadata, error) {
	var plans []Plan
	for _, old := range segments {
		plans = append(plans, Plan{Template: old.IndexMetadata, Old: []Segment{old}})
	}
	moving := &Builder{Resources: b.Resources, Head: b.Head, Written: b.Written, moves: moves}
	return moving.buildAll(ctx, "remapping indexes", plans)
}

// buildAll returns a segment or nil for each plan. One machine writes them in turn, since each
// takes all the memory. A cluster writes them side by side.
func (b *Builder) buildAll(ctx context.Context, stage string, plans []Plan) (segments []*pb.IndexMetadata, err error) {
	segments = make([]*pb.IndexMetadata, len(plans))
	tasks := make([]Task[segmentFiles], len(plans))
	for i, plan := range plans {
		tasks[i], err = b.spread(ctx, plan)
		if err != nil {
			return segments, err
		}
	}
	results, err := RunTasks(ctx, b, stage, 1, tasks)
	for i, written := range results {
		if written == nil {
			continue
		}
		segment := NewSegment(b.Head, plans[i].Template, plans[i].covered())
		segment.Uuid.Uuid = written.ID[:]
		for _, f := range written.Files {
			segment.Files = append(segment.Files, &pb.IndexFile{Path: f.Name, SizeBytes: uint64(f.Size)})
		}
		segments[i] = segment
	}
	return segments, err
}

// covered returns the fragments that the new segment covers.
func (p Plan) covered() *roaring.Bitmap {
	covered := p.newFragments()
	for _, old := range p.Old {
		covered.Or(old.Covered)
	}
	return covered
}

// newFragments returns the fragments whose rows are to be read, in a bitmap that is the caller's own.
func (p Plan) newFragments() *roaring.Bitmap {
	if p.Fragments == nil {
		return roaring.New()
	}
	return p.Fragments.Clone()
}

// SegmentError marks a failure that concerns only one index, as opposed to the table: an old
// segment cannot be read, or graft must leave it to Lance to add rows.
type SegmentError struct{ Cause error }

func (e SegmentError) Error() string { return e.Cause.Error() }
func (e SegmentError) Unwrap() error { return e.Cause }

// WithCause implements work.DetailedError, so that the mark reaches a cluster's coordinator.
func (SegmentError) WithCause(cause error) work.DetailedError { return SegmentError{cause} }

// asSegmentError makes a SegmentError of damage or of a refusal, and leaves other errors.
func asSegmentError(err error) error {
	if Unreadable(err) {
		return SegmentError{err}
	}
	return err
}

// NewSegment describes a segment that has no files yet.
func NewSegment(s *dataset.Snapshot, template *pb.IndexMetadata, covered *roaring.Bitmap) *pb.IndexMetadata {
	segment, id := proto.CloneOf(template), uuid.New()
	segment.Uuid, segment.BaseId, segment.Files = &pb.UUID{Uuid: id[:]}, nil, nil
	segment.DatasetVersion = s.Version()
	segment.CreatedAt = new(uint64(time.Now().UnixMilli()))
	segment.FragmentBitmap = dataset.BitmapBytes(covered)
	return segment
}

// FilesOf names the files of segments that graft has just written.
func FilesOf(segments ...*pb.IndexMetadata) (names []string) {
	for _, segment := range segments {
		for _, f := range segment.Files {
			names = append(names, segmentPath(uuid.UUID(segment.Uuid.Uuid), f.Path))
		}
	}
	return names
}

// marshal encodes the value of a segment's details.
func marshal(details proto.Message) []byte {
	data, _ := proto.Marshal(details) // its text is graft's own
	return data
}

// ErrTooFewVectors means that a column has too few vectors to train an index on. A kind's
// write returns it, and the index then stays untrained.
var ErrTooFewVectors = errors.New("too few vectors")

// Counter returns a function, for any goroutine, that reports more work done.
func (b *Builder) Counter(stage string, total int64) func(more int64) {
	var done int64
	return func(more int64) {
		b.mu.Lock()
		defer b.mu.Unlock()
		done += more
		if b.Progress != nil {
			b.Progress(stage, int(min(done, total)), int(total))
		}
	}
}

// Cores is the number of workers of all upkeep.
func Cores() int { return runtime.GOMAXPROCS(0) }

// PlanRebuild plans to build an index anew, with its present settings.
func PlanRebuild(ctx context.Context, s *dataset.Snapshot, name string) (Plan, error) {
	old := s.SegmentsOf(name)[0]
	plan := Plan{Template: proto.CloneOf(old)}
	plan.Template.Files = nil // files that graft cannot read do not prevent a rebuild
	kind, err := readableKind(s, plan.Template)
	if err == nil {
		err = kind.planRebuild(ctx, s, old, &plan)
	}
	return plan, err
}

// NeedsRemap says whether a compaction must rewrite a segment with new addresses. One
// that stores stable row ids needs no rewrite. For a segment that needs one and cannot
// get it, the error is a SegmentError.
func NeedsRemap(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (bool, error) {
	switch traits := TraitsOf(s, segment); {
	case s.ReferenceOf(segment) == dataset.ByRowID:
		return false, nil
	case traits.Refusal != nil:
		return false, SegmentError{traits.Refusal}
	}
	_, done, err := kindOf(segment).open(ctx, s, segment)
	if err != nil {
		return false, asSegmentError(err)
	}
	done()
	return true, nil
}

// Options describes an index to build. Its fields are those of lance.IndexOptions.
type Options struct {
	Type, Name string
	Replace    bool
	// These are for vector indexes. Zeros are defaults.
	Metric                 string
	Partitions, SubVectors int
	Text                   TextOptions
}

// PlanNew checks the column, the name and the options of a new index, and plans its
// segment. The caller adds the fragments to the plan.
func (b *Builder) PlanNew(column string, options Options) (plan Plan, err error) {
	options.Type = strings.ToLower(cmp.Or(options.Type, "btree"))
	kind, err := kindNamed(options.Type)
	if err != nil {
		return plan, err
	}
	field, err := findField(b.Head, column)
	if err != nil {
		return plan, err
	}
	_, isVector := kind.(vectorKind)
	switch _, vectors := vectorColumnOf(b.Head, field); {
	case vectors && !isVector:
		return plan, fault.Input("column %q holds vectors; choose --type %s", field.Path(), alternatives(vectorTypeNames))
	case !isVector && (options.Metric != "" || options.Partitions != 0 || options.SubVectors != 0):
		return plan, fault.Input("--metric, --partitions and --sub-vectors go only with the types of vector index")
	case options.Type != fullTextType && options.Text != TextOptions{}:
		return plan, fault.Input("--tokenizer, --positions and the other settings of text go only with --type fts")
	}
	plan, err = kind.planNew(b.Head, options, field, b.Memory)
	if err != nil {
		return plan, err
	}
	name := cmp.Or(options.Name, field.Path()+"_idx")
	if strings.HasPrefix(name, "__lance") {
		return plan, fault.Input("names that start with __lance are reserved; choose another with --name")
	}
	if b.Head.HasIndex(name) && !options.Replace {
		return plan, fault.Input("the table already has an index %q, of the type %q; bring it up to date with graft index optimize, put one of the type %q in its place with --replace, or choose another --name",
			name, Describe(b.Head, name).Type, options.Type)
	}
	plan.Template.Name = name
	plan.Template.Fields = []int32{field.ID}
	return plan, nil
}
