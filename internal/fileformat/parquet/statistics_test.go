package parquet

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

func fromJSON(t arrow.DataType, text string) arrow.Array {
	a, _, err := array.FromJSON(memory.DefaultAllocator, t, strings.NewReader(text))
	return must(a, err)
}

func schemaOf(a arrow.Array) *arrow.Schema {
	return arrow.NewSchema([]arrow.Field{{Name: "v", Type: a.DataType(), Nullable: true}}, nil)
}

// writeGroups writes each array as a row group.
func writeGroups(out io.Writer, groups ...arrow.Array) *Writer {
	w := must(NewWriter(out, schemaOf(groups[0]), WriterOptions{}))
	for _, a := range groups {
		must(0, w.Write([]arrow.Array{a}))
		must(0, w.EndGroup())
	}
	return must(w, w.Close())
}

func (s Statistics) String() string {
	switch {
	case s.Unbounded:
		return fmt.Sprint(s.Nulls, " unbounded")
	case s.Bounds == nil:
		return fmt.Sprint(s.Nulls)
	}
	return fmt.Sprint(s.Nulls, " ", s.Bounds.ValueStr(0), " ", s.Bounds.ValueStr(1))
}

func TestStatisticsOfEachType(t *testing.T) {
	types, wide := arrow.PrimitiveTypes, &arrow.Decimal128Type{Precision: 30, Scale: 1}
	for _, c := range []struct {
		typ        arrow.DataType
		rows, want string
	}{
		{arrow.FixedWidthTypes.Boolean, `[true, null, false]`, "1 false true"},
		{arrow.FixedWidthTypes.Boolean, `[true, true]`, "0 true true"},
		{types.Int8, `[3, -128, null, 127, null]`, "2 -128 127"},
		{types.Uint32, `[4294967295, 1]`, "0 1 4294967295"},
		{types.Int64, `[-1, 1, 0]`, "0 -1 1"},
		{types.Uint64, `[2, 9223372036854775808]`, "0 2 9223372036854775808"},
		{types.Int64, `[null, null]`, "2"},
		{types.Float64, `[0, 2]`, "0 -0 2"},
		{types.Float32, `[-2, -0.0]`, "0 -2 0"},
		{types.Float64, `["-Inf", 1, "+Inf"]`, "0 -Inf +Inf"},
		{types.Float64, `[1, "NaN", null]`, "1 unbounded"},
		{types.Float32, `["NaN", 1]`, "0 unbounded"},
		{arrow.FixedWidthTypes.Float16, `[1]`, "0 unbounded"},
		{&arrow.Decimal128Type{Precision: 5, Scale: 1}, `["-0.5", "7.5"]`, "0 -0.5 7.5"},
		{wide, `["1.5", "-25.6", "-0.1", "25.6"]`, "0 -25.6 25.6"},
		{arrow.BinaryTypes.String, `["é", "z", "", null]`, "1  é"},
		{arrow.BinaryTypes.LargeBinary, `["/w==", "AQ=="]`, "0 AQ== /w=="},
		{&arrow.FixedSizeBinaryType{ByteWidth: 1}, `["/w==", "AQ=="]`, "0 AQ== /w=="},
		{arrow.Null, `[null]`, "1"},
	} {
		a := fromJSON(c.typ, c.rows)
		var each []arrow.Array
		for i := range int64(a.Len()) {
			each = append(each, array.NewSlice(a, i, i+1))
		}
		for _, groups := range [][]arrow.Array{{a}, each} {
			var out bytes.Buffer
			if got := writeGroups(&out, groups...).Statistics(0).String(); got != c.want {
				t.Errorf("%v %s in %d groups: got %s", c.typ, c.rows, len(groups), got)
			}
			// A copy has only the footer to go by.
			r := bytes.NewReader(out.Bytes())
			copier := must(NewWriter(io.Discard, schemaOf(a), WriterOptions{}))
			copier.Keep([]Original{{File: must(Open(r, r.Size())), Reader: r}}, func(_, _ int64) bool { return false })
			kept := len(copier.kept)
			must(0, copier.Write([]arrow.Array{a}))
			must(0, copier.Close())
			if got := copier.Statistics(0).String(); got != c.want || kept != len(groups) {
				t.Errorf("%v %s: got %s from %d copied groups", c.typ, c.rows, got, kept)
			}
		}
	}
}

func TestGroupsWithoutStatisticsAreNotCopied(t *testing.T) {
	a := fromJSON(arrow.PrimitiveTypes.Int64, `[1]`)
	var out bytes.Buffer
	writeGroups(&out, a, a, a)
	r := bytes.NewReader(editFooter(out.Bytes(), func(f *footer) {
		f.groups[0].chunks[0].statistics = statistics{}
		f.groups[1].chunks[0].statistics.low.value = []byte{1}
	}))
	w := must(NewWriter(io.Discard, schemaOf(a), WriterOptions{}))
	w.Keep([]Original{{File: must(Open(r, r.Size())), Reader: r}}, func(_, _ int64) bool { return false })
	if len(w.kept) != 1 || w.kept[0].start != 2 {
		t.Errorf("kept %v", w.kept)
	}
}

func TestLongBoundsAreCut(t *testing.T) {
	start := strings.Repeat("a", longestBound-4)
	for _, c := range []struct {
		isText           bool
		value, low, high string
	}{
		{true, "bcde", "bcde", "bcde"},
		{true, "bcdef", "bcde", "bcdf"},
		{true, "bcdéf", "bcd", "bce"},
		{true, "b\ud7ffc", "b\ud7ff", "c"},
		{false, "bc\xff\xffd", "bc\xff\xff", "bd"},
	} {
		value := []byte(start + c.value)
		low, high := lowerBound(value, c.isText), upperBound(value, c.isText)
		if string(low.value) != start+c.low || string(high.value) != start+c.high || low.exact != (c.low == c.value) || high.exact != low.exact {
			t.Errorf("%q: got %+v and %+v", c.value, low, high)
		}
	}
	if high := upperBound([]byte(strings.Repeat("\U0010ffff", longestBound)), true); high != nil {
		t.Errorf("got %+v", high)
	}
}

// The strings differ only late, and repeat often enough that some chunks get a dictionary.
func TestBoundsOfRandomStrings(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		values, kinds := make([]string, 1+random.IntN(80)), 1+random.IntN(20)
		for i := range values {
			values[i] = strings.Repeat("m", 19-random.IntN(kinds)) + []string{"", "\x00", "a", "z", "é"}[random.IntN(5)]
		}
		builder := array.NewStringBuilder(memory.DefaultAllocator)
		builder.AppendValues(values, nil)
		got := writeGroups(io.Discard, builder.NewArray()).Statistics(0).Bounds
		if got.ValueStr(0) != slices.Min(values) || got.ValueStr(1) != slices.Max(values) {
			t.Fatalf("%q has the bounds %v", values, got)
		}
	}
}
