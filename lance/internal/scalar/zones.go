package scalar

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// ZoneKind is a type of index that has a summary of each zone, and no entries.
type ZoneKind uint8

// The kinds of index that have zones.
const (
	ZoneMap ZoneKind = iota + 1
	BloomFilter
)

// File names the one file of a segment.
func (k ZoneKind) File() string {
	if k == ZoneMap {
		return "zonemap.lance"
	}
	return "bloomfilter.lance"
}

// Takes says whether the kind can index a column of a plain type.
func (k ZoneKind) Takes(t arrow.DataType) bool {
	if k == ZoneMap {
		return BTree.Takes(t)
	}
	return bloomTakes(t)
}

// ZoneSpec is how a segment's zones are made.
type ZoneSpec struct {
	Kind   ZoneKind
	Values arrow.DataType
	Rows   int64 // the most live rows in a zone
	// SignedNaNs is true of a zone map of version 1.
	SignedNaNs bool
	// Probability is that of a false hit in a Bloom filter.
	Probability float64
}

// DefaultZones returns Lance's defaults, in the version that all its releases read.
func DefaultZones(kind ZoneKind, values arrow.DataType) ZoneSpec {
	return ZoneSpec{Kind: kind, Values: values, Rows: 8192, Probability: 0.00057}
}

// The keys of the schema metadata.
const (
	nullRowsKey    = "null_bitmap"
	probabilityKey = "bloomfilter_probability"
)

func (s ZoneSpec) rowsKey() string {
	if s.Kind == ZoneMap {
		return "rows_per_zone"
	}
	return "bloomfilter_item"
}

// summarizer is all that differs between the kinds. It is for one goroutine.
type summarizer interface {
	// fields returns the columns of a summary.
	fields() []arrow.Field
	// add takes more rows of the current zone.
	add(values arrow.Array)
	// finish returns the summary of the zone, as arrays of one row, and starts the next zone.
	finish() []arrow.Array
	// admits says whether a search with a stored summary would find all of some values.
	admits(summary []arrow.Array, values arrow.Array) bool
}

func (s ZoneSpec) summarizer() summarizer {
	if s.Kind == ZoneMap {
		return newExtremes(typeOf(s.Values), s.SignedNaNs)
	}
	return newBloomSummary(s)
}

var boundFields = []arrow.Field{
	{Name: "fragment_id", Type: arrow.PrimitiveTypes.Uint64}, {Name: "zone_start", Type: arrow.PrimitiveTypes.Uint64}, {Name: "zone_length", Type: arrow.PrimitiveTypes.Uint64},
}

// inFileOrder joins what belongs to a zone's bounds and to its summary.
func inFileOrder[T any](kind ZoneKind, bounds, summary []T) []T {
	if kind == ZoneMap {
		return slices.Concat(summary, bounds)
	}
	return slices.Concat(bounds, summary)
}

func (s ZoneSpec) schema() *arrow.Schema {
	return arrow.NewSchema(inFileOrder(s.Kind, boundFields, s.summarizer().fields()), nil)
}

// zone is a range of addresses in one fragment, and the row of the file that describes it.
type zone struct {
	first, end uint64
	row        uint32
}

func (z zone) fragment() uint32 { return uint32(z.first >> 32) }

// Zones is an open segment of a ZoneKind.
type Zones struct {
	ZoneSpec
	data  *decode.File
	zones []zone
	// nulls has the addresses of the rows that are NULL. Early releases do not list them.
	nulls      []indexfile.Group
	listsNulls bool
}

// OpenZones reads the bounds of a segment's zones, on a column of a plain type that the kind takes.
func OpenZones(kind ZoneKind, values arrow.DataType, open indexfile.Opener) (z *Zones, err error) {
	z = &Zones{ZoneSpec: DefaultZones(kind, values)}
	z.data, err = indexfile.Open(open, kind.File())
	if err != nil {
		return nil, err
	}
	if err := z.readSpec(); err != nil {
		return nil, err
	}
	z.nulls, z.listsNulls, err = indexfile.GlobalSet(z.data, nullRowsKey)
	if err != nil {
		return nil, err
	}
	var bounds [3][]uint64
	for i, field := range boundFields {
		a, err := z.data.ReadAll(field.Name)
		if err != nil {
			return nil, err
		}
		bounds[i] = column.ValuesOf[uint64](a)
	}
	for row, fragment := range bounds[0] {
		first := fragment<<32 | bounds[1][row]
		z.zones = append(z.zones, zone{first, first + bounds[2][row], uint32(row)})
	}
	return z, nil
}

func (z *Zones) readSpec() (err error) {
	z.SignedNaNs = z.data.Schema.ByName(negativeNaNsColumn) != nil
	if text := indexfile.Text(z.data, z.rowsKey()); text != "" {
		z.Rows, err = strconv.ParseInt(text, 10, 64)
	}
	if text := indexfile.Text(z.data, probabilityKey); text != "" && err == nil {
		z.Probability, err = strconv.ParseFloat(text, 64)
	}
	sensible := z.Rows > 0 && z.Probability > 0 && z.Probability < 1
	if err != nil || !sensible {
		return z.data.Damaged("the size of its zones or of its filters makes no sense")
	}
	return indexfile.CheckColumns(z.data, z.schema())
}

