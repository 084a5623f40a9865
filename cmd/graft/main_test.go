package main

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"graft": main}) }

// TestScripts runs the command as a user would. Each script starts with a copy
// of testdata/tables, and has two commands beside testscript's own:
//
//	code N ARG...   run graft, which must exit with N
//	cut GLOB N      keep the first N bytes of the files
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"),
		Setup: func(env *testscript.Env) error {
			return os.CopyFS(env.WorkDir, os.DirFS(filepath.Join("testdata", "tables")))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"code": expectCode, "cut": cutFiles},
	})
}

func expectCode(ts *testscript.TestScript, _ bool, args []string) {
	got := "0"
	if err := ts.Exec("graft", args[1:]...); err != nil {
		exit, ok := err.(interface{ ExitCode() int }) //nolint:errorlint // Exec does not wrap it
		if !ok {
			ts.Check(err)
		}
		got = strconv.Itoa(exit.ExitCode())
	}
	if got != args[0] {
		ts.Fatalf("exit code %s, want %s", got, args[0])
	}
}

func cutFiles(ts *testscript.TestScript, _ bool, args []string) {
	size, err := strconv.ParseInt(args[1], 10, 64)
	ts.Check(err)
	paths, err := filepath.Glob(ts.MkAbs(args[0]))
	ts.Check(err)
	if len(paths) == 0 {
		ts.Fatalf("no file matches %s", args[0])
	}
	for _, path := range paths {
		ts.Check(os.Truncate(path, size))
	}
}
