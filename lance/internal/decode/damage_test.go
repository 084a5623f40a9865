package decode

import (
	"errors"
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
)

// survive reads a column that may be damaged. A result must be a sound array,
// and an error must be classified and name the file.
func survive(t *testing.T, f *File, name string) (failed bool) {
	t.Helper()
	check := func(values arrow.Array, err error) {
		if err != nil {
			failed = true
			checkFault(t, err)
		} else if err := array.ValidateFull(values); err != nil && !strings.Contains(strings.ToLower(err.Error()), "utf") {
			t.Fatalf("column %s is unsound: %v", name, err)
		}
	}
	c, err := f.Column(name)
	if err != nil {
		checkFault(t, err)
		return true
	}
	rows := uint32(min(f.Rows, 4000))
	check(c.Read(0, int(rows)))
	if rows > 0 {
		check(c.Take([]uint32{0, rows / 3, rows / 2, rows - 1}))
	}
	return failed
}

func checkFault(t *testing.T, err error) {
	t.Helper()
	classified := errors.Is(err, fault.ErrDamaged) || errors.Is(err, fault.ErrUnsupported)
	named := strings.Contains(err.Error(), "test.lance") || strings.Contains(err.Error(), "blobs")
	if !errors.Is(err, column.ErrTooLarge) && (!classified || !named) {
		t.Fatalf("unexpected kind of error: %v", err)
	}
}

var damageRounds = flag.Int("damage", 8, "changes tried in each buffer and each file's metadata")

// TestDamagedPages changes a few bytes in the pages of each column in turn.
func TestDamagedPages(t *testing.T) {
	random, noticed := rand.New(rand.NewPCG(3, 4)), 0
	for _, name := range fixtureNames() {
		data := fixture(name)
		sound := must(openBytes(data))
		for _, field := range sound.Schema.Fields {
			for _, part := range field.Tree() {
				index, ok := sound.columns[part.ID]
				if !ok {
					continue
				}
				for _, p := range must(sound.Reader.Column(index)).Pages {
					for _, buffer := range p.Buffers {
						for round := 0; round < *damageRounds && buffer.Size > 0; round++ {
							// Most structure is near the start of a buffer.
							at := buffer.Offset + random.Int64N(min(buffer.Size, 8<<random.IntN(16)))
							old := data[at]
							data[at] = []byte{0, 0xff, old ^ 1, old ^ 0x80, old + 1}[random.IntN(5)]
							f := *sound
							f.Reader = must(openReader(data))
							if survive(t, &f, field.Name) {
								noticed++
							}
							data[at] = old
						}
					}
				}
			}
		}
	}
	if noticed == 0 {
		t.Fatal("no damage was noticed")
	}
}

func surviveFile(t *testing.T, data []byte) {
	f, err := openBytes(data)
	if err != nil {
		checkFault(t, err)
		return
	}
	for _, field := range f.Schema.Fields {
		survive(t, f, field.Name)
	}
}

// TestDamagedMetadata changes bytes all over the metadata at the end of each file.
func TestDamagedMetadata(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for _, name := range fixtureNames() {
		data := fixture(name)
		start := int(le.Uint64(data[len(data)-40:]))
		for range *damageRounds {
			damaged := slices.Clone(data)
			for range 1 + (len(data)-start)/1000 {
				damaged[start+random.IntN(len(data)-start)] ^= 1 << random.IntN(8)
			}
			surviveFile(t, damaged)
		}
	}
}

func TestTruncatedFiles(t *testing.T) {
	data := fixture("oddities.2.2")
	for size := range len(data) {
		if _, err := openBytes(data[:size]); !errors.Is(err, fault.ErrDamaged) {
			t.Fatalf("first %d bytes: %v", size, err)
		}
	}
}

func FuzzFile(f *testing.F) {
	for _, name := range fixtureNames() {
		if data := fixture(name); len(data) < 100<<10 {
			f.Add(data)
		}
	}
	f.Fuzz(surviveFile)
}

// FuzzPatchedFile reaches the encodings of fixtures that are too large to mutate whole.
func FuzzPatchedFile(f *testing.F) {
	var files [][]byte
	for i, name := range fixtureNames() {
		files = append(files, fixture(name))
		f.Add(uint8(i), uint32(700), []byte{0xff})
	}
	f.Fuzz(func(t *testing.T, which uint8, fromEnd uint32, patch []byte) {
		data := slices.Clone(files[int(which)%len(files)])
		copy(data[len(data)-int(fromEnd)%len(data):], patch)
		surviveFile(t, data)
	})
}
