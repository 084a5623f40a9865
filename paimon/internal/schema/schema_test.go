package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
)

func typeOf(t *testing.T, text string) (parsed *Type) {
	if err := json.Unmarshal([]byte(text), &parsed); err != nil {
		t.Fatal(text, err)
	}
	return parsed
}

func TestSpellingsOfJava(t *testing.T) {
	for text, want := range map[string]string{
		`"VARCHAR(10) NOT NULL"`:                       "utf8 false",
		`"TIMESTAMP(4) WITH LOCAL TIME ZONE NOT NULL"`: "timestamp[us, tz=UTC] false",
		`"TIMESTAMP"`:           "timestamp[us] true",
		`"DECIMAL(7)"`:          "decimal(7, 0) true",
		`"GEOMETRY(OGC:CRS84)"`: "<nil> true",
		`{"type":"MULTISET NOT NULL","element":"INT"}`: "map<int32, int32, items_non_nullable> false",
		`{"type":"ARRAY","element":"GEOMETRY"}`:        "<nil> true",
	} {
		if parsed := typeOf(t, text); fmt.Sprint(parsed.Arrow, parsed.Nullable) != want {
			t.Errorf("%s is %v, want %s", text, parsed, want)
		}
	}
}

func TestDoubtfulChangesOfTypeAreRefused(t *testing.T) {
	for _, change := range [][2]string{{`"TIMESTAMP_LTZ(3)"`, `"STRING"`}, {`"INT"`, `"DATE"`}, {`"TIMESTAMP(3)"`, `"TIMESTAMP_LTZ(3)"`}, {`"STRING"`, `{"type":"ARRAY","element":"INT"}`}} {
		was, now := typeOf(t, change[0]), typeOf(t, change[1])
		if _, err := Fit(column.Nulls(was.Arrow, 1), was, now); !errors.Is(err, fault.ErrUnsupported) {
			t.Errorf("%v: got %v", change, err)
		}
	}
}

// The results are those of Paimon's Java library. interop/java/test_java_types.py tries every pair of types.
func TestChangesOfType(t *testing.T) {
	for _, c := range []struct{ was, now, stored, want string }{
		{"INT", "TINYINT", `[383, null, -129]`, `[127, null, 127]`},
		{"DOUBLE", "SMALLINT", `[-1.9, 1e30]`, `[-1, -1]`},
		{"DOUBLE", "STRING", `[1, 0.00025, 12345678.5]`, `["1.0", "2.5E-4", "1.23456785E7"]`},
		{"DECIMAL(5, 3)", "DECIMAL(4, 2)", `["1.005", "-1.005"]`, `["1.01", "-1.01"]`},
		{"STRING", "CHAR(2)", `["ééé", "a", null]`, `["éé", "a ", null]`},
		{"STRING", "BOOLEAN", `["Yes", null, "0"]`, `[true, null, false]`},
		{"TIMESTAMP(6)", "DATE", `[-1]`, `["1969-12-31"]`},
		{"STRING", "INT", `["one"]`, ""},
		{"DOUBLE", "STRING", `[2e23]`, ""},
		{"INT", "DECIMAL(2, 0)", `[100]`, ""},
	} {
		was, now := typeOf(t, `"`+c.was+`"`), typeOf(t, `"`+c.now+`"`)
		parse := func(of *Type, text string) arrow.Array {
			a, _, err := array.FromJSON(memory.DefaultAllocator, of.Arrow, strings.NewReader(text))
			if err != nil {
				t.Fatal(err)
			}
			return a
		}
		got, err := Fit(parse(was, c.stored), was, now)
		if c.want == "" && !errors.Is(err, fault.ErrUnsupported) || c.want != "" && (err != nil || !array.Equal(got, parse(now, c.want))) {
			t.Errorf("%v: got %v and %v", c, got, err)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"30": 30, "128 mb": 128 << 20, "2KB": 2048, "1 gibibytes": 1 << 30, "60 b": 60, "much": -1, "1 tb": 1 << 40, "1 mib": -1} {
		if got := (&Schema{Options: map[string]string{"size": text}}).Number("size", -1); got != want {
			t.Errorf("%q is %d, want %d", text, got, want)
		}
	}
}

func FuzzSchema(f *testing.F) {
	text, err := os.ReadFile("../../testdata/warehouse/db.db/types/schema/schema-0")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		s, err := Parse(text)
		if err != nil {
			return
		}
		for _, field := range s.Fields {
			field.Stored()
		}
		if wider, err := s.Extend([]arrow.Field{{Name: "new", Type: arrow.Null}}); err == nil && wider.Equals(s) {
			t.Fatal("a wider schema is the same")
		}
	})
}
