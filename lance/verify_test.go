package lance_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/rowid"
)

func glob(table *lance.Table, pattern string) []string {
	return need(filepath.Glob(filepath.Join(table.Path(), pattern)))
}

// editManifest changes the newest manifest, by appending its messages anew.
func editManifest(table *lance.Table, edit func(*pb.Manifest, *pb.IndexSection)) {
	le, path := binary.LittleEndian, glob(table, "_versions/*.manifest")[0]
	data := need(os.ReadFile(path))
	read := func(at uint64, into proto.Message) {
		succeed(proto.Unmarshal(data[at+4:][:le.Uint32(data[at:])], into))
	}
	write := func(message proto.Message) *uint64 {
		at, body := uint64(len(data)), need(proto.Marshal(message))
		data = append(le.AppendUint32(data, uint32(len(body))), body...)
		return &at
	}
	m, indices, magic := &pb.Manifest{}, &pb.IndexSection{}, string(data[len(data)-8:])
	read(le.Uint64(data[len(data)-16:]), m)
	if m.IndexSection != nil {
		read(*m.IndexSection, indices)
	}
	edit(m, indices)
	m.IndexSection = write(indices)
	at := write(m)
	succeed(os.WriteFile(path, append(le.AppendUint64(data, *at), magic...), 0o666))
}

func editFile(path string, edit func([]byte) []byte) {
	succeed(os.WriteFile(path, edit(need(os.ReadFile(path))), 0o666))
}

// indexedTable has fragments 0 and 1 under a BTREE on k and a bitmap index on v,
// and row 2 moved from the first to fragment 2.
func indexedTable(t *testing.T) *lance.Table {
	table := fourRows(t, true)
	need(table.CreateIndex(ctx, "k", lance.IndexOptions{}))
	need(table.CreateIndex(ctx, "v", lance.IndexOptions{Type: "bitmap"}))
	upsertPairs(table, "2x")
	return table
}

