package dataset

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/store/resolve"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// excerpt is a snapshot with only some of its entries and index files (see table.Wanted), and
// what a task would otherwise have to find out from all of them.
type excerpt struct {
	Head table.Head
	// Schema is the result of portableSchema.
	Schema []byte
	// Entries and Indexes are a manifest and an index manifest.
	Entries, Indexes []byte
	// Trees has the keys of the trees for which jobs can run.
	Trees map[string]bool

	UnknownInLists, UnknownInEntries string
	DedicatedFields                  map[int]bool
	// BucketCounts leaves out the other partitions that have the table's number of buckets.
	BucketCounts map[string]int32
	// Partitions lists them all, if the table checks new ones.
	Partitions []string

	// Numbers and Texts have the extents of the wanted columns in all groups.
	Numbers map[int][]portableExtent[int64]
	Texts   map[int][]portableExtent[string]
	// RowIDs has the groups whose rows are numbered by position, if HasRowIDs is set.
	RowIDs    []rowIDRange
	HasRowIDs bool
}

// portableExtent is an extent, with the id of its group.
type portableExtent[T cmp.Ordered] struct {
	Group         uint64
	Low, High     T
	Values, Nulls bool
}

func packExtents[T cmp.Ordered](known extents[T]) (packed []portableExtent[T]) {
	for id, e := range known {
		packed = append(packed, portableExtent[T]{id, e.low, e.high, e.values, e.nulls})
	}
	return packed
}

func unpackExtents[T cmp.Ordered](packed []portableExtent[T]) extents[T] {
	known := make(extents[T], len(packed))
	for _, e := range packed {
		known[e.Group] = extent[T]{e.Low, e.High, e.Values, e.Nulls}
	}
	return known
}

// extents returns those of a column in all groups, if the excerpt has them, and otherwise nil.
func (e *excerpt) extents(c int) any {
	if packed, ok := e.Numbers[c]; ok {
		return unpackExtents(packed)
	}
	if packed, ok := e.Texts[c]; ok {
		return unpackExtents(packed)
	}
	return nil
}

// excerpter has what all excerpts of a snapshot share.
type excerpter struct {
	*Snapshot
	common excerpt
	// places has the place of each entry. Their order settles that of files which are otherwise alike.
	places map[*meta.Entry]int
	counts map[string]int32
	// globals are the global index files.
	globals []*meta.IndexFile
}

// Excerpter implements table.Snapshot.
func (s *Snapshot) Excerpter() table.Excerpter {
	text, err := portableSchema(cmp.Or(s.unextended, s).schema)
	if err != nil {
		return func(table.Wanted) ([]byte, error) { return nil, err }
	}
	x := &excerpter{Snapshot: s, places: make(map[*meta.Entry]int, len(s.entries.items)), counts: s.bucketCounts()}
	x.common = excerpt{
		Head: s.head.file, Schema: text, DedicatedFields: s.dedicatedFields, BucketCounts: map[string]int32{},
		UnknownInLists: cmp.Or(s.manifests.unknown, s.indexes.unknown), UnknownInEntries: s.entries.unknown,
	}
	partitions := map[string]bool{}
	for i, e := range s.entries.items {
		x.places[e] = i
		partitions[string(e.Partition)] = true
	}
	if s.checksNewPartitions() {
		x.common.Partitions = slices.Collect(maps.Keys(partitions))
	}
	for partition, count := range x.counts {
		if count != s.schema.Buckets {
			x.common.BucketCounts[partition] = count
		}
	}
	for i, index := range s.indexes.items {
		if index.Global != nil {
			x.globals = append(x.globals, &s.indexes.items[i])
		}
	}
	return x.excerpt
}

// portableSchema returns the text of a schema for a cluster. Paimon lets a table have storage
// options of its own. graft does not use them, and they may be credentials.
func portableSchema(d *schema.Schema) ([]byte, error) {
	return d.TextWithout(func(option string) bool { return strings.HasPrefix(option, "fs.") || resolve.HasStorePrefix(option) })
}

func (x *excerpter) excerpt(wanted table.Wanted) (_ []byte, err error) {
	e := x.common
	e.BucketCounts = maps.Clone(e.BucketCounts)
	chosen := selection{groups: map[*group]bool{}, indexes: map[*meta.IndexFile]bool{}, trees: map[string]bool{}}
	if err := cmp.Or(x.selectFragments(chosen, wanted.Fragments), x.selectJobs(chosen, wanted.Jobs)); err != nil {
		return nil, err
	}
	e.Trees = chosen.trees
	entries := x.entriesOf(chosen)
	for _, entry := range entries {
		if count, ok := x.counts[string(entry.Partition)]; ok {
			e.BucketCounts[string(entry.Partition)] = count
		}
	}
	e.Entries, err = encodeUnlessEmpty(meta.Manifests, entries)
	if err == nil {
		e.Indexes, err = encodeUnlessEmpty(meta.IndexManifests, chosen.indexFiles())
	}
	if err != nil {
		return nil, err
	}
	x.addExtents(&e, wanted.Bounds)
	e.HasRowIDs = slices.Contains(wanted.Lookups, table.RowID)
	if e.HasRowIDs {
		e.RowIDs = x.rowIDRanges()
	}
	var encoded bytes.Buffer
	err = gob.NewEncoder(&encoded).Encode(e)
	return encoded.Bytes(), err
}

