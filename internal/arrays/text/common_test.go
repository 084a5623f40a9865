package text

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"
)

func TestCommonNumbersAreReadAsStrconvReadsThem(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	common := 0
	check := func(s string) {
		if _, _, _, ok := commonFraction([]byte(s)); ok {
			common++
		}
		for _, size := range []int{32, 64} {
			got, err := new(Style).float(nil, []byte(s), size)
			want, wantErr := strconv.ParseFloat(s, size)
			if (err == nil) != (wantErr == nil) || (err == nil && math.Float64bits(got) != math.Float64bits(want)) {
				t.Fatalf("%q in %d bits: got %v, %v, want %v", s, size, got, err, want)
			}
		}
	}
	const rounds = 20_000
	for range rounds {
		digits := make([]byte, 1+r.IntN(22))
		for i := range digits {
			digits[i] = "01234567890099"[r.IntN(14)]
		}
		digits[r.IntN(len(digits))] = "......./:\xb0"[r.IntN(10)]
		check([]string{"", "-", "0"}[r.IntN(3)] + string(digits))

		// These lie halfway between two floats, or just beside that.
		for _, precision := range []int{24, 53} {
			halfway := new(big.Float).SetUint64(r.Uint64()>>(63-precision) | 1<<precision | 1)
			shift := r.IntN(4)
			s := halfway.SetMantExp(halfway, -shift).Text('f', shift)
			check(s)
			check(s + "1")
		}
	}
	if common < 4*rounds {
		t.Errorf("only %d numbers had the common spelling", common)
	}
}

func TestCommonTimestampsAreReadAsPackageTimeReadsThem(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for range 50_000 {
		const layout = "2006-01-02T15:04:05.999999999Z"
		const year0, year10000 = -62167219200, 253402300800
		s := []byte(time.Unix(year0+r.Int64N(year10000-year0), r.Int64N(1e9)/1000*int64(r.IntN(1001))).UTC().Format(layout))
		if r.IntN(2) == 0 {
			s[r.IntN(19)] = "0123456789x"[r.IntN(11)]
		}
		got, ok := commonTimestamp(s)
		want, err := time.Parse(layout, string(s))
		if ok != (err == nil) || (ok && got != moment{want.Unix(), int64(want.Nanosecond()), true, true}) {
			t.Fatalf("%s: got %+v, %t, want %v, %v", s, got, ok, want, err)
		}
	}
}
