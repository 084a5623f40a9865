package files

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/arrowipc"
	"github.com/lakegraft/graft/internal/store"
)

// An Arrow stream has one schema, and cannot say that a row lacks a field. So the Python
// package sends dicts, and batches that may differ in their columns, in parts:
//
//	partsMagic | Arrow stream | ... | JSON: [{"End": offset, "Rows": n}, ...] | its length, uint64 LE | partsMagic
//
// The parts are united as files are. Each may end in masks (see feed.Gap), which are
// boolean columns with the field metadata maskKey: a JSON array of the names that lead to
// the field. Only graft's own release writes this, so it may change.
const (
	partsMagic = "\xffGRAFT" // which starts no text, and is as long as arrowipc.FileMagic
	maskKey    = "graft:absent"
)

type partExtent struct{ End, Rows int64 }

// openParts returns the Feed of a stream in parts, all of which is in file.
func openParts(name string, file store.File, hint feed.Hint) (feed.Feed, error) {
	extents, err := readExtents(file)
	if err != nil {
		return nil, fault.Input("%s ends before its last part", name)
	}
	u := &union{members: make([]member, len(extents)), hint: hint}
	start, before := int64(len(partsMagic)), int64(0)
	for i, extent := range extents {
		p := &partFeed{name: name, section: io.NewSectionReader(file, start, extent.End-start), before: before}
		u.members[i] = member{name: fmt.Sprintf("%s from row %d", name, before+1), format: "arrow", feed: p}
		if err := p.readSchema(); err != nil {
			return nil, fault.Wrap(name, err)
		}
		start, before = extent.End, before+extent.Rows
	}
	return u, u.unite()
}

func readExtents(file store.File) (extents []partExtent, err error) {
	tail := make([]byte, 8+len(partsMagic))
	end := file.Size() - int64(len(tail))
	if _, err := file.ReadAt(tail, end); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(tail)
	if string(tail[8:]) != partsMagic || length > uint64(end) {
		return nil, io.ErrUnexpectedEOF
	}
	err = json.NewDecoder(io.NewSectionReader(file, end-int64(length), int64(length))).Decode(&extents)
	if err == nil && len(extents) == 0 {
		err = io.ErrUnexpectedEOF
	}
	return extents, err
}

// partFeed is one part. Its masks follow its columns, which is where Feed.Read has them.
type partFeed struct {
	name    string
	section *io.SectionReader
	// before counts the rows of the earlier parts.
	before int64
	schema *arrow.Schema
	gaps   []feed.Gap
}

func (p *partFeed) open() (*arrowipc.Reader, error) {
	return arrowipc.NewStream(io.NewSectionReader(p.section, 0, p.section.Size()), p.section.Size())
}

func (p *partFeed) readSchema() error {
	stream, err := p.open()
	if err != nil {
		return err
	}
	whole := stream.Schema()
	fields, metadata := whole.Fields(), whole.Metadata()
	firstMask := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Metadata.FindKey(maskKey) >= 0 })
	if firstMask < 0 {
		firstMask = len(fields)
	}
	p.schema = arrow.NewSchema(fields[:firstMask], &metadata)
	for _, mask := range fields[firstMask:] {
		gap := gapOf(mask, fields[:firstMask])
		if gap == nil {
			return fault.Input("column %q is no mask of another column", mask.Name)
		}
		p.gaps = append(p.gaps, gap)
	}
	return nil
}

// gapOf returns the field that a mask is for, or nil.
func gapOf(mask arrow.Field, fields []arrow.Field) (gap feed.Gap) {
	text, _ := mask.Metadata.GetValue(maskKey)
	var path []string
	if json.Unmarshal([]byte(text), &path) != nil || mask.Type.ID() != arrow.BOOL {
		return nil
	}
	for _, name := range path {
		i := slices.Index(names.Of(fields), name)
		if i < 0 {
			return nil
		}
		gap = append(gap, i)
		parent, isStruct := fields[i].Type.(*arrow.StructType)
		fields = nil
		if isStruct {
			fields = parent.Fields()
		}
	}
	return gap
}

func (p *partFeed) Schema() *arrow.Schema       { return p.schema }
func (p *partFeed) Gaps() []feed.Gap            { return p.gaps }
func (p *partFeed) Provenance() feed.Provenance { return feed.Provenance{} }
func (p *partFeed) Splits() int                 { return 1 }
func (p *partFeed) Close() error                { return nil }

func (p *partFeed) Locate(_ int, row int64) string {
	return fmt.Sprintf("%s row %d", p.name, p.before+row+1)
}

func (p *partFeed) Read(ctx context.Context, _ int, columns []int, limit feed.ReadLimit) batches {
	stream, err := p.open()
	if err != nil {
		return failure(fault.Wrap(p.name, err))
	}
	stream.Check(limit.Blobs.CheckBatch)
	return stream.Read(ctx, columns)
}

// WritePart writes all rows of a feed as one Arrow stream that ends in masks.
func WritePart(ctx context.Context, w io.Writer, source feed.Feed) error {
	fields := source.Schema().Fields()
	for _, gap := range source.Gaps() {
		fields = append(fields, maskField(gap, source.Schema().Fields()))
	}
	columns := make([]int, len(fields))
	for i := range columns {
		columns[i] = i
	}
	schema := arrow.NewSchema(fields, nil)
	out := ipc.NewWriter(w, ipc.WithSchema(schema))
	for split := range source.Splits() {
		for batch, err := range source.Read(ctx, split, columns, feed.ReadLimit{}) {
			if err == nil {
				err = out.Write(array.NewRecordBatch(schema, batch.Columns(), batch.NumRows()))
			}
			if err != nil {
				return err
			}
		}
	}
	return out.Close()
}

// maskField is the reverse of gapOf.
func maskField(gap feed.Gap, fields []arrow.Field) arrow.Field {
	var path []string
	for _, i := range gap {
		path = append(path, fields[i].Name)
		fields = column.Children(fields[i].Type)
	}
	text, _ := json.Marshal(path) // strings cannot fail
	metadata := arrow.NewMetadata([]string{maskKey}, []string{string(text)})
	return arrow.Field{Name: "absent " + string(text), Type: arrow.FixedWidthTypes.Boolean, Nullable: true, Metadata: metadata}
}
