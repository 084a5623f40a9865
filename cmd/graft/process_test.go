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
