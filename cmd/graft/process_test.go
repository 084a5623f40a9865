//go:build unix

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func mustRun(t *testing.T, name string, args ...string) string {
	t.Helper()
	text, err := exec.Command(name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, text)
	}
	return string(text)
}

func TestSignalLeavesTheTable(t *testing.T) {
	t.Parallel()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		table := filepath.Join(t.TempDir(), "t.lance")
		mustRun(t, "graft", "create", table, "../../examples/users.csv")
		merge := exec.Command("graft", "merge", table, "-", "--source-format", "csv", "--on", "id")
		var messages strings.Builder
		merge.Stderr = &messages
		input, err := merge.StdinPipe()
		if err = errors.Join(err, merge.Start()); err != nil {
			t.Fatal(err)
		}
		// More than a pipe holds, so the merge is reading once this returns.
		if _, err := input.Write([]byte("id,city\n" + strings.Repeat("9,Quito\n", 100_000))); err != nil {
			t.Fatal(err)
		}
		if err := merge.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		_ = merge.Wait()
		if code := merge.ProcessState.ExitCode(); code != exitInterrupted || messages.String() != "graft: interrupted (nothing was committed)\n" {
			t.Errorf("%v gave exit code %d and %q", signal, code, messages.String())
		}
		if history := mustRun(t, "graft", "history", table); strings.Count(history, "\n") != 2 {
			t.Errorf("%v left\n%s", signal, history)
		}
	}
}

// TestKilledMerges kills a merge when the table's folder has so many new entries,
// for each number up to those of a whole merge.
func TestKilledMerges(t *testing.T) {
	for _, format := range []string{"lance", "paimon"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			table := filepath.Join(t.TempDir(), "t")
			merge := []string{
				"merge", table, "../../examples/feed.csv", "--on", "id", "--duplicates", "max:lsn", "--commit-id", "feed",
				"--when", "MATCHED AND s.op = 'D' THEN DELETE", "--when", "MATCHED THEN UPDATE SET credits = t.credits + s.lsn", "--when", "NOT MATCHED THEN INSERT *",
			}
			entries := func() int {
				shallow, _ := filepath.Glob(filepath.Join(table, "*", "*"))
				return len(shallow)
			}
			reset := func() int {
				if err := os.RemoveAll(table); err != nil {
					t.Fatal(err)
				}
				mustRun(t, "graft", "create", table, "../../examples/users.csv", "--format", format)
				return entries()
			}
			first, before := reset(), mustRun(t, "graft", "scan", table)
			mustRun(t, "graft", merge...)
			last, after := entries(), mustRun(t, "graft", "scan", table)
			for at := first + 1; at <= last; at++ {
				reset()
				run, done := exec.Command("graft", merge...), make(chan error, 1)
				if err := run.Start(); err != nil {
					t.Fatal(err)
				}
				go func() { done <- run.Wait() }()
				for entries() < at && len(done) == 0 {
					time.Sleep(50 * time.Microsecond)
				}
				_ = run.Process.Kill()
				err := <-done
				mustRun(t, "graft", "cleanup", table, "--grace", "0s")
				mustRun(t, "graft", "verify", table)
				if rows := mustRun(t, "graft", "scan", table); rows != after && (err == nil || rows != before) {
					t.Fatalf("a kill at entry %d (%v) left\n%s", at, err, rows)
				}
				mustRun(t, "graft", merge...)
				if rows := mustRun(t, "graft", "scan", table); rows != after || after == before {
					t.Fatalf("after a kill at entry %d, a second run left\n%s", at, rows)
				}
			}
		})
	}
}

// TestExamples compares what each example prints last with its .out file.
func TestExamples(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"demo", "change-feed", "backfill", "full-sync"} {
		want, err := os.ReadFile("../../examples/" + name + ".out")
		if err != nil {
			t.Fatal(err)
		}
		if got := mustRun(t, "sh", "../../examples/"+name+".sh"); len(want) == 0 || !strings.HasSuffix(got, string(want)) {
			t.Errorf("%s printed\n%s\nwhich does not end in\n%s", name, got, want)
		}
	}
}
