package lance_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

// everyKindOfCommit runs on a table of version 2, with the rows 1a to 5e.
var everyKindOfCommit = map[string]func(context.Context, *lance.Table) error{
	"merge": func(ctx context.Context, table *lance.Table) error {
		_, err := upsertIn(ctx, table, "1x 9x", graft.WriteRows)
		return err
	},
	"append": func(ctx context.Context, table *lance.Table) error {
		_, err := graft.Append(ctx, table, source.FromReader(pairs("9x")), graft.AppendOptions{})
		return err
	},
	"restore": func(ctx context.Context, table *lance.Table) error {
		_, err := table.Restore(ctx, 1, lance.RestoreOptions{})
		return err
	},
	"index":   upkeepJobs["create"],
	"compact": upkeepJobs["compact"],
	"staged": func(ctx context.Context, table *lance.Table) error {
		tx := need(table.Begin(ctx, 0))
		_, err := tx.Commit(ctx, need(tx.WriteFragment(ctx, pairs("9x"), nil)))
		return err
	},
}

// beforeRecord calls a function once, when a commit has written all its files and
// is about to record its transaction.
type beforeRecord struct {
	store.Store
	event func()
}

func (b beforeRecord) Create(ctx context.Context, name string) (store.Writer, error) {
	if filepath.Dir(name) == "_transactions" {
		b.event()
	}
	return b.Store.Create(ctx, name)
}

func beforeCommit(event func()) context.Context {
	once := sync.OnceFunc(event)
	return storetest.WithHook(ctx, func(s store.Store) store.Store { return beforeRecord{s, once} })
}

func TestTheTableIsMadeAgain(t *testing.T) {
	for name, commit := range everyKindOfCommit {
		for _, versions := range []int{1, 2, 4} {
			t.Run(fmt.Sprint(name, ",", versions), func(t *testing.T) {
				t.Parallel()
				table := fourRows(t, true)
				upsertPairs(table, "5e")
				err := commit(beforeCommit(func() {
					succeed(os.RemoveAll(table.Path()))
					_, _, err := lance.CreateHookable(ctx, table.Path(), source.FromReader(pairs("5p 6q 7r 8s")), lance.CreateOptions{MaxRowsPerFile: 2})
					succeed(err)
					for range versions - 1 {
						upsertPairs(table, "10t")
					}
				}), table)
				want := "5p 6q 7r 8s"
				if versions > 1 {
					want = "10t " + want
				}
				switch name {
				case "append", "restore", "staged":
					wantClass(t, err, graft.ErrConflict, "")
				case "merge": // which starts again, on the new table
					succeed(err)
					want = map[bool]string{false: "1x 5p 6q 7r 8s 9x", true: "10t 1x 5p 6q 7r 8s 9x"}[versions > 1]
				default:
					succeed(err)
				}
				wantIndexed(t, table, want)
				wholeVersions(t, table)
			})
		}
	}
}

func TestTheTableIsReplacedByItsBackup(t *testing.T) {
	for _, name := range []string{"merge", "append", "index", "compact", "staged"} {
		table := fourRows(t, true)
		upsertPairs(table, "5e")
		backup := t.TempDir()
		succeed(os.CopyFS(backup, os.DirFS(table.Path())))
		err := everyKindOfCommit[name](beforeCommit(func() {
			succeed(os.RemoveAll(table.Path()))
			succeed(os.CopyFS(table.Path(), os.DirFS(backup)))
		}), table)
		wantClass(t, err, graft.ErrConflict, "was removed before graft could commit it")
		wantPairs(t, table, "1a 2b 3c 4d 5e")
		wholeVersions(t, table)
	}
}

func TestTwoCreatesHaveOneWinner(t *testing.T) {
	atEveryCall(t, func(interrupted func(func() error) context.Context) {
		path := filepath.Join(t.TempDir(), "t.lance")
		create := func(ctx context.Context, rows string) error {
			_, _, err := lance.CreateHookable(ctx, path, source.FromReader(pairs(rows)), lance.CreateOptions{})
			return err
		}
		rival := errors.New("it did not run")
		first := create(interrupted(func() error {
			rival = create(ctx, "2b")
			return nil
		}), "1a")
		table := need(lance.OpenHookable(ctx, path))
		if rival == nil {
			wantClass(t, first, graft.ErrInput, "already a table")
			wantPairs(t, table, "2b")
		} else {
			succeed(first)
			wantPairs(t, table, "1a")
		}
		wantNoOrphans(t, table)
	})
}
