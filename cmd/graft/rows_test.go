package main

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/ipc"
)

// pipe runs graft on some input, and returns its output and its exit code.
func pipe(input []byte, args ...string) ([]byte, int) {
	run := exec.Command("graft", args...)
	run.Stdin = bytes.NewReader(input)
	out, _ := run.Output()
	return out, run.ProcessState.ExitCode()
}

func TestFailedOutputIsNoSource(t *testing.T) {
	t.Parallel()
	const count = 100_000
	rows := []byte("id,note\n")
	for id := range count {
		rows = fmt.Appendf(rows, "%d,note %[1]d\n", id)
	}
	from := filepath.Join(t.TempDir(), "from")
	into := filepath.Join(t.TempDir(), "into")
	_, first := pipe(rows, "create", from, "-", "--max-rows-per-file", "25000")
	_, second := pipe([]byte("id,note\n-1,old\n"), "create", into, "-")
	if first != 0 || second != 0 {
		t.Fatalf("create exited with %d and %d", first, second)
	}

	for _, format := range []string{"csv", "jsonl", "arrow", "parquet"} {
		for _, columns := range []string{"id", "id,note"} {
			for _, failing := range []int{0, count - 1} {
				condition := fmt.Sprintf("1 / (id - %d) <> 0", failing)
				part, code := pipe(nil, "scan", from, "--where", condition, "--columns", columns, "--output", format)
				if code != exitInput {
					t.Fatalf("the scan exited with %d", code)
				}
				if failing > 0 && format != "parquet" && len(part) < count {
					t.Fatalf("%s: the scan failed after only %d bytes", format, len(part))
				}
				if _, code := pipe(part, "merge", into, "-", "--on", "id"); code != exitInput {
					t.Errorf("%s of %s, cut at row %d: the merge exited with %d", format, columns, failing, code)
				}
				if format == "arrow" && isArrowStream(part) {
					t.Errorf("Arrow's own reader accepts %s, cut at row %d", columns, failing)
				}
			}
		}
	}
	if left, _ := pipe(nil, "scan", into, "--output", "csv"); !strings.HasSuffix(string(left), "note\n-1,old\n") {
		t.Errorf("the table has %d bytes of rows", len(left))
	}
}

func isArrowStream(data []byte) bool {
	r, err := ipc.NewReader(bytes.NewReader(data))
	if err != nil {
		return false
	}
	defer r.Release()
	for more := true; more; {
		more = r.Next()
	}
	return r.Err() == nil
}
