package lance_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/source"
)

// The kinds of index in which graft looks nothing up, with a column for each. Verify
// compares them with the rows, and the interop tests have Lance search them.
var otherKinds = map[string]string{"fts": "text", "ngram": "text", "label_list": "tags", "zonemap": "n", "bloomfilter": "n"}

// editions has rows whose values tell their key and their edition. Some are NULL.
func editions(from, to, edition int) graft.Source {
	var rows []string
	for k := from; k < to; k++ {
		row := fmt.Sprintf(`{"k":%d,"text":"the word%d of edition%d","tags":["t%[2]d",null,"e%[3]d","t%[2]d"],"n":%d}`, k, k, edition, 100*edition+k)
		if (k+edition)%4 == 0 {
			row = fmt.Sprintf(`{"k":%d}`, k)
		}
		rows = append(rows, row)
	}
	text := arrow.Field{Name: "text", Type: arrow.BinaryTypes.String, Nullable: true}
	tags := arrow.Field{Name: "tags", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true}
	n := arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true}
	return source.FromReader(readerOf("["+strings.Join(rows, ",")+"]", keyCol, text, tags, n))
}

// tableOfEditions has two fragments of ten rows, under one index of a kind.
func tableOfEditions(t *testing.T, kind string, stable bool) *lance.Table {
	table, _, err := lance.CreateHookable(ctx, filepath.Join(t.TempDir(), "t.lance"), editions(0, 10, 0), lance.CreateOptions{NoStableRowIDs: !stable})
	need(graft.Merge(ctx, need(table, err), editions(10, 20, 0), graft.Spec{On: graft.Keys("k")}))
	need(table.CreateIndex(ctx, otherKinds[kind], lance.IndexOptions{Type: kind, Text: lance.TextOptions{Positions: kind == "fts"}}))
	return table
}

func TestUpkeepKeepsEveryKindWhole(t *testing.T) {
	for kind := range otherKinds {
		for _, stable := range []bool{false, true} {
			t.Run(fmt.Sprint(kind, stable), func(t *testing.T) {
				t.Parallel()
				table := tableOfEditions(t, kind, stable)
				wantWhole := func(segments int, warnings []string) {
					t.Helper()
					wantCoverage(t, table, segments, 0)
					r, err := table.Verify(ctx, lance.VerifyOptions{})
					if err != nil || len(r.Unchecked)+len(warnings) > 0 {
						t.Fatal(err, r, warnings)
					}
				}
				need(graft.Merge(ctx, table, editions(8, 12, 1), graft.Spec{On: graft.Keys("k"), Options: graft.Options{WriteMode: graft.WriteRows}}))
				wantWhole(2, need(optimizeIn(ctx, table, "append")).Warnings)
				wantWhole(2, need(table.Compact(ctx, lance.CompactOptions{})).Warnings)
				need(graft.Merge(ctx, table, editions(9, 10, 2), graft.Spec{On: graft.Keys("k"), Options: graft.Options{WriteMode: graft.WriteColumns}}))
				wantWhole(1, need(optimizeIn(ctx, table, "merge")).Warnings)
				if need(optimizeIn(ctx, table, "merge")).Committed {
					t.Error("a second optimize found more to do")
				}
				wantWhole(1, need(table.Compact(ctx, lance.CompactOptions{Purge: true})).Warnings)
			})
		}
	}
}

func TestAppendLeavesNoEntryOfAReplacedValue(t *testing.T) {
	for kind := range otherKinds {
		table := tableOfEditions(t, kind, false)
		need(graft.Merge(ctx, table, editions(1, 2, 1), graft.Spec{On: graft.Keys("k"), Options: graft.Options{WriteMode: graft.WriteColumns}}))
		need(optimizeIn(ctx, table, "append"))
		wantCoverage(t, table, 2, 0)
		if folders := len(glob(table, "_indices/*")); folders != 3 {
			t.Errorf("%s: there are %d segments on disk, want the first, its copy and the new one", kind, folders)
		}
	}
}

func TestVerifyFindsAnyKindOfIndexOfOtherRows(t *testing.T) {
	for kind := range otherKinds {
		table := tableOfEditions(t, kind, true)
		editManifest(table, func(m *pb.Manifest, _ *pb.IndexSection) {
			m.Fragments[0].Files, m.Fragments[1].Files = m.Fragments[1].Files, m.Fragments[0].Files
		})
		if r, _ := table.Verify(ctx, lance.VerifyOptions{}); !strings.Contains(fmt.Sprint(r.Problems), `_idx" is damaged: segment`) {
			t.Errorf("%s: got %+v", kind, r)
		}
	}
}

func TestTextOptionsThatAreRefused(t *testing.T) {
	table := tableOfEditions(t, "zonemap", true)
	for want, options := range map[string]lance.TextOptions{
		`not "jieba"`:       {Tokenizer: "jieba"},
		"go only with":      {MinGram: 2},
		"have no positions": {Tokenizer: "ngram", Positions: true},
		"from 1 to 64":      {Tokenizer: "ngram", MinGram: 4, MaxGram: 2},
		"takes a number":    {MaxTokenLength: -1},
	} {
		_, err := table.CreateIndex(ctx, "text", lance.IndexOptions{Type: "fts", Text: options})
		wantClass(t, err, graft.ErrInput, want)
	}
}
