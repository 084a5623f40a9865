package files

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
)

// partsOf returns a stream that has a part for each text of JSON Lines.
func partsOf(t testing.TB, texts ...string) []byte {
	data := bytes.NewBufferString(partsMagic)
	var extents []string
	for _, text := range texts {
		options := Options{Format: "jsonl"}
		options.Text.Exact = true
		source, err := OpenStream(t.Context(), strings.NewReader(text), options, nil)
		if err == nil {
			err = errors.Join(WritePart(t.Context(), data, source), source.Close())
		}
		if err != nil {
			t.Fatal(err)
		}
		extents = append(extents, fmt.Sprintf(`{"End": %d, "Rows": %d}`, data.Len(), strings.Count(text, "{\"k\"")))
	}
	listing := "[" + strings.Join(extents, ",") + "]"
	data.WriteString(listing)
	return append(binary.LittleEndian.AppendUint64(data.Bytes(), uint64(len(listing))), partsMagic...)
}

var twoParts = []string{`{"k": 1, "at": {"x": 1}}` + "\n" + `{"k": 2, "at": {}}`, `{"k": 3.5}`}

// readParts returns each row's place, its values and its masks.
func readParts(t *testing.T, data []byte) (rows []string, err error) {
	source, err := OpenStream(t.Context(), bytes.NewReader(data), Options{}, nil)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	columns := make([]int, source.Schema().NumFields()+len(source.Gaps()))
	for i := range columns {
		columns[i] = i
	}
	for split := range source.Splits() {
		for batch, err := range source.Read(t.Context(), split, columns, feed.ReadLimit{}) {
			if err != nil {
				return nil, err
			}
			for row := range min(batch.NumRows(), 10) {
				var cells []arrow.Array
				for _, c := range batch.Columns() {
					cells = append(cells, array.NewSlice(c, row, row+1))
				}
				rows = append(rows, fmt.Sprint(source.Locate(split, row), cells))
			}
		}
	}
	return rows, nil
}

func TestPartsAreUnitedWithTheirMasks(t *testing.T) {
	rows, err := readParts(t, partsOf(t, twoParts...))
	const want = `the source stream row 1[[1] {[1]} [false] [false]]
the source stream row 2[[2] {[(null)]} [false] [true]]
the source stream row 3[[3.5] {[(null)]} [true] [true]]`
	if got := strings.Join(rows, "\n"); err != nil || got != want {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestPartsThatAreCutShortAreRefused(t *testing.T) {
	data := partsOf(t, twoParts...)
	for end := len(partsMagic); end < len(data); end++ {
		if _, err := readParts(t, data[:end]); !errors.Is(err, fault.ErrInput) {
			t.Fatalf("%d of %d bytes gave %v", end, len(data), err)
		}
	}
}

func FuzzParts(f *testing.F) {
	f.Add(partsOf(f, twoParts...)[len(partsMagic):])
	f.Fuzz(func(t *testing.T, data []byte) { _, _ = readParts(t, append([]byte(partsMagic), data...)) })
}
