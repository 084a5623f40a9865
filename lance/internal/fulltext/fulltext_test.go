package fulltext

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/blevesearch/vellum"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/analyzer"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/indexfile/indexfiletest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// randomTexts has, by id from first, texts of common and rare words. "the" is the one word that gives
// no term. A few texts have a word more often than a block has room for.
func randomTexts(r *rand.Rand, first uint64, n int) map[uint64]string {
	texts := map[uint64]string{}
	for id := range uint64(n) {
		words := make([]string, r.IntN(12))
		if r.IntN(200) == 0 {
			words = make([]string, 500)
		}
		for i := range words {
			words[i] = [...]string{"the", "w0", "w0", fmt.Sprint("w", r.IntN(1<<r.IntN(14))), fmt.Sprint("longprefix", r.IntN(300))}[r.IntN(5)]
		}
		texts[first+id] = strings.Join(words, " ")
	}
	return texts
}

func rowsOf(texts map[uint64]string) iter.Seq2[indexfile.Rows, error] {
	return func(yield func(indexfile.Rows, error) bool) {
		for ids := range slices.Chunk(slices.Sorted(maps.Keys(texts)), 100) {
			b := array.NewStringBuilder(memory.DefaultAllocator)
			for _, id := range ids {
				b.Append(texts[id])
			}
			if !yield(indexfile.Rows{Values: b.NewArray(), IDs: ids}, nil) {
				return
			}
		}
	}
}

func write(build Build, format file.Version) (indexfiletest.Files, error) {
	files := indexfiletest.Files{}
	build.Progress = func(int64) {}
	return files, build.Write(context.Background(), files.Folder(format))
}

// occurrence is one use of a term. Its position is 0 in an index without positions.
type occurrence struct {
	term     string
	id       uint64
	position uint32
}

// counter is the listVisitor that counts each occurrence.
type counter struct {
	ids    []uint64
	counts map[occurrence]int
}

func (c *counter) add(term []byte, b *block) {
	positions := b.positions
	for i, doc := range b.docs[:b.n] {
		var position uint32
		for range b.counts[i] {
			if len(positions) > 0 {
				position += positions[0]
				positions = positions[1:]
			}
			c.counts[occurrence{string(term), c.ids[doc], position}]++
		}
	}
}

func (*counter) endList([]byte) error { return nil }