// Fragments returns the fragments that have a zone.
func (z *Zones) Fragments() *roaring.Bitmap {
	fragments := roaring.New()
	for _, each := range z.zones {
		fragments.Add(each.fragment())
	}
	return fragments
}

// Fits says whether the zones can be copied to a segment with a spec.
func (z *Zones) Fits(spec ZoneSpec) bool { return z.listsNulls && z.SignedNaNs == spec.SignedNaNs }

// columns starts readers of some columns.
func (z *Zones) columns(fields []arrow.Field) (columns []*decode.Column, err error) {
	columns = make([]*decode.Column, len(fields))
	for i := 0; i < len(fields) && err == nil; i++ {
		columns[i], err = z.data.Column(fields[i].Name)
	}
	return columns, err
}

// take returns some ascending rows of each column.
func take(columns []*decode.Column, rows []uint32) (arrays []arrow.Array, err error) {
	arrays = make([]arrow.Array, len(columns))
	for i := 0; i < len(columns) && err == nil; i++ {
		arrays[i], err = columns[i].Take(rows)
	}
	return arrays, err
}

// ZoneWriter makes the zones of a new segment.
type ZoneWriter struct {
	ZoneSpec
	out     indexfile.Output
	summary summarizer
	nulls   indexfile.IDSet
	// The zone being filled has so many rows, from the first address to the last.
	rows        int64
	first, last uint64
}

// WriteZones writes a segment with the zones that fill gives it.
func WriteZones(folder *indexfile.Folder, spec ZoneSpec, memory int64, fill func(*ZoneWriter) error) error {
	return folder.Write(spec.Kind.File(), spec.schema(), memory/4, func(out indexfile.Output) error {
		w := &ZoneWriter{ZoneSpec: spec, out: out, summary: spec.summarizer()}
		if err := fill(w); err != nil {
			return err
		}
		out.SetText(spec.rowsKey(), fmt.Sprint(spec.Rows))
		if spec.Kind == BloomFilter {
			out.SetText(probabilityKey, strconv.FormatFloat(spec.Probability, 'f', -1, 64))
		}
		out.SetGlobal(nullRowsKey, w.nulls.AppendTo(nil, indexfile.Sized))
		return w.endZone()
	})
}

// Copy takes the zones of some fragments from a segment that fits the spec.
func (w *ZoneWriter) Copy(ctx context.Context, old *Zones, fragments *roaring.Bitmap) error {
	defer old.data.Prefetch(ctx, store.Selection{End: old.data.Rows})()
	columns, err := old.columns(w.schema().Fields())
	if err != nil {
		return err
	}
	var rows []uint32
	for _, each := range old.zones {
		if fragments.Contains(each.fragment()) {
			rows = append(rows, each.row)
		}
	}
	for some := range slices.Chunk(rows, int(1+batchBytes*old.data.Rows/old.data.Reader.Size())) {
		arrays, err := take(columns, some)
		if err == nil {
			err = cmp.Or(w.out.Append(arrays...), ctx.Err())
		}
		if err != nil {
			return err
		}
	}
	nulls := slices.DeleteFunc(slices.Clone(old.nulls), func(g indexfile.Group) bool { return !fragments.Contains(uint32(g.High >> 32)) })
	for addresses := range indexfile.Batches(nulls, make([]uint64, blockRows)) {
		w.nulls.Add(addresses...)
	}
	return nil
}

// Add takes rows that are in one fragment. All rows of a fragment must come together, by
// ascending address.
func (w *ZoneWriter) Add(values arrow.Array, addresses []uint64) error {
	w.nulls.Add(nullIDs(values, addresses)...)
	for at := 0; at < len(addresses); {
		if w.rows == w.Rows || addresses[at]>>32 != w.first>>32 {
			if err := w.endZone(); err != nil {
				return err
			}
		}
		if w.rows == 0 {
			w.first = addresses[at]
		}
		n := int(min(w.Rows-w.rows, int64(len(addresses)-at)))
		w.summary.add(array.NewSlice(values, int64(at), int64(at+n)))
		at += n
		w.rows += int64(n)
		w.last = addresses[at-1]
	}
	return nil
}

func (w *ZoneWriter) endZone() error {
	if w.rows == 0 {
		return nil
	}
	w.rows = 0
	// The length counts the deleted rows within the zone too.
	bounds := []arrow.Array{
		uint64Array([]uint64{w.first >> 32}), uint64Array([]uint64{uint64(uint32(w.first))}), uint64Array([]uint64{w.last - w.first + 1}),
	}
	return w.out.Append(inFileOrder(w.Kind, bounds, w.summary.finish())...)
}

// nullIDs returns the ids of the values that are NULL.
func nullIDs(values arrow.Array, ids []uint64) (nulls []uint64) {
	for i := 0; len(nulls) < values.NullN(); i++ {
		if values.IsNull(i) {
			nulls = append(nulls, ids[i])
		}
	}
	return nulls
}
