package paimon_test

import (
	"fmt"
	"testing"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon"
)

func TestTargetFileRows(t *testing.T) {
	rows := []string{"k,p"}
	for k := range 9 {
		rows = append(rows, fmt.Sprintf("%d,%d", k, k/7))
	}
	for want, partitionBy := range map[string][]string{"[3 3 3]": nil, "[3 3 1 2]": {"p"}} {
		made := create(t, paimon.CreateOptions{PartitionBy: partitionBy, Options: map[string]string{"target-file-row-num": "3"}}, csv(rows...))
		var sizes []int64
		for _, f := range must(table.Of(made).Latest(ctx)).Fragments() {
			sizes = append(sizes, f.Rows)
		}
		expect(t, []string{fmt.Sprint(sizes)}, want)
		expect(t, scan(made, "k", "k > 5"), "6", "7", "8")
	}
}
