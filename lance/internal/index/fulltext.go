package index

import (
	"context"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/analyzer"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/fulltext"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// fullTextKind is the indexKind of Lance's INVERTED indexes. The settings of its plans are a
// fulltext.Spec.
//
// Only new rows need the analyzer. So an index with any tokenizer or language can lose its
// dead rows and follow a compaction.
type fullTextKind struct{}

const (
	fullTextName = "inverted" // as the manifest has it
	fullTextType = "fts"      // as Options.Type has it
	textColumns  = "strings and lists of strings"
	// lanceReadsFullTextV2 is the first major version of Lance that writes version 2.
	lanceReadsFullTextV2 = 9
	// lanceJoinsLists is the first that makes of a list the text that graft does. Up to 8, each
	// string is a document of its own, and up to 10 a NULL list is no document.
	lanceJoinsLists = 11
)

func (fullTextKind) names() (stored string, creatable []string) {
	return fullTextName, []string{fullTextType}
}

func (fullTextKind) traits(s *dataset.Snapshot, segment *pb.IndexMetadata) Traits {
	// Lance checks row ids against the fragments of their segment, but addresses only against those of the index.
	traits := Traits{typeName: fullTextName, ownFragmentsOnly: s.ReferenceOf(segment) == dataset.ByRowID, OldLanceNeedsOneSegment: true}
	if version := fulltext.Version(segment.GetIndexVersion()); version != fulltext.V1 && version != fulltext.V2 {
		traits.Refusal = fault.Unsupported("graft cannot update a full-text index of format version %d", version)
	}
	return traits
}

func (fullTextKind) field(s *dataset.Snapshot, segment *pb.IndexMetadata) (*schema.Field, error) {
	field, err := segmentField(s, segment, int32(fulltext.V2), []string{fulltext.MetadataFile}, "it has the files of an early release")
	switch {
	case err != nil:
		return nil, err
	case segment.GetIndexVersion() < int32(fulltext.V1):
		return nil, cannotRead("it has format version 0")
	case field == nil:
		return nil, cannotRead("its column was dropped")
	}
	return field, nil
}

func (k fullTextKind) openText(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ *fulltext.Segment, done func(), _ error) {
	if _, err := k.field(s, segment); err != nil {
		return nil, nil, err
	}
	return openFiles(ctx, s, segment, fulltext.Open)
}

func (k fullTextKind) open(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ segmentIDs, done func(), _ error) {
	return k.openText(ctx, s, segment)
}

func holdsText(f *schema.Field) bool {
	return isPlain(f) && !insideList(f) && fulltext.IsText(f.Plain().Type)
}

// analyzerFor returns the settings of an index, or says why graft could not make the terms that
// the table's Lance would.
func analyzerFor(s *dataset.Snapshot, spec fulltext.Spec, field *schema.Field) (analyzer.Settings, error) {
	settings, err := analyzer.ParseSettings(spec.Params)
	if err != nil {
		return settings, err
	}
	if !holdsText(field) {
		return settings, fault.Unsupported("graft makes terms only of %s", textColumns)
	}
	return settings, checkTermsAgree(s, settings, field)
}

// checkTermsAgree refuses settings under which the last Lance to write the table makes other terms
// of a field than graft. That release is likely to search the table, and would then miss rows.
func checkTermsAgree(s *dataset.Snapshot, settings analyzer.Settings, field *schema.Field) error {
	lance, ok := s.LastLance()
	difference := settings.DiffersIn(lance)
	if len(field.Children) > 0 && lance < lanceJoinsLists {
		difference = "documents for lists"
	}
	if !ok || difference == "" {
		return nil
	}
	return fault.Unsupported("the table was last written by Lance %d, which differs from graft and from later releases in its %s", lance, difference)
}

func (fullTextKind) planNew(s *dataset.Snapshot, options Options, f *schema.Field, _ int64) (Plan, error) {
	if !holdsText(f) {
		return Plan{}, cannotIndex(f, fullTextType, textColumns)
	}
	settings, err := options.Text.settings()
	if err != nil {
		return Plan{}, err
	}
	if err := checkTermsAgree(s, settings, f); err != nil {
		return Plan{}, fault.Unsupported("%w; have that release build the index", err)
	}
	version := fulltext.V2
	if s.SharedWithLanceBefore(lanceReadsFullTextV2) {
		version = fulltext.V1
	}
	details := marshal(&pb.FullTextDetails{
		Tokenizer: &settings.Tokenizer, Language: strconv.Quote(settings.Language), Positions: settings.Positions, TooLong: new(uint32(*settings.TooLong)),
		LowerCase: settings.LowerCase, Stem: settings.Stem, DropStopWords: settings.DropStopWords, Fold: settings.Fold,
		MinGram: uint32(settings.MinGram), MaxGram: uint32(settings.MaxGram), PrefixOnly: settings.PrefixOnly, PostingFormat: new(uint32(version)),
	})
	template := &pb.IndexMetadata{IndexDetails: &pb.IndexDetails{TypeUrl: "/lance.table.InvertedIndexDetails", Value: details}, IndexVersion: new(int32(version))}
	return Plan{Template: template, settings: fulltext.NewSpec(version, settings)}, nil
}

func (fullTextKind) specOf(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (fulltext.Spec, error) {
	spec, done, err := openFiles(ctx, s, segment, fulltext.ReadSpec)
	if err == nil {
		done()
	}
	return spec, err
}

func (k fullTextKind) planRebuild(ctx context.Context, s *dataset.Snapshot, old *pb.IndexMetadata, plan *Plan) error {
	spec, err := k.specOf(ctx, s, old)
	if err != nil {
		return err
	}
	plan.settings = spec
	_, err = analyzerFor(s, spec, s.FieldTree.ByID(old.Fields[0]))
	return err
}

func (k fullTextKind) write(ctx context.Context, job segmentJob) (err error) {
	s := job.Head
	spec, planned := job.settings.(fulltext.Spec)
	if !planned {
		spec, err = k.specOf(ctx, s, job.Template)
		if err != nil {
			return asSegmentError(err)
		}
	}
	unread := job.newFragments()
	_, refusal := analyzerFor(s, spec, s.FieldTree.ByID(job.Template.Fields[0]))
	if refusal != nil && !unread.IsEmpty() {
		return SegmentError{refusal}
	}
	build := fulltext.Build{Spec: spec, Memory: job.Memory, TempDir: job.TempDir, Progress: job.advance}
	defer prefetchFooters(ctx, s, metadataOf(job.Old)...)()
	for _, old := range job.Old {
		live, err := liveRows(ctx, s, old.Covered, s.ReferenceOf(job.Template), job.moves)
		if err != nil {
			return err
		}
		segment, done, err := k.openText(ctx, s, old.IndexMetadata)
		if err != nil {
			return asSegmentError(err)
		}
		defer done()
		twice, err := hasRowTwice(ctx, segment, live)
		switch {
		case err != nil:
			return asSegmentError(err)
		case twice && refusal == nil:
			unread.Or(old.Covered)
		default:
			build.Old = append(build.Old, fulltext.Old{Segment: segment, Remap: live.remap})
		}
	}
	parts, done, err := openParts(ctx, job.Builder, job.Parts, fulltext.Open)
	defer done()
	if err != nil {
		return err
	}
	build.Parts = parts
	if !unread.IsEmpty() {
		build.Rows = job.rowsToIndex(ctx, unread)
	}
	return asSegmentError(build.Write(ctx, job.folder))
}

// hasRowTwice says whether a live row has two documents. Releases before 14 keep the one of its
// former text when they optimize, and only the table can tell which that is.
func hasRowTwice(ctx context.Context, segment *fulltext.Segment, live *rowMap) (bool, error) {
	seen := roaring64.New()
	var count uint64
	return segment.AnyIDs(ctx, func(ids []uint64) bool {
		live.remap(ids)
		ids = slices.DeleteFunc(ids, func(id uint64) bool { return id == indexfile.Dropped })
		seen.AddMany(ids)
		count += uint64(len(ids))
		return seen.GetCardinality() < count
	})
}

// verify compares two checksums: of the terms of the live rows, and of the segment's postings for them.
func (k fullTextKind) verify(ctx context.Context, s *dataset.Snapshot, c Segment) error {
	segment, done, err := k.openText(ctx, s, c.IndexMetadata)
	if err != nil {
		return err
	}
	defer done()
	live, err := liveRows(ctx, s, c.Covered, s.ReferenceOf(c.IndexMetadata), nil)
	if err != nil {
		return err
	}
	stored, err := segment.Verify(ctx, live.remap)
	if err != nil {
		return err
	}
	settings, err := analyzerFor(s, segment.Spec, s.FieldTree.ByID(c.Fields[0]))
	if err != nil {
		return fault.Unsupported("the terms of index %q: %w", c.Name, err)
	}
	want, err := fulltext.SumRows(settings, rowsOf(s, c.IndexMetadata).in(ctx, s.FragmentsIn(c.Covered)...))
	if err != nil || stored == want {
		return err
	}
	return c.damaged("has other terms than the rows that it covers, as it also does if a Lance before 14 built it")
}
