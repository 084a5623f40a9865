package scalar

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/indexfile/indexfiletest"
)

const zoneTestRows = 200

// addresses are those of a fragment in which every other row is deleted.
func addresses(fragment uint64, from, to int) (list []uint64) {
	for row := from; row < to; row++ {
		list = append(list, fragment<<32|uint64(2*row+1))
	}
	return list
}

// writeZones gives fragments 1 and 2 the same values, in batches that end within zones.
func writeZones(spec ZoneSpec, values arrow.Array) indexfiletest.Files {
	files := indexfiletest.Files{}
	must(0, WriteZones(files.Folder(file.V2_2), spec, 1<<20, func(w *ZoneWriter) error {
		for _, fragment := range []uint64{1, 2} {
			for from := 0; from < zoneTestRows; from += 25 {
				must(0, w.Add(array.NewSlice(values, int64(from), int64(from+25)), addresses(fragment, from, from+25)))
			}
		}
		return nil
	}))
	return files
}

// copyZones makes a segment of the zones of fragment 2.
func copyZones(old *Zones) (indexfiletest.Files, error) {
	files := indexfiletest.Files{}
	return files, WriteZones(files.Folder(file.V2_0), old.ZoneSpec, 1<<20, func(w *ZoneWriter) error {
		return w.Copy(context.Background(), old, roaring.BitmapOf(2))
	})
}

func zoneSpecs(values arrow.DataType) []ZoneSpec {
	specs := []ZoneSpec{{Kind: ZoneMap, Values: values, Rows: 7}, {Kind: ZoneMap, Values: values, Rows: 7, SignedNaNs: true}}
	if BloomFilter.Takes(values) {
		specs = append(specs, ZoneSpec{Kind: BloomFilter, Values: values, Rows: 7, Probability: 0.001})
	}
	return specs
}

// The interop tests compare the zones with Lance's.
func TestZonesFindTheirRowsAndNoOthers(t *testing.T) {
	for i, typ := range keyTypes {
		for _, spec := range zoneSpecs(typ) {
			r, nulls := rand.New(rand.NewPCG(7, uint64(i))), []float64{0, 0.3}[i%2]
			values, others := randomValues(r, typ, zoneTestRows, nulls), randomValues(r, typ, zoneTestRows, 0.1)
			whole := must(OpenZones(spec.Kind, typ, writeZones(spec, values).Open))
			copied := must(OpenZones(spec.Kind, typ, must(copyZones(whole)).Open))
			finds := func(z *Zones, fragment uint64, values arrow.Array) bool {
				return must(must(z.Checker()).Finds(values, addresses(fragment, 0, zoneTestRows)))
			}
			got := fmt.Sprint(len(whole.zones), finds(whole, 1, values), finds(whole, 1, others), finds(copied, 1, values), finds(copied, 2, values))
			if want := "58 true false false true"; got != want || !copied.Fits(spec) {
				t.Errorf("%+v: got %s, want %s", spec, got, want)
			}
		}
	}
}

func TestZonesDoNotFindValuesThatTheyLack(t *testing.T) {
	typ := arrow.PrimitiveTypes.Uint64
	values := uint64Array(addresses(0, 0, zoneTestRows))
	for _, spec := range zoneSpecs(typ) {
		checker := must(must(OpenZones(spec.Kind, typ, writeZones(spec, values).Open)).Checker())
		// The second zone has the odd numbers from 15 to 27.
		for value, want := range map[uint64]bool{13: false, 15: true, 27: true, 29: false, 16: spec.Kind == ZoneMap} {
			if got := must(checker.Finds(uint64Array([]uint64{value}), addresses(1, 8, 9))); got != want {
				t.Errorf("%+v: found %d: %t", spec, value, got)
			}
		}
	}
}

// FuzzZones changes one byte of a segment, and then checks and copies its zones.
func FuzzZones(f *testing.F) {
	typ := arrow.PrimitiveTypes.Float32
	values, specs := randomValues(rand.New(rand.NewPCG(8, 8)), typ, zoneTestRows, 0.1), zoneSpecs(typ)
	var segments []indexfiletest.Files
	for _, spec := range specs {
		segments = append(segments, writeZones(spec, values))
	}
	for i := range 90 {
		f.Add(uint8(i), uint32(i*41), uint8(1+i*37))
	}
	f.Fuzz(func(t *testing.T, which uint8, at uint32, flip uint8) {
		which %= uint8(len(specs))
		z, err := OpenZones(specs[which].Kind, typ, segments[which].Flipped(0, at, flip).Open)
		var checker *ZoneChecker
		if err == nil {
			checker, err = z.Checker()
		}
		if err == nil {
			_, err = checker.Finds(values, addresses(1, 0, zoneTestRows))
		}
		if err == nil {
			_, err = copyZones(z)
		}
		if err != nil && !errors.Is(err, fault.ErrDamaged) && !errors.Is(err, fault.ErrUnsupported) {
			t.Error(err)
		}
	})
}
