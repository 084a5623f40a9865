package blobfile

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"testing"

	"github.com/lakegraft/graft/internal/base/fault"
)

const null, placeholder = "NULL", "placeholder"

var sample = []string{placeholder, "one", null, "", placeholder, placeholder, placeholder, string(bytes.Repeat([]byte{7}, 200)), null}

func write(t testing.TB, rows []string) []byte {
	var out bytes.Buffer
	w := NewWriter(&out)
	for _, row := range rows {
		switch row {
		case null:
			w.AddNull()
		case placeholder:
			w.AddPlaceholder()
		default:
			w.Begin()
			if err := errors.Join(w.Append([]byte(row[:len(row)/2])), w.Append([]byte(row[len(row)/2:])), w.End()); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := w.Close(); err != nil || w.Size() != int64(out.Len()) || w.Rows() != int64(len(rows)) {
		t.Fatalf("wrote %d rows in %d bytes: %v", w.Rows(), w.Size(), err)
	}
	return out.Bytes()
}

// read returns every step-th row.
func read(file []byte, rows, step int) (values []string, _ error) {
	x, err := ReadIndex(bytes.NewReader(file), int64(len(file)), int64(rows))
	if err != nil {
		return nil, err
	}
	for row, entry := 0, 0; row < rows; row += step {
		var found bool
		entry, found = x.Find(uint32(row), entry)
		if !found {
			values = append(values, placeholder)
		} else if position, size, valid := x.Payload(entry); valid {
			values = append(values, string(file[position:position+size]))
		} else {
			values = append(values, null)
		}
	}
	return values, x.Check(bytes.NewReader(file))
}

func TestRoundTrip(t *testing.T) {
	for step := 1; step <= len(sample); step++ {
		var want []string
		for run := range slices.Chunk(sample, step) {
			want = append(want, run[0])
		}
		if got, err := read(write(t, sample), len(sample), step); err != nil || !slices.Equal(got, want) {
			t.Errorf("step %d: got %q, %v", step, got, err)
		}
	}
}

func TestBytesOfPypaimon(t *testing.T) {
	const want = "cf114e586f6e65130000000000000051834469cf114e5874776f130000000000000062e006aa26000200000001"
	if got := hex.EncodeToString(write(t, []string{"one", "two"})); got != want {
		t.Errorf("got %s", got)
	}
}

func TestDamage(t *testing.T) {
	rows := []string{"one", null, "", placeholder, "last"}
	file := write(t, rows)
	for at := range file {
		if _, err := read(file[:at], len(rows), 1); !errors.Is(err, fault.ErrInput) {
			t.Errorf("cut at %d: got %v", at, err)
		}
		for bit := range 8 {
			file[at] ^= 1 << bit
			if got, err := read(file, len(rows), 1); !errors.Is(err, fault.ErrInput) {
				t.Errorf("bit %d of byte %d: got %q, %v", bit, at, got, err)
			}
			file[at] ^= 1 << bit
		}
	}
	for _, wrong := range []int{len(rows) - 1, len(rows) + 1} {
		if _, err := read(file, wrong, 1); !errors.Is(err, fault.ErrInput) {
			t.Errorf("%d rows: got %v", wrong, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(write(f, sample), uint16(len(sample)))
	f.Fuzz(func(t *testing.T, file []byte, rows uint16) {
		if _, err := read(file, int(rows), 1); err != nil && !errors.Is(err, fault.ErrInput) {
			t.Fatal(err)
		}
	})
}
