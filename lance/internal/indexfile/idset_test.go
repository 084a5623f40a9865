package indexfile

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSetsComeBackInBothLayouts(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, layout := range []Layout{Sized, Portable} {
		for _, n := range []int{0, 1, 100, 20_000} {
			want := make([]uint64, n)
			for i := range want {
				want[i] = r.Uint64N(5)<<32 | r.Uint64N(1<<r.IntN(32))
			}
			var set IDSet
			set.Add(want...)
			groups, err := layout.Parse(set.AppendTo(nil, layout))
			var got []uint64
			for ids := range Batches(groups, make([]uint64, 64)) {
				got = append(got, ids...)
			}
			slices.Sort(want)
			if err != nil || !slices.Equal(got, slices.Compact(want)) {
				t.Errorf("layout %d: %d ids came back as %d others, with the error %v", layout, n, len(got), err)
			}
		}
	}
}

func FuzzSet(f *testing.F) {
	var set IDSet
	set.Add(1, 2, 1<<32|7)
	f.Add(set.AppendTo(nil, Sized))
	f.Add(set.AppendTo(nil, Portable))
	f.Add([]byte("\xff\xff\xff\xff\x01\x00\x00\x00\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, layout := range []Layout{Sized, Portable} {
			groups, _ := layout.Parse(data)
			for _, group := range groups {
				some := make([]uint64, 1000)
				if !slices.IsSorted(some[:group.Low.ManyIterator().NextMany64(group.High, some)]) {
					t.Error("a bitmap that is out of order was accepted")
				}
			}
		}
	})
}
