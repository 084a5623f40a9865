package text

import (
	"math"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

var (
	i8, i64, u64 = arrow.PrimitiveTypes.Int8, arrow.PrimitiveTypes.Int64, arrow.PrimitiveTypes.Uint64
	f16, f64     = arrow.FixedWidthTypes.Float16, arrow.PrimitiveTypes.Float64
	date, clock  = arrow.FixedWidthTypes.Date32, arrow.FixedWidthTypes.Time64us
	nanos        = &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"}
	millis       = &arrow.TimestampType{Unit: arrow.Millisecond}
	span         = arrow.FixedWidthTypes.Duration_ms
	money        = &arrow.Decimal64Type{Precision: 6, Scale: 2}
	hundreds     = &arrow.Decimal256Type{Precision: 76, Scale: -2}
	vector       = arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32)
	record       = arrow.StructOf(arrow.Field{Name: "a", Type: arrow.ListOf(i8)}, arrow.Field{Name: "m", Type: arrow.MapOf(i8, arrow.BinaryTypes.String)})
)

// respell parses s and formats the result, or returns the error after a "!".
func respell(t arrow.DataType, style Style, s string) string {
	b := NewBuilder(t, style)
	if err := b.Append([]byte(s)); err != nil {
		return "!" + err.Error()
	}
	values := b.Finish()
	if values.IsNull(0) {
		return "null"
	}
	return string(Format(values)(nil, 0))
}

func TestSpellings(t *testing.T) {
	typed, point, comma := Style{HumanWritten: true}, Style{HumanWritten: true, Decimal: '.'}, Style{HumanWritten: true, Decimal: ','}
	for _, c := range []struct {
		t        arrow.DataType
		style    Style
		in, want string // a want that starts with ! is part of an error
	}{
		{i64, typed, " 010 ", "10"}, {i64, typed, "+7.0", "7"}, {i64, typed, "1e3", "1000"}, {i64, typed, "0x10", "!not a number"},
		{i64, typed, "-9223372036854775808", "-9223372036854775808"}, {i64, typed, "9223372036854775808", "!out of range"},
		{u64, typed, "18446744073709551615", "18446744073709551615"}, {u64, typed, "18446744073709551616", "!out of range"},
		{u64, typed, "-1", "!out of range"}, {i8, typed, "-129", "!out of range"}, {i8, typed, "1.5", "!lose digits"},
		{i64, typed, "1.23457E+17", "!spreadsheet"}, {i64, typed, "1,234", "!may be decimal"}, {i64, typed, "1.000", "!may be decimal"},
		{i64, point, "12,34,567", "1234567"}, {i64, point, "1,23", "!not a number"}, {i64, comma, "1.000", "1000"},
		{f64, comma, "1 234,5", "1234.5"}, {f64, comma, "0.5", "!not a number"}, {f64, typed, "\u221217.75", "-17.75"},
		{f64, typed, "1e999", "!out of range"}, {f64, typed, "-inf", "-Infinity"}, {f64, typed, "1_0", "!not a number"},
		{f64, Style{}, "1,5", "!not a number"}, {f16, typed, "0.1", "0.1"}, {f16, typed, "65520", "!out of range"},
		{money, typed, "-.5", "-0.50"}, {money, typed, "1.239", "!lose digits"}, {money, typed, "10000", "!out of range"},
		{hundreds, typed, "12e2", "1200"}, {hundreds, typed, "0", "0"}, {hundreds, typed, "1250", "!lose digits"},
		{arrow.FixedWidthTypes.Boolean, typed, "Yes", "true"}, {arrow.FixedWidthTypes.Boolean, typed, "2", "!true or false"},
		{date, typed, "2024/2/29", "2024-02-29"}, {date, typed, "2023-02-29", "!not a date"}, {date, typed, "20x3-02-01", "!not a date"},
		{date, typed, "03/04/2025", "!may be day/month"}, {date, Style{DateOrder: "dmy"}, "03/04/2025", "2025-04-03"},
		{date, Style{DateOrder: "mdy"}, "13/04/2025", "!not a date"}, {date, typed, "13.04.2025", "2025-04-13"},
		{date, typed, "Tue, March 4th, 2025", "2025-03-04"}, {date, typed, "4-Mar-25", "!four-digit year"},
		{date, typed, "20250304", "2025-03-04"}, {date, typed, "12345-01-01", "12345-01-01"}, {date, typed, "-0044-03-15", "-0044-03-15"},
		{date, typed, "2025-03-04 00:00", "2025-03-04"}, {date, typed, "2025-03-04 00:01", "!time of day"},
		{millis, typed, "1700000000", "!bare number"}, {millis, typed, "2025-03-04 12:05 AM", "2025-03-04T00:05:00"},
		{millis, typed, "2025-03-04T01:00:00.0001", "!lose digits"}, {millis, typed, "2025-03-04 01:00 EST", "!not a date"},
		{nanos, typed, "2025-03-04T01:00:00.5+05:30", "2025-03-03T19:30:00.500Z"}, {nanos, typed, "2300-01-01", "!out of range"},
		{nanos, typed, "1677-09-21T00:12:43.145224192Z", "1677-09-21T00:12:43.145224192Z"},
		{clock, typed, "3:04:05.25 pm", "15:04:05.250"}, {clock, typed, "24:00", "!time of day"},
		{span, typed, "1h30m", "5400000ms"}, {span, typed, "1 days 01:00:00.5", "90000500ms"}, {span, typed, "-0:01:00", "-60000ms"},
		{span, typed, "90", "!not a duration"}, {span, typed, "1:30", "!not a duration"}, {span, typed, "-1 day, 23:00:00", "!not a duration"},
		{arrow.BinaryTypes.Binary, typed, `\x00fF`, `\x00ff`}, {arrow.BinaryTypes.Binary, typed, "ab", `\x6162`},
		{&arrow.FixedSizeBinaryType{ByteWidth: 16}, typed, "00112233-4455-6677-8899-aabbccddeeff", `\x00112233445566778899aabbccddeeff`},
		{arrow.BinaryTypes.String, typed, "\xff", "!UTF-8"},
		{vector, comma, "[1.5, NaN]", `[1.5,"NaN"]`}, {vector, typed, "[1]", "!has 1 items, not 2"}, {vector, typed, "[1, 2", "!not valid JSON"},
		{record, typed, `{"M": [[1, "\ud83d\ude00"]]}`, `{"a":null,"m":{"1":"😀"}}`}, {record, typed, `{"b": 1}`, "!names no child"},
		{record, typed, `{"m": [[null, "x"]]}`, "!NULL key"}, {record, typed, `{"a": [], "a": []}`, "!twice"},
		{record, typed, `{"m": {"1": ` + strings.Repeat("[", 100), "!levels deep"},
	} {
		got := respell(c.t, c.style, c.in)
		if part, fails := strings.CutPrefix(c.want, "!"); got != c.want && (!fails || got[0] != '!' || !strings.Contains(got, part)) {
			t.Errorf("%q as %v: got %s, want %s", c.in, c.t, got, c.want)
		}
	}
}

