package scan_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/fileformat/output"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

// Several files are read side by side into fragments of several parts each, which are
// read and spelled side by side again.
func TestCreateAndScanKeepTheOrderOfRows(t *testing.T) {
	const files, perFile, fragmentRows = 7, 40_000, 150_000
	folder := t.TempDir()
	for file := range files {
		var lines strings.Builder
		lines.WriteString("k,v\n")
		for k := file * perFile; k < (file+1)*perFile; k++ {
			fmt.Fprintf(&lines, "%d,v%d\n", k, k%1000)
		}
		Must(0, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%d.csv", file)), []byte(lines.String()), 0o666))(t)
	}
	EachFormat(t, func(t *testing.T, newTable Maker) {
		f := newTable(t, source.FromFiles(folder), fragmentRows)
		f.Merge(RowsOf(t, "v:string", `["v7"]`), On("v", "MATCHED THEN DELETE"))
		if !f.IsPaimon() {
			f.Index("k")
		}
		for _, c := range []struct {
			options    lance.ScanOptions
			first, end int
		}{
			{lance.ScanOptions{}, 0, files * perFile},
			{lance.ScanOptions{Where: "k >= 1000 AND k < 270000", UseIndex: "always"}, 1000, 270_000},
			{lance.ScanOptions{Limit: 99_900}, 0, 100_000},
		} {
			var got, want strings.Builder
			want.WriteString("k,v\n")
			for k := c.first; k < c.end; k++ {
				if k%1000 != 7 {
					fmt.Fprintf(&want, "%d,v%d\n", k, k%1000)
				}
			}
			spell(t, &got, Must(f.Scan(t.Context(), c.options))(t))
			if got.String() != want.String() {
				t.Errorf("%+v: got %d bytes of other rows, want %d", c.options, got.Len(), want.Len())
			}
		}
	})
}

func spell(t *testing.T, out *strings.Builder, rows array.RecordReader) {
	defer rows.Release()
	w := Must(output.New("csv", out, rows.Schema()))(t)
	Must(0, output.Copy(t.Context(), w, rows))(t)
	Must(0, w.Close())(t)
}