func TestVerifyFindsEachDamage(t *testing.T) {
	type indexes = *pb.IndexSection
	manifest := func(edit func(*pb.Manifest, indexes)) func(*lance.Table) {
		return func(table *lance.Table) { editManifest(table, edit) }
	}
	file := func(pattern string, edit func([]byte) []byte) func(*lance.Table) {
		return func(table *lance.Table) {
			for _, path := range glob(table, pattern) {
				editFile(path, edit)
			}
		}
	}
	remove := func(pattern string) func(*lance.Table) {
		return func(table *lance.Table) { succeed(os.RemoveAll(glob(table, pattern)[0])) }
	}
	bitmap := func(values ...uint32) []byte { return need(roaring.BitmapOf(values...).ToBytes()) }
	deletions := func(offsets ...uint32) func(*lance.Table) {
		return file("_deletions/*", func([]byte) []byte { return bitmap(offsets...) })
	}
	words := func(values ...int64) []byte { return need(binary.Append(nil, binary.LittleEndian, values)) }
	swapFiles := manifest(func(m *pb.Manifest, _ indexes) {
		m.Fragments[0].Files, m.Fragments[1].Files = m.Fragments[1].Files, m.Fragments[0].Files
	})
	cases := []struct {
		want   string
		damage func(*lance.Table)
	}{
		{"is no manifest", file("_versions/*.manifest", func(data []byte) []byte { return data[:len(data)-1] })},
		{".lance is missing", remove("data/*")},
		{"bytes where the manifest says", file("data/*", func(data []byte) []byte { return append(data, 0) })},
		{"/data/", file("data/*", func(data []byte) []byte { return append(bytes.Repeat([]byte{0xff}, 128), data[128:]...) })},
		{"has 1 rows where fragment 1 has 2", manifest(func(m *pb.Manifest, _ indexes) { m.Fragments[1].Files = m.Fragments[2].Files })},
		{"outside the table", manifest(func(m *pb.Manifest, _ indexes) { m.Fragments[2].Files[0].Path = "../x" })},
		{"has no data file", manifest(func(m *pb.Manifest, _ indexes) { m.Fragments[2].Files = nil })},
		{"in two files", manifest(func(m *pb.Manifest, _ indexes) {
			m.Fragments[0].Files = append(m.Fragments[0].Files, m.Fragments[1].Files...)
		})},
		{"impossible id", manifest(func(m *pb.Manifest, _ indexes) { m.Fragments[2].Id = 1 })},
		{"above max_fragment_id", manifest(func(m *pb.Manifest, _ indexes) { m.MaxFragmentId = new(uint32(1)) })},
		{".bin is missing", remove("_deletions/*")},
		{".bin is damaged", file("_deletions/*", func(data []byte) []byte { return data[:5] })},
		{"2 offsets where the manifest says 1", deletions(0, 1)},
		{"past the fragment's end", deletions(2)},
		{"row id 1 is live twice", manifest(func(m *pb.Manifest, _ indexes) { m.Fragments[0].DeletionFile = nil })},
		{"row id 3 is live twice", manifest(func(m *pb.Manifest, _ indexes) { m.Fragments[1].InlineRowIds = rowid.Encode([]uint64{3, 3}) })},
		{"not below next_row_id", manifest(func(m *pb.Manifest, _ indexes) { m.NextRowId = 3 })},
		{"one row id for each row", manifest(func(m *pb.Manifest, _ indexes) { m.Fragments[2].InlineRowIds = nil })},
		{"one version for each row", manifest(func(m *pb.Manifest, _ indexes) { m.Fragments[2].InlineCreatedAtVersions = rowid.Uniform(2, 1).Encode() })},
		{"from version 9", manifest(func(m *pb.Manifest, _ indexes) {
			m.Fragments[2].InlineLastUpdatedAtVersions = rowid.Uniform(1, 9).Encode()
		})},
		{"page_lookup.lance is missing", remove("_indices/*/page_lookup.lance")},
		{"two of its segments cover fragment 0", manifest(func(_ *pb.Manifest, x indexes) { x.Indices = append(x.Indices, x.Indices[0]) })},
		{"cannot be read", manifest(func(_ *pb.Manifest, x indexes) { x.Indices[0].FragmentBitmap = []byte{1} })},
		{`"k_idx" is damaged: segment`, swapFiles},
		{`"v_idx" is damaged: segment`, swapFiles},
		{"has other values", swapFiles},
		{"has 3 entries, and the live rows that it covers give 4", manifest(func(m *pb.Manifest, x indexes) {
			m.Fragments[2].InlineRowIds, m.NextRowId, x.Indices[0].FragmentBitmap = rowid.EncodeRange(4, 1), 5, bitmap(0, 1, 2)
		})},
		{"values are out of order", file("_indices/*/page_data.lance", func(data []byte) []byte { return bytes.Replace(data, words(1, 2, 3, 4), words(1, 3, 2, 4), 1) })},
	}
	whole := indexedTable(t)
	if r := need(whole.Verify(ctx, lance.VerifyOptions{})); r.Version != 4 || len(r.Unchecked) > 0 {
		t.Fatalf("a whole table gave %+v", r)
	}
	for _, c := range cases {
		t.Run(c.want, func(t *testing.T) {
			dir := t.TempDir()
			succeed(os.CopyFS(dir, os.DirFS(whole.Path())))
			table := need(lance.OpenHookable(ctx, dir))
			c.damage(table)
			r, err := table.Verify(ctx, lance.VerifyOptions{})
			wantClass(t, err, graft.ErrDamaged, "problems found")
			if !slices.ContainsFunc(r.Problems, func(problem string) bool { return strings.Contains(filepath.ToSlash(problem), c.want) }) {
				t.Errorf("got the problems %q", r.Problems)
			}
		})
	}
}

func TestVerifyListsAllProblems(t *testing.T) {
	table := indexedTable(t)
	missing := slices.Concat(glob(table, "data/*"), glob(table, "_deletions/*"), glob(table, "_indices/*/*"))
	for _, path := range missing {
		succeed(os.Remove(path))
	}
	if r, _ := table.Verify(ctx, lance.VerifyOptions{}); len(r.Problems) != len(missing) {
		t.Errorf("%d missing files gave the problems %q", len(missing), r.Problems)
	}
}
