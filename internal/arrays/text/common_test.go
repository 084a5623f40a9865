package text

import (
	"bytes"
	"errors"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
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

		check(strconv.FormatFloat(float64(r.Float32()), 'f', 1+r.IntN(19), 64))

		// These lie halfway between two floats, or just beside that.
		for _, precision := range []int{24, 53} {
			halfway := new(big.Float).SetUint64(r.Uint64()>>(63-precision) | 1<<precision | 1)
			shift := r.IntN(4)
			s := halfway.SetMantExp(halfway, -shift).Text('f', shift)
			check(s)
			check(s + "1")
		}
		// The digits of such a number are mostly too many, and rounding them leaves it very near.
		check(strconv.FormatFloat(float64(r.Uint64()>>39|1<<24|1)/(1<<25), 'f', 15+r.IntN(5), 64))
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

func TestCommonSpellingsMeanWhatTheGeneralParsersSay(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	for _, c := range []struct {
		typ    arrow.DataType
		values []string
	}{
		{&arrow.Decimal128Type{Precision: 7, Scale: 2}, []string{"12345.67", "-0.5", "-0.00", "99999", "1.250"}},
		{&arrow.Decimal128Type{Precision: 38, Scale: 10}, []string{"-92233720.3685477580", "922337203", "0.0000000001"}},
		{arrow.FixedWidthTypes.Boolean, []string{"true", "false"}},
		{arrow.FixedWidthTypes.Date32, []string{"2024-02-29", "0001-12-31"}},
		{arrow.FixedWidthTypes.Timestamp_ms, []string{"2025-03-04T15:30:00+01", "1969-12-31T23:59:59.125-23:59", "2025-03-04T00:00:00Z"}},
	} {
		common := 0
		for range 5000 {
			s := []byte(c.values[r.IntN(len(c.values))])
			for range r.IntN(3) {
				at := r.IntN(len(s) + 1)
				s = slices.Replace(s, at, min(at+r.IntN(2), len(s)), "0012345699-+:.e,"[r.IntN(16)])
			}
			quick, general := NewBuilder(c.typ, Style{}), NewBuilder(c.typ, Style{})
			general.common.kind = uncommon
			if _, length := quick.common.read(s, &Style{}); length != len(s) {
				continue
			}
			common++
			// The general parser of timestamps tries the common spelling, which has no small t.
			err := errors.Join(quick.Append(s), general.Append(bytes.ReplaceAll(s, []byte("T"), []byte("t"))))
			if err != nil || !bytes.Equal(quick.data, general.data) {
				t.Fatalf("%q as %v: got %x, want %x, %v", s, c.typ, quick.data, general.data, err)
			}
		}
		if common < 1000 {
			t.Errorf("only %d values of %v had the common spelling", common, c.typ)
		}
	}
}

func TestListsMixCommonAndOtherItems(t *testing.T) {
	for list, want := range map[string]string{
		`[1,2, 3,  4 ,5e0,null,"6",7]`: "[[1 2 3 4 5 (null) 6 7]]",
		`[1,2,"x",4]`:                  "[2]",
		`[1,2,]`:                       "expected a value",
		`[1,2`:                         "a comma or ]",
	} {
		b := NewBuilder(arrow.ListOf(arrow.PrimitiveTypes.Float32), Style{})
		err := b.Append([]byte(list))
		var got string
		if refused, ok := errors.AsType[*Error](err); ok {
			got = refused.Path + refused.Reason
		} else {
			got = b.Finish().String()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gave %s", list, got)
		}
	}
}
