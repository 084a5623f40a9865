package lance_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

var lineageColumns = []string{"_rowid", "_row_created_at_version", "_row_last_updated_at_version"}

func deleting(tx *lance.Transaction, fragment uint64, offsets ...uint32) lance.Part {
	part, _, err := tx.DeleteRows(ctx, fragment, offsets)
	return need(part, err)
}

func writing(tx *lance.Transaction, rows string, ids ...uint64) lance.Part {
	return need(tx.WriteFragment(ctx, pairs(rows), ids))
}

func replacing(tx *lance.Transaction, fragment uint64, offset uint32, v string) lance.Part {
	return need(tx.ReplaceColumns(ctx, fragment, []uint32{offset}, readerOf(`[{"v":"`+v+`"}]`, textCol)))
}

func TestTransactionLineage(t *testing.T) {
	table := fourRows(t, true)
	worker := func() *lance.Transaction { return need(need(lance.OpenHookable(ctx, table.Path())).Begin(ctx, 1)) }
	deletion, ids, err := worker().DeleteRows(ctx, 1, []uint32{1, 0})
	succeed(err)
	if !slices.Equal(ids, []uint64{3, 2}) {
		t.Fatalf("got the row ids %v", ids)
	}
	need(worker().Commit(ctx, deletion, deleting(worker(), 0, 0), writing(worker(), "4x 3y 5z", ids...)))
	wantPairs(t, table, "2b/1/1/1 3y/2/1/2 4x/3/1/2 5z/4/2/2", lineageColumns...)

	tx := need(table.Begin(ctx, 0))
	need(tx.Commit(ctx, replacing(tx, 0, 1, "p"), replacing(tx, 2, 1, "q"), deleting(tx, 2, 2), writing(tx, "6r")))
	wantPairs(t, table, "2p/1/1/3 3q/2/1/3 4x/3/1/2 6r/5/3/3", lineageColumns...)
	wholeVersions(t, table)
}

func TestReplaceColumnsOverManyBatches(t *testing.T) {
	const rows = 70_000
	var all, changes, want []string
	var offsets []uint32
	for k := range rows {
		all, want = append(all, fmt.Sprint(k, "a")), append(want, fmt.Sprint(k, "a"))
		if k%7 == 3 && k < 65_000 {
			offsets, changes, want[k] = append(offsets, uint32(k)), append(changes, fmt.Sprint(k, "b")), fmt.Sprint(k, "b")
		}
	}
	table, _, err := lance.CreateHookable(ctx, t.TempDir(), source.FromReader(pairs(strings.Join(all, " "))), lance.CreateOptions{})
	tx := need(need(table, err).Begin(ctx, 0))
	var batches []arrow.RecordBatch
	for chunk := range slices.Chunk(changes, 1500) {
		r := pairs(strings.Join(chunk, " "))
		r.Next()
		batches = append(batches, r.RecordBatch())
	}
	need(tx.Commit(ctx, need(tx.ReplaceColumns(ctx, 0, offsets, need(array.NewRecordReader(batches[0].Schema(), batches))))))
	slices.Sort(want)
	wantPairs(t, table, strings.Join(want, " "))
}

func TestStagingCastsAndRefuses(t *testing.T) {
	table := fourRows(t, true)
	tx := need(table.Begin(ctx, 0))
	textKey := arrow.Field{Name: "K", Type: arrow.BinaryTypes.String, Nullable: true}
	coded := arrow.Field{Name: "v", Type: &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}, Nullable: true}
	need(tx.Commit(ctx, deleting(tx, 0, 0), need(tx.WriteFragment(ctx, readerOf(`[{"K":"05","v":"e"}]`, coded, textKey), nil))))
	wantPairs(t, table, "2b 3c 4d 5e")

	tx = need(table.Begin(ctx, 0))
	before := filesOf(table)
	write := func(rows array.RecordReader, ids ...uint64) error {
		_, err := tx.WriteFragment(ctx, rows, ids)
		return err
	}
	remove := func(fragment uint64, offsets ...uint32) error {
		_, _, err := tx.DeleteRows(ctx, fragment, offsets)
		return err
	}
	replace := func(rows string, fragment uint64, offsets ...uint32) error {
		_, err := tx.ReplaceColumns(ctx, fragment, offsets, pairs(rows))
		return err
	}
	_, unstable := need(fourRows(t, false).Begin(ctx, 0)).WriteFragment(ctx, pairs("1a"), []uint64{0})
	for want, err := range map[string]error{
		`row 2, column "k": "x"`:     write(readerOf(`[{"K":"1"},{"K":"x"}]`, textKey)),
		`column "k": NULL`:           write(readerOf(`[{"K":null}]`, textKey)),
		`no column "w"`:              write(readerOf(`[{"w":"1"}]`, arrow.Field{Name: "w", Type: textCol.Type})),
		`these lack "v"`:             write(readerOf(`[{"k":1}]`, keyCol), 1),
		"1 rows cannot carry 2":      write(pairs("1a"), 1, 2),
		"at least one row":           write(pairs("")),
		"is nil":                     write(nil),
		"no stable row ids":          unstable,
		"no fragment 7":              remove(7, 0),
		"no offset 2":                remove(1, 2),
		"none twice":                 remove(1, 1, 1),
		"0 of fragment 0 is already": remove(0, 0),
		"is already deleted":         replace("1a", 0, 0),
		"must ascend":                replace("1a 2b", 1, 1, 0),
		"more rows of values":        replace("1a 2b", 1, 0),
		"1 rows of values for 2":     replace("1a", 1, 0, 1),
	} {
		wantClass(t, err, graft.ErrInput, want)
	}
	if !slices.Equal(filesOf(table), before) {
		t.Errorf("refused parts left files: %v", filesOf(table))
	}
}

