package merge

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
)

// DeleteLimit is the most rows that a merge may delete. The zero value is no limit.
type DeleteLimit struct {
	Text    string
	Amount  float64
	Percent bool
}

// ParseDeleteLimit reads a number of rows, or a percentage of the table's.
func ParseDeleteLimit(text string) (DeleteLimit, error) {
	number, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
	amount, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	plain := err == nil && strings.Trim(number, "0123456789. ") == ""
	if text != "" && (!plain || percent && amount > 100 || !percent && strings.Contains(number, ".")) {
		return DeleteLimit{}, fault.Input("--max-deleted is a number of rows, such as 1000, or a share of the table's up to 100%%, not %q", text)
	}
	return DeleteLimit{text, amount, percent}, nil
}

// check refuses to delete too many of a snapshot's rows.
func (l DeleteLimit) check(ctx context.Context, deleted int64, snapshot table.Snapshot) error {
	excess, err := l.excess(ctx, deleted, snapshot)
	if excess == "" {
		return err
	}
	return fault.Input("the merge would delete %s, more than --max-deleted %s; check that the source is complete, or raise the limit", excess, l.Text)
}

// excess describes so many deleted rows if they are too many, and is otherwise empty.
func (l DeleteLimit) excess(ctx context.Context, deleted int64, snapshot table.Snapshot) (string, error) {
	if l.Text == "" || deleted == 0 {
		return "", nil
	}
	fragments, err := table.CountedFragments(ctx, snapshot)
	if err != nil {
		return "", err
	}
	rows := table.LiveRows(fragments)
	exceeded, share := float64(deleted) > l.Amount, ""
	if l.Percent {
		percent := 100 * float64(deleted) / float64(rows)
		exceeded = percent > l.Amount
		share = fmt.Sprintf(" (%.4g%%)", percent)
	}
	if !exceeded {
		return "", nil
	}
	return fmt.Sprintf("%d of the table's %d rows%s", deleted, rows, share), nil
}
