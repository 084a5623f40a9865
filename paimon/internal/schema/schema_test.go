package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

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
	for _, change := range [][2]string{{`"DOUBLE"`, `"STRING"`}, {`"DOUBLE"`, `"INT"`}, {`"TIMESTAMP(3)"`, `"TIMESTAMP_LTZ(3)"`}, {`"STRING"`, `"DATE"`}} {
		was, now := typeOf(t, change[0]), typeOf(t, change[1])
		if _, err := Fit(column.Nulls(was.Arrow, 1), was, now); !errors.Is(err, fault.ErrUnsupported) {
			t.Errorf("%v: got %v", change, err)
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
