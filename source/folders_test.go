package source_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/source"
)

// wantRefusal checks that an error is the user's to mend, and has each of some words.
func wantRefusal(t *testing.T, err error, words ...string) {
	t.Helper()
	if !errors.Is(err, fault.ErrInput) && !errors.Is(err, fault.ErrUnsupported) {
		t.Fatalf("got %v, want a refusal with %q", err, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
}

// wantRows checks the rows of a source, as CSV.
func wantRows(t *testing.T, src source.Source, want string) {
	t.Helper()
	got, err := spell(t.Context(), src, hint, "csv")
	if got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestFilesInsideATable(t *testing.T) {
	const rows = "id\n1\n"
	tree(t, map[string]string{
		"house/t/schema/schema-0":            "",
		"house/t/day=mon/bucket-0/a.csv":     rows,
		"house/t/_graft/run/spooled.csv":     rows,
		"house/t/beside.csv":                 rows,
		"l.lance/_versions/1.manifest":       "",
		"l.lance/_deletions/a.csv":           rows,
		"delta/_delta_log/0.json":            "",
		"delta/a.csv":                        rows,
		"iceberg/metadata/v1.metadata.json":  "",
		"iceberg/data/a.csv":                 rows,
		"project/schema/users.sql":           "",
		"project/snapshot/a.csv":             rows,
		"project/_versions/notes.txt":        "",
		"project/metadata/set.metadata.json": "",
		"links/.keep":                        "",
	})
	must(0, os.Symlink("house/t/day=mon", "monday"))
	must(0, os.Symlink("../house/t/day=mon/bucket-0/a.csv", "links/a.csv"))

	for path, words := range map[string][]string{
		"house/t/day=mon":                {"Paimon table", "house/t,", "SourceWhere"},
		"house/t/day=mon/":               {"Paimon table"},
		"house/t/day=mon/*/*.csv":        {"Paimon table"},
		"house/t/day=mon/bucket-0/a.csv": {"Paimon table"},
		"house/t/day=*":                  {"house/t is a table", "SourceWhere"},
		"house/**/a.csv":                 {"house/t is a table"},
		"monday":                         {"Paimon table"},
		"links":                          {"Paimon table"},
		"l.lance/_deletions":             {"Lance table"},
		"delta/a.csv":                    {"Delta table"},
		"iceberg/data":                   {"Iceberg table"},
	} {
		t.Run(path, func(t *testing.T) {
			_, err := spell(t.Context(), source.FromFiles(path), hint, "csv")
			wantRefusal(t, err, words...)
		})
	}
	for _, path := range []string{"house/t/_graft/run", "house/t/_graft/run/spooled.csv", "house/t/beside.csv", "project/snapshot"} {
		wantRows(t, source.FromFiles(path), rows)
	}

	t.Chdir("house/t/day=mon")
	_, err := spell(t.Context(), source.FromFiles("bucket-0"), hint, "csv")
	wantRefusal(t, err, "Paimon table")
}

// withOddKey has a key that only an object store can have in every folder.
type withOddKey struct {
	store.Store
	key string
}

func (s withOddKey) ListAll(ctx context.Context, dir string) ([]store.Entry, []string, error) {
	entries, err := s.List(ctx, dir)
	return entries, []string{s.key}, err
}

func TestKeyWithAnEmptySegment(t *testing.T) {
	tree(t, map[string]string{"export/part-0.csv": "id\n1\n", "export/day=1_$folder$": ""})
	for _, c := range []struct {
		path, key string
		refused   bool
	}{
		{"export", "/part-1.csv", true},
		{"export", "./deep/part-1.csv", true},
		{"export/*.csv", "/part-1.csv", true},
		{"export/*.csv", "/notes.txt", false},
		{"export", "/_SUCCESS", false},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			ctx := storetest.WithHook(t.Context(), func(s store.Store) store.Store { return withOddKey{s, c.key} })
			got, err := spell(ctx, source.FromFiles(c.path), hint, "csv")
			if c.refused {
				wantRefusal(t, err, "export/"+c.key)
			} else if got != "id\n1\n" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