func (x *excerpter) addExtents(e *excerpt, columns []int) {
	e.Numbers = map[int][]portableExtent[int64]{}
	e.Texts = map[int][]portableExtent[string]{}
	for _, c := range slices.Compact(slices.Sorted(slices.Values(columns))) {
		switch known := x.extents(c).(type) {
		case extents[int64]:
			e.Numbers[c] = packExtents(known)
		case extents[string]:
			e.Texts[c] = packExtents(known)
		}
	}
}

// selection is what goes into an excerpt.
type selection struct {
	groups map[*group]bool
	// indexes are the index files that go in whole.
	indexes map[*meta.IndexFile]bool
	trees   map[string]bool
}

// selectFragments adds some groups, with the files that decide which of their records are
// rows, and the global indexes that an update of them could leave stale.
func (x *excerpter) selectFragments(chosen selection, fragments []uint64) error {
	for _, id := range fragments {
		g := x.byID[id]
		if g == nil || chosen.groups[g] {
			continue
		}
		chosen.groups[g] = true
		for _, index := range x.globals {
			if g.overlaps(index.Global) {
				chosen.indexes[index] = true
			}
		}
		if g.tree == nil {
			continue
		}
		sec, err := sectionOf(g)
		if err != nil {
			return err
		}
		for _, other := range sec.files {
			chosen.groups[other] = true
		}
	}
	return nil
}

// selectJobs adds the trees that jobs write to, or else the hash indexes of a partition whose
// rows are to get their buckets.
func (x *excerpter) selectJobs(chosen selection, jobs []table.Staged) error {
	for _, encoded := range jobs {
		var job keyedJob
		if err := json.Unmarshal(encoded, &job); err != nil {
			return err
		}
		chosen.trees[job.Tree.key()] = true
		t := x.tree(job.Tree)
		indexes := []*meta.IndexFile{t.vectors, t.hashes}
		if job.Step == stepAssign {
			indexes = append(indexes, x.hashIndexes[string(job.Tree.Partition)]...)
		}
		for _, index := range indexes {
			if index != nil {
				chosen.indexes[index] = true
			}
		}
		for _, g := range t.all() {
			chosen.groups[g] = true
		}
	}
	return nil
}

// entriesOf returns the entries of the chosen groups, in the snapshot's order.
func (x *excerpter) entriesOf(chosen selection) (entries []meta.Entry) {
	var places []int
	for g := range chosen.groups {
		for _, d := range slices.Concat(g.files, g.blobs, g.dedicated) {
			places = append(places, x.places[d.Entry])
		}
	}
	slices.Sort(places)
	for _, place := range slices.Compact(places) {
		entries = append(entries, *x.entries.items[place])
	}
	return entries
}

// indexFiles returns the chosen ones, and those with the deletions of the chosen groups. These
// are shared by many groups, and lose the others' vectors.
func (chosen selection) indexFiles() (files []meta.IndexFile) {
	vectors := map[*meta.IndexFile][]meta.Vector{}
	for g := range chosen.groups {
		if g.index != nil && !chosen.indexes[g.index] {
			vectors[g.index] = append(vectors[g.index], g.vector)
		}
	}
	for index, own := range vectors {
		trimmed := *index
		trimmed.Vectors = &own
		files = append(files, trimmed)
	}
	for index := range chosen.indexes {
		files = append(files, *index)
	}
	// A task that runs twice must assign the same buckets.
	slices.SortFunc(files, func(a, b meta.IndexFile) int {
		return cmp.Or(cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.Name, b.Name))
	})
	return files
}

func encodeUnlessEmpty[T any](kind meta.Container[T], items []T) ([]byte, error) {
	if len(items) == 0 {
		return nil, nil
	}
	return kind.Encode(items)
}

func decodeUnlessEmpty[T any](kind meta.Container[T], data []byte) (items []T, err error) {
	if len(data) > 0 {
		items, _, err = kind.Decode(data)
	}
	return items, err
}

// OpenExcerpt implements table.Table.
func (t *Table) OpenExcerpt(ctx context.Context, encoded []byte) (table.Snapshot, error) {
	e := &excerpt{}
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(e); err != nil {
		return nil, err
	}
	base, err := t.ForVersion(ctx, e.Head) // for the schemas of older files, which are read by their numbers
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Table: t.withBase(base), state: &state{byID: map[uint64]*group{}, excerpt: e}}
	if err := s.decodeExcerpt(e); err != nil {
		return nil, err
	}
	if err := s.formGroups(ctx); err != nil {
		return nil, err
	}
	maps.Copy(s.dedicatedFields, e.DedicatedFields)
	return s, s.attachVectors(ctx)
}

func (s *Snapshot) decodeExcerpt(e *excerpt) (err error) {
	s.head, err = s.parseHead(e.Head)
	if err != nil {
		return err
	}
	s.schema, err = schema.Parse(e.Schema)
	if err != nil {
		return err
	}
	if err := s.checkKind(); err != nil { // which sets the merge engine
		return err
	}
	s.manifests.unknown = e.UnknownInLists
	s.entries.unknown = e.UnknownInEntries
	s.indexes.items, err = decodeUnlessEmpty(meta.IndexManifests, e.Indexes)
	if err != nil {
		return err
	}
	entries, err := decodeUnlessEmpty(meta.Manifests, e.Entries)
	for i := range entries {
		s.entries.items = append(s.entries.items, &entries[i])
	}
	return err
}

// checkWhole refuses an excerpt.
func (s *Snapshot) checkWhole() error {
	if s.excerpt != nil {
		return table.NotInExcerpt("all fragments")
	}
	return nil
}