func wantTexts(t *testing.T, s *Segment, texts map[uint64]string) {
	t.Helper()
	got, want := map[occurrence]int{}, map[occurrence]int{}
	for _, files := range s.partitions {
		p := must(s.load(t.Context(), files))
		must(0, p.walk(t.Context(), rowRange{0, len(p.listLengths)}, &counter{p.ids, got}))
	}
	for id, text := range texts {
		for position, word := range strings.Fields(text) {
			if !s.Positions {
				position = 0
			}
			if word != "the" {
				want[occurrence{word, id, uint32(position)}]++
			}
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("the segment has %d occurrences, which are not the %d of its texts", len(got), len(want))
	}
	settings := must(analyzer.ParseSettings(s.Params))
	if stored, rows := must(s.Verify(t.Context(), func([]uint64) {})), must(SumRows(settings, rowsOf(texts))); stored != rows {
		t.Errorf("the segment has the checksum %v, and its rows %v", stored, rows)
	}
}

func specs() (all []Spec) {
	for _, version := range []Version{V1, V2} {
		for _, positions := range []bool{false, true} {
			settings := analyzer.Defaults(analyzer.Simple)
			settings.Positions = positions
			all = append(all, NewSpec(version, settings))
		}
	}
	return all
}

func TestBuildsAndMergesHoldJustTheirTexts(t *testing.T) {
	const plenty, little = 1 << 30, 1 << 20
	for i, spec := range specs() {
		t.Run(fmt.Sprint(spec.Version, spec.Positions), func(t *testing.T) {
			t.Parallel()
			r, format := rand.New(rand.NewPCG(1, uint64(i))), []file.Version{file.V2_0, file.V2_1, file.V2_2}[i%3]
			build := Build{Spec: spec, Memory: []int64{plenty, little, little, plenty}[i], TempDir: t.TempDir()}
			all := randomTexts(r, 1<<32, 1500)
			build.Rows = rowsOf(maps.Clone(all))
			for k, memory := range []int64{plenty, little} {
				texts := randomTexts(r, uint64(k)*3000, 3000)
				old := must(Open(must(write(Build{Spec: spec, Rows: rowsOf(texts), Memory: memory, TempDir: t.TempDir()}, format)).Open))
				wantTexts(t, old, texts)
				if several := len(old.partitions) > 1; several != (memory == little) {
					t.Errorf("%d bytes gave %d partitions", memory, len(old.partitions))
				}
				// The first segment loses a third of its rows. The second only has its rows moved.
				remap := func(ids []uint64) {
					for at, id := range ids {
						ids[at] = id + 7<<32
						if id < 3000 && id%3 == 0 {
							ids[at] = indexfile.Dropped
						}
					}
				}
				build.Old = append(build.Old, Old{old, remap})
				for id, text := range texts {
					ids := []uint64{id}
					remap(ids)
					all[ids[0]] = text
				}
			}
			delete(all, indexfile.Dropped)
			wantTexts(t, must(Open(must(write(build, format)).Open)), all)
		})
	}
}

func TestSmallPartsAreMergedAndLargeOnesCopied(t *testing.T) {
	r, spec := rand.New(rand.NewPCG(7, 7)), specs()[3]
	build, all := Build{Spec: spec}, map[uint64]string{}
	var large indexfiletest.Files
	for i, n := range []int{20, 20, 2000} {
		texts := randomTexts(r, uint64(i)<<32, n)
		maps.Copy(all, texts)
		large = must(write(Build{Spec: spec, Rows: rowsOf(texts), Memory: 1 << 26}, file.V2_2))
		build.Parts = append(build.Parts, must(Open(large.Open)))
	}
	lists := partitionFile(0, "invert")
	build.Memory = largeListsShare * int64(large[lists].Len())
	files := must(write(build, file.V2_2))
	joined := must(Open(files.Open))
	wantTexts(t, joined, all)
	if len(joined.partitions) != 2 || !bytes.Equal(files[lists].Bytes(), large[lists].Bytes()) {
		t.Errorf("got %d partitions, want a copy of the large one and one of the others", len(joined.partitions))
	}
}

func TestSegmentsJoinAcrossVersionsButNotAcrossSettings(t *testing.T) {
	texts := randomTexts(rand.New(rand.NewPCG(6, 6)), 0, 400)
	for _, from := range specs() {
		old := must(Open(must(write(Build{Spec: from, Rows: rowsOf(texts), Memory: 1 << 26}, file.V2_2)).Open))
		for _, to := range specs() {
			files, err := write(Build{Spec: to, Old: []Old{{old, func([]uint64) {}}}, Memory: 1 << 26}, file.V2_2)
			if from.Positions == to.Positions {
				wantTexts(t, must(Open(must(files, err).Open)), texts)
			} else if !errors.Is(err, fault.ErrUnsupported) {
				t.Errorf("got %v", err)
			}
		}
	}
}

func TestPackOfEveryWidth(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	for width := range 33 {
		var values, got [blockLen]uint32
		for i := range values {
			values[i] = uint32(r.Uint64N(1 << width))
		}
		// The layout, bit by bit.
		want := make([]byte, 1+16*width)
		want[0] = byte(width)
		for i, v := range values {
			for bit := range width {
				inLane := i/lanes*width + bit
				at := (inLane/32*lanes+i%lanes)*32 + inLane%32
				want[1+at/8] |= byte(v>>bit&1) << (at % 8)
			}
		}
		in := input{data: want}
		in.packed(&got)
		if !bytes.Equal(appendPacked(nil, &values), want) || got != values || !in.finished() {
			t.Errorf("width %d is wrong", width)
		}
	}
}

func TestFrontierKeepsTheUnbeatenImpacts(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for range 300 {
		w, b := &weights{}, &block{n: 1 + r.IntN(blockLen)}
		var all []impact
		for i := range b.n {
			all = append(all, impact{1 + r.Uint32N(1<<r.IntN(6)), uint8(r.IntN(30))})
			b.docs[i], b.counts[i] = uint32(i), all[i].count
			w.codes = append(w.codes, all[i].code)
		}
		want := slices.DeleteFunc(slices.Clone(all), func(x impact) bool {
			return slices.ContainsFunc(all, func(y impact) bool { return y != x && y.count >= x.count && y.code <= x.code })
		})
		slices.SortFunc(want, func(x, y impact) int { return int(x.count) - int(y.count) })
		if got := w.frontierOf(b, nil); !slices.Equal(got, slices.Compact(want)) {
			t.Fatalf("%v has the frontier %v", all, got)
		}
	}
}

// fstOf numbers some ascending terms backwards, so that every edge has an output.
func fstOf(terms []string) []byte {
	var stored bytes.Buffer
	b := must(vellum.New(&stored, nil))
	for i, term := range terms {
		must(0, b.Insert([]byte(term), uint64(len(terms)-1-i)))
	}
	must(0, b.Close())
	return stored.Bytes()
}

// The interop tests read the version that Lance writes.
func TestFSTGivesItsTermsInOrder(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for _, n := range []int{0, 1, 2, 70, 5000} {
		terms := make([]string, n)
		for i := range terms {
			for range r.IntN(5) {
				terms[i] += string([]byte{byte(r.IntN(1 << (1 + r.IntN(8))))})
			}
		}
		slices.Sort(terms)
		terms = slices.Compact(terms)
		var got []string
		must(0, must(parseFST(fstOf(terms))).each(int64(len(terms)), func(term []byte, number int) error {
			got = append(got, string(term))
			if number != len(terms)-len(got) {
				t.Errorf("%q has the number %d", term, number)
			}
			return nil
		}))
		if !slices.Equal(got, terms) {
			t.Errorf("got %d terms, which are not the %d that were stored", len(got), len(terms))
		}
	}
}

func TestTheMapOfOneShortTermIsLongEnoughForLance(t *testing.T) {
	for _, text := range []string{"b", "7", "é", "bc"} {
		texts := map[uint64]string{0: text}
		settings := analyzer.Defaults(analyzer.Simple)
		settings.Fold = false
		s := must(Open(must(write(Build{Spec: NewSpec(V2, settings), Rows: rowsOf(texts), Memory: 1 << 20}, file.V2_2)).Open))
		wantTexts(t, s, texts)
		if stored := must(s.partitions[0].terms.ReadAll(termsColumn)).(*array.LargeBinary).Value(0); len(stored) < 36 {
			t.Errorf("the map of %q has %d bytes", text, len(stored))
		}
	}
}

func FuzzFST(f *testing.F) {
	for version := range byte(3) {
		stored := fstOf([]string{"", "a", "graft", "grafted", "lake", "\xff"})
		stored[0] += version
		f.Add(append(stored, make([]byte, version/2*4)...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		stored, err := parseFST(data)
		if err != nil {
			return
		}
		var terms []string
		_ = stored.each(1000, func(term []byte, _ int) error {
			terms = append(terms, string(term))
			return nil
		})
		if len(terms) > 1000 || !slices.IsSorted(terms) {
			t.Errorf("got %q", terms)
		}
	})
}

// FuzzSegment changes one byte of a segment's files, and then checks and merges the segment.
func FuzzSegment(f *testing.F) {
	var segments []indexfiletest.Files
	for _, spec := range specs() {
		texts := randomTexts(rand.New(rand.NewPCG(5, 5)), 0, 250)
		segments = append(segments, must(write(Build{Spec: spec, Rows: rowsOf(texts), Memory: 1 << 26}, file.V2_2)))
	}
	for i := range 120 {
		f.Add(uint8(i/4), uint8(i), uint32(i*i*5), uint8(1+i*37))
	}
	f.Fuzz(func(t *testing.T, segment, which uint8, at uint32, flip uint8) {
		s, err := Open(segments[int(segment)%len(segments)].Flipped(which, at, flip).Open)
		if err == nil {
			_, err = s.Verify(t.Context(), func([]uint64) {})
			dropOne := func(ids []uint64) { copy(ids, []uint64{indexfile.Dropped}) }
			if _, mergeErr := write(Build{Spec: s.Spec, Old: []Old{{s, dropOne}}, Memory: 1 << 26}, file.V2_2); mergeErr != nil {
				err = mergeErr
			}
		}
		if err != nil && !errors.Is(err, fault.ErrDamaged) && !errors.Is(err, fault.ErrUnsupported) {
			t.Error(err)
		}
	})
}
