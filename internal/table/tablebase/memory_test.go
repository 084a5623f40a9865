package tablebase

import (
	"context"
	"io/fs"
	"strings"
	"testing"

	"github.com/lakegraft/graft/internal/base/cache"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// listLog has the bytes of the versions from 1 on, and counts its reads.
type listLog struct {
	table.Log
	versions []string
	reads    int
}

func (l *listLog) At(_ context.Context, version uint64) (table.Head, error) {
	l.reads++
	if version > uint64(len(l.versions)) {
		return table.Head{}, fs.ErrNotExist
	}
	return table.Head{Version: version, Data: []byte(l.versions[version-1])}, nil
}

func (l *listLog) Publish(_ context.Context, _ table.Head, next []byte) error {
	l.versions = append(l.versions, string(next))
	return nil
}

func TestTheCacheLastsAsLongAsTheTable(t *testing.T) {
	log := &listLog{}
	opened, err := Open(t.Context(), t.TempDir(), Settings{}, func(store.Store) table.Log { return log })
	if err != nil {
		t.Fatal(err)
	}
	var head table.Head
	for _, step := range []struct {
		what string
		// versions is what the log then holds, unless the table itself publishes own.
		versions, own string
		// at is the version that is loaded.
		at    uint64
		kept  bool
		reads int
	}{
		{"the first look", "a b", "", 2, false, 0},
		{"nothing", "a b", "", 2, true, 0},
		{"its own commit", "", "c", 3, true, 0},
		{"another writer's commit", "a b c d", "", 4, true, 1},
		{"a look at an old version", "a b c d", "", 1, true, 1},
		{"a rollback to before the newest that it saw", "a b x y", "", 1, false, 1},
		{"another table of that version", "p", "", 1, false, 0},
		{"another table of more versions", "q r", "", 2, false, 1},
		{"another table of fewer", "s", "", 1, false, 1},
		{"a table without a version", "", "", 0, false, 1},
		{"perhaps another such", "", "", 0, false, 0},
	} {
		if step.own == "" {
			log.versions = strings.Fields(step.versions)
		} else if err := opened.Log().Publish(t.Context(), head, []byte(step.own)); err != nil {
			t.Fatal(err)
		}
		head = table.Head{Version: step.at}
		if step.at > 0 {
			head.Data = []byte(log.versions[step.at-1])
		}
		log.reads = 0
		current, err := opened.ForVersion(t.Context(), head)
		if err != nil {
			t.Fatal(err)
		}
		kept := true
		_, _ = cache.Get(current.Metadata, "file", func() (int, int64, error) {
			kept = false
			return 0, 0, nil
		})
		if kept != step.kept || log.reads != step.reads {
			t.Errorf("after %s: kept is %t, with %d reads of the log", step.what, kept, log.reads)
		}
	}
}
