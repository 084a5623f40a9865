package jsonb

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/lakegraft/graft/internal/base/fault"
)

// Each case is text, its stored form, and how that prints if not as the text.
var cases = [][3]string{
	// As pylance 15 stores and prints them.
	{"null", "2000000000000000"},
	{"true", "2000000040000000"},
	{"false", "2000000030000000"},
	{"-0", "200000002000000100", "0"},
	{"-0.0", "2000000020000009608000000000000000"},
	{"255", "200000002000000250ff"},
	{"256", "2000000020000003500100"},
	{"-128", "20000000200000024080"},
	{"-129", "200000002000000340ff7f"},
	{"-40000", "200000002000000540ffff63c0"},
	{"18446744073709551615", "200000002000000950ffffffffffffffff"},
	{"1.50", "2000000020000009603ff8000000000000", "1.5"},
	{"1E-7", "2000000020000009603e7ad7f29abcaf48", "1e-7"},
	{"1e15", "200000002000000960430c6bf526340000", "1000000000000000.0"},
	{"1e16", "2000000020000009604341c37937e08000", "1e+16"},
	{"0.00001", "2000000020000009603ee4f8b588e368f1"},
	{`"a\u00e9\n\u0001\/\b\f\ud83d\ude00"`, "200000001000000c61c3a90a012f080cf09f9880", `"aé\n\u0001/\b\f😀"`},
	{`"\ud83dx"`, "20000000100000075c756438336478", `"\\ud83dx"`},
	{" [ ] ", "80000000", "[]"},
	{`[1,[2],{"a":null},"x"]`, "80000004200000025000000a5000000d100000015001800000012000000250024000000110000001000000006178"},
	{
		`{"b":1,"a":2,"aa":true,"B":[]}`,
		"40000004100000011000000110000002100000015000000420000002400000002000000242616161628000000050025001",
		`{"B":[],"a":2,"aa":true,"b":1}`,
	},
	// Values that Lance would round, or print as null.
	{"NaN", "200000002000000110"},
	{"-Infinity", "200000002000000130", "-1e999"},
	{"18446744073709551616", "2000000020000012700000000000000001000000000000000000"},
	{"-0.10000000000000001", "200000002000000a70ffdc790d903effff11"},
}

func TestKnownValues(t *testing.T) {
	var e Encoder
	for _, c := range cases {
		stored, err := e.Append(nil, []byte(c[0]))
		if got := hex.EncodeToString(stored); err != nil || got != c[1] {
			t.Errorf("%s is stored as %s, %v; want %s", c[0], got, err, c[1])
		}
		want := c[2]
		if want == "" {
			want = c[0]
		}
		if text, err := AppendText(nil, stored); err != nil || string(text) != want {
			t.Errorf("%s prints as %s, %v; want %s", c[0], text, err, want)
		}
	}
}

func TestInvalidText(t *testing.T) {
	var e Encoder
	for _, text := range []string{
		"", "[1,]", "[,1]", "[1 2]", "{a:1}", `{"a" 1}`, `{"a":1,"a":2}`, "01", "1.", "1e", "-", "+1", `"a`, `"\x"`, `"\u12"`,
		"\"\t\"", "\"\xff\"", "1 1", "nul", strings.Repeat("[", MaxDepth+1) + strings.Repeat("]", MaxDepth+1),
	} {
		if _, err := e.Append(nil, []byte(text)); !errors.Is(err, fault.ErrInput) {
			t.Errorf("%.20q: got %v", text, err)
		}
	}
}

func TestMessagesNameTheByte(t *testing.T) {
	var e Encoder
	for text, want := range map[string]string{
		"01":        "the end of the value at byte 2",
		"[1 2]":     "',' or ']' at byte 4",
		`{"a":1 2}`: "',' or '}' at byte 8",
		"{a:1}":     "a key in double quotes at byte 2",
		`{"a" 1}`:   "':' at byte 6",
		`"\x"`:      "an escape sequence at byte 3",
		`"a`:        "a closing quote at byte 3",
		"1.e1":      "a digit at byte 3",
		"[1,]":      "a value at byte 4",
	} {
		if _, err := e.Append(nil, []byte(text)); err == nil || err.Error() != "invalid JSON: expected "+want {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func FuzzAppend(f *testing.F) {
	for _, c := range cases {
		f.Add([]byte(c[0]))
	}
	f.Add([]byte(strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth)))
	f.Fuzz(func(t *testing.T, text []byte) {
		var e Encoder
		stored, err := e.Append(nil, text)
		if err != nil {
			return
		}
		if !json.Valid(text) && !bytes.Contains(text, []byte("NaN")) && !bytes.Contains(text, []byte("Infinity")) {
			t.Fatal("accepted invalid JSON")
		}
		printed, err := AppendText(nil, stored)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := e.Append(nil, printed); err != nil || !bytes.Equal(again, stored) {
			t.Fatalf("%x prints as %s, which is stored as %x, %v", stored, printed, again, err)
		}
	})
}

func FuzzAppendText(f *testing.F) {
	for _, c := range cases {
		stored, _ := hex.DecodeString(c[1])
		f.Add(stored)
		f.Add(stored[:len(stored)-1])
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		text, err := AppendText(nil, stored)
		if err == nil && !json.Valid(text) && !bytes.Contains(text, []byte("NaN")) {
			t.Fatalf("printed invalid JSON %s", text)
		}
	})
}
