package text

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
)

func TestCommonNumbersAreReadAsStrconvReadsThem(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	types := []arrow.DataType{arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64, arrow.PrimitiveTypes.Int16, arrow.PrimitiveTypes.Int64}
	common := 0
	check := func(s string) {
		for _, typ := range types {
			c := commonTypeOf(typ)
			got, length := c.read([]byte(s), &Style{})
			if length < len(s) {
				continue
			}
			common++
			var want uint64
			f, err := strconv.ParseFloat(s, 8*c.width)
			switch typ.ID() {
			case arrow.FLOAT32:
				want = uint64(math.Float32bits(float32(f)))
			case arrow.FLOAT64:
				want = math.Float64bits(f)
			default:
				var n int64
				n, err = strconv.ParseInt(s, 10, 8*c.width)
				want = uint64(n)
			}
			if err != nil || got != want {
				t.Fatalf("%q as %v: got %x, want %x, %v", s, typ, got, want, err)
			}
		}
	}
	const rounds = 20_000
	for range rounds {
		digits := make([]byte, 1+r.IntN(22))
		for i := range digits {
			digits[i] = "01234567890099"[r.IntN(14)]
		}
		digits[r.IntN(len(digits))] = "....999/:\xb0"[r.IntN(10)]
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
	if common < 8*rounds {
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
			s[r.IntN(19)] = "0123456789x:/-\xb1"[r.IntN(15)]
		}
		got, length := commonTimestamp(s)
		ok := length == len(s)
		want, err := time.Parse(layout, string(s))
		if ok != (err == nil) || (ok && got != moment{want.Unix(), int64(want.Nanosecond()), true, true}) {
			t.Fatalf("%s: got %+v, %t, want %v, %v", s, got, ok, want, err)
		}
	}
}
