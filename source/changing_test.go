package source_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/source"
)

// changes are the ways in which another program can give a file other content.
var changes = map[string]func(path string, content []byte) error{
	"renamed over": func(path string, content []byte) error {
		return errors.Join(os.WriteFile(path+".new", content, 0o666), os.Rename(path+".new", path))
	},
	"written over": func(path string, content []byte) error {
		file := must(os.OpenFile(path, os.O_WRONLY, 0))
		_, err := file.Write(content)
		return errors.Join(err, file.Close())
	},
	"cut short": func(path string, content []byte) error { return os.Truncate(path, int64(len(content)/2)) },
}

// drain reads all splits, and calls between after each batch.
func drain(ctx context.Context, f feed.Feed, between func()) error {
	for split := range f.Splits() {
		for _, err := range f.Read(ctx, split, []int{0, 1}, feed.ReadLimit{}) {
			if err != nil {
				return err
			}
			between()
		}
	}
	return nil
}

// asTask returns what a task on a cluster makes of the first split of a source.
func asTask(ctx context.Context, src source.Source, opened feed.Feed) (feed.Feed, error) {
	splits := map[int]files.SplitDescriptor{0: files.DescribeSplit(opened, 0)}
	return files.OpenSplits(ctx, opened.Schema(), opened.Gaps(), splits, feed.RecipeOf(src).Settings.(files.Options))
}

func TestFileChangesAfterItIsOpened(t *testing.T) {
	for _, format := range []string{"csv", "jsonl", "parquet", "arrow"} {
		for how, change := range changes {
			t.Run(format+" "+how, func(t *testing.T) {
				path := "rows." + format
				tree(t, map[string]string{path: convert(t, "a,b\n1,2\n", format)})
				src := source.FromFiles(path)
				opened := must(feed.OpenerOf(src, nil)(t.Context(), nil))
				defer opened.Close()
				must(0, change(path, []byte(convert(t, "b,a\n2,1\n", format))))

				wantRefusal(t, drain(t.Context(), opened, func() {}), path, "changed while it was being read")
				task, err := asTask(t.Context(), src, opened)
				if err == nil {
					err = drain(t.Context(), task, func() {})
				}
				wantRefusal(t, err, path, "changed while it was being read")
			})
		}
	}
}

func TestFileChangesBetweenBatches(t *testing.T) {
	rows := func(digit string) string {
		return "id,name\n" + strings.Repeat(digit+","+strings.Repeat("a", 40)+"\n", 150_000)
	}
	for how, change := range changes {
		t.Run(how, func(t *testing.T) {
			tree(t, map[string]string{"rows.csv": rows("1")})
			opened := must(feed.OpenerOf(source.FromFiles("rows.csv"), nil)(t.Context(), hint))
			defer opened.Close()
			err := drain(t.Context(), opened, func() { must(0, change("rows.csv", []byte(rows("2")))) })
			wantRefusal(t, err, "rows.csv", "changed while it was being read")
		})
	}
}

func TestStreamFromAFileThatChanges(t *testing.T) {
	var rows strings.Builder
	for i := range 150_000 {
		fmt.Fprintln(&rows, i, ",a")
	}
	stream := convert(t, "id,name\n"+rows.String(), "arrow")
	tree(t, map[string]string{"rows": stream})
	file := must(os.Open("rows"))
	defer file.Close()
	opened := must(feed.OpenerOf(source.FromStream(file, source.Options{}), nil)(t.Context(), nil))
	defer opened.Close()

	must(0, changes["written over"]("rows", []byte(strings.ReplaceAll(stream, "aaaa", "bbbb"))))
	if must(file.Seek(0, io.SeekCurrent)) == int64(len(stream)) {
		t.Fatal("the stream is so short that it has been read whole")
	}
	wantRefusal(t, drain(t.Context(), opened, func() {}), "changed while it was being read")
}
