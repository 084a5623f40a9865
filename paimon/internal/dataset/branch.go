package dataset

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/layout"
)

// checkNoBranch refuses the folder of a branch. It has schemas and snapshots like a
// table's, but its manifests and data files lie in the folder of the table.
func (t *Table) checkNoBranch(ctx context.Context) error {
	path := t.store.Path("")
	if !store.IsRemote(t.store) {
		path = filepath.ToSlash(store.RealPath(path))
	}
	at := strings.LastIndex(path, "/branch/branch-")
	if at < 0 {
		return nil
	}
	owner, err := t.StoreAt(ctx, path[:at+1])
	if err != nil {
		return err
	}
	isTable, err := layout.Paimon.IsAt(ctx, owner)
	if err != nil || !isTable {
		return err
	}
	return fault.Unsupported("%s is a branch of the table %s, and graft works only on the main branch; name the table, or use Paimon for the branch", t.store.Path(""), path[:at])
}

// checkNoFallback refuses a table whose readers take some partitions from another
// branch. graft would not see their rows, and an insert could hide them.
func (s *Snapshot) checkNoFallback() error {
	for _, key := range []string{"scan.fallback-branch", "scan.primary-branch"} {
		if !s.schema.Is(key, "", "") {
			return s.errFallback(key)
		}
	}
	if s.schema.Enabled("chain-table.enabled") {
		return s.errFallback("chain-table.enabled")
	}
	return nil
}

func (s *Snapshot) errFallback(option string) error {
	return fault.Unsupported("%s has the option %s, so some of its rows come from another branch, and graft works only on the main branch; use Paimon, or reset that option", s.store.Path(""), option)
}