func TestEveryHalfSurvives(t *testing.T) {
	for h := range uint16(0x7c00) {
		f, next := FromHalf(h), FromHalf(h+1)
		if ToHalf(f) != h || ToHalf(shortestHalf(f)) != h || ToHalf(-f) != h|0x8000 {
			t.Fatalf("%#x does not survive", h)
		}
		if tie := ToHalf((f + next) / 2); !math.IsInf(next, 0) && tie != h+h&1 {
			t.Fatalf("the tie above %#x rounds to %#x", h, tie)
		}
	}
}

func TestInference(t *testing.T) {
	for values, want := range map[string]string{
		"":                               "utf8",
		"1|-2":                           "int64",
		"1|007":                          "utf8",
		"1|+4912345":                     "utf8",
		"1|18446744073709551615":         "uint64",
		"-1|18446744073709551615":        "decimal(38, 0)",
		"1|2.5|NaN|1e-9":                 "float64",
		"9007199254740993|0.5":           "decimal(38, 1)",
		"9007199254740993|1e3":           "utf8",
		"0.12345678901234567890":         "decimal(38, 20)",
		"TRUE|false":                     "bool",
		"true|1":                         "utf8",
		"2025-03-04|2025-03-04 01:00":    "timestamp[us]",
		"2025-03-04T01:00:00.000000001Z": "timestamp[ns, tz=UTC]",
		"2025-03-04T01:00Z|2025-03-04":   "utf8",
		"[1, 2]|[0.5]":                   "list<item: float64, nullable>",
		"[draft]":                        "utf8",
		strings.Repeat("9", 39):          "utf8",
	} {
		var shape Shape
		for value := range strings.SplitSeq(values, "|") {
			shape.Add([]byte(value), Style{HumanWritten: true})
		}
		if got := shape.Type().String(); got != want {
			t.Errorf("%s: got %s, want %s", values, got, want)
		}
	}
}

// Whatever parses must be written in a form that parses to the same.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{"-1.5e1", "1,234.5", "2025-03-04T01:02:03.4Z", "3 Mar 2025", "1h 0:00:01", "[1,2]", `{"a":[1],"m":{"1":"\n"}}`} {
		f.Add(seed, byte(0))
	}
	f.Fuzz(func(t *testing.T, s string, mark byte) {
		style := Style{HumanWritten: true, Decimal: []byte{0, '.', ','}[mark%3]}
		for _, typ := range []arrow.DataType{i8, u64, f16, f64, date, clock, nanos, millis, span, money, hundreds, vector, record} {
			if once := respell(typ, style, s); once[0] != '!' && respell(typ, Style{}, once) != once {
				t.Errorf("%q as %v is %s, and then %s", s, typ, once, respell(typ, Style{}, once))
			}
		}
		var shape Shape
		shape.Add([]byte(s), style)
		if got := respell(shape.Type(), style, s); strings.HasPrefix(got, "!value") && got != s && !strings.Contains(got, "Decimal") && !strings.Contains(got, "DateOrder") &&
			!strings.Contains(got, "UTF-8") && !arrow.IsNested(shape.Type().ID()) {
			t.Errorf("%q does not fit the inferred %v: %s", s, shape.Type(), got)
		}
	})
}