func TestCommitRefuses(t *testing.T) {
	table := fourRows(t, true)
	upsertPairs(table, "4x")
	copied := filepath.Join(t.TempDir(), "copy")
	succeed(os.CopyFS(copied, os.DirFS(table.Path())))
	other := fourRows(t, true)
	upsertPairs(other, "4x")
	tx := need(table.Begin(ctx, 0))
	rows, damaged := writing(tx, "9z"), writing(tx, "9z")
	damaged[len(damaged)/2]++
	for want, parts := range map[string][]lance.Part{
		"at least one part":              nil,
		"row id 9, which is not":         {deleting(tx, 0, 0), writing(tx, "1x", 9)},
		"row id 1, which is not":         {deleting(tx, 0, 0), writing(tx, "2x", 1)},
		"row id 3, which is not":         {deleting(tx, 1, 0), writing(tx, "4y", 3)},
		"row id 0, which is not":         {writing(tx, "1x", 0)},
		"row id 0 twice":                 {deleting(tx, 0, 0, 1), writing(tx, "1x", 0), writing(tx, "1y", 0)},
		"both replace columns and carry": {deleting(tx, 0, 0), writing(tx, "1x", 0), replacing(tx, 1, 0, "y")},
		"from fragment 0 twice":          {deleting(tx, 0, 0), deleting(tx, 0, 1)},
		"columns of fragment 0 twice":    {replacing(tx, 0, 0, "x"), replacing(tx, 0, 1, "y")},
		".lance twice":                   {rows, rows},
		"part 2: these bytes":            {rows, damaged},
		"against version 1":              {rows, writing(need(table.Begin(ctx, 1)), "8y")},
		"another table":                  {writing(need(other.Begin(ctx, 0)), "8y")},
		"in a copy of the table":         {writing(need(need(lance.OpenHookable(ctx, copied)).Begin(ctx, 0)), "8y")},
	} {
		_, err := tx.Commit(ctx, parts...)
		wantClass(t, err, graft.ErrInput, want)
	}
	wantPairs(t, table, "1a 2b 3c 4x")

	need(tx.Commit(ctx, rows))
	_, err := tx.Commit(ctx, rows)
	wantClass(t, err, graft.ErrInput, "already committed in version 3")
	wantClass(t, tx.Discard(ctx, rows), graft.ErrInput, "already committed")
	before := filesOf(table)
	succeed(tx.Discard(ctx, writing(tx, "7q"), deleting(tx, 0, 0)))
	if !slices.Equal(filesOf(table), before) {
		t.Error("discarded parts left files")
	}
	wantPairs(t, table, "1a 2b 3c 4x 9z")
}

func TestCommitAfterAnotherWriter(t *testing.T) {
	for _, c := range []struct {
		rows string
		mode graft.WriteMode
		// The rows after moving row 1, and after changing it in place; "" for a conflict.
		moved, replaced string
	}{
		{"5e", graft.WriteRows, "1x/0 2b/1 3c/2 4d/3 5e/4", "1x/0 2b/1 3c/2 4d/3 5e/4"},
		{"3e", graft.WriteColumns, "1x/0 2b/1 3e/2 4d/3", "1x/0 2b/1 3e/2 4d/3"},
		{"2e", graft.WriteRows, "1x/0 2e/1 3c/2 4d/3", "1x/0 2e/1 3c/2 4d/3"},
		{"2e", graft.WriteColumns, "1x/0 2e/1 3c/2 4d/3", ""},
		{"1e", graft.WriteRows, "", ""},
		{"1e", graft.WriteColumns, "", ""},
		{"1e 2f", graft.WriteRows, "", ""},
		{"", "restore", "", ""},
	} {
		for i, want := range []string{c.moved, c.replaced} {
			table := fourRows(t, true)
			tx := need(table.Begin(ctx, 0))
			parts := [][]lance.Part{{deleting(tx, 0, 0), writing(tx, "1x", 0)}, {replacing(tx, 0, 0, "x")}}[i]
			if c.mode == "restore" {
				need(table.Restore(ctx, 1, lance.RestoreOptions{}))
			} else {
				need(upsertIn(ctx, table, c.rows, c.mode))
			}
			if _, err := tx.Commit(ctx, parts...); want == "" {
				wantClass(t, err, graft.ErrConflict, "stage it again")
			} else {
				succeed(err)
				wantPairs(t, table, want, "_rowid")
			}
			wholeVersions(t, table)
		}
	}
}
