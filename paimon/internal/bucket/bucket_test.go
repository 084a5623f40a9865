package bucket

import (
	"errors"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

func function(t *testing.T, name string) (*Function, error) {
	t.Helper()
	s, err := schema.New([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, schema.Keys{}, map[string]string{"bucket-key": "id", optionFunction: name})
	if err != nil {
		t.Fatal(err)
	}
	return New(s)
}

// The hashes are those of Paimon's Java library. make interop-java covers the other types.
func TestBuckets(t *testing.T) {
	f, err := function(t, "default")
	if err != nil {
		t.Fatal(err)
	}
	keys := []arrow.Array{column.FromValues(arrow.PrimitiveTypes.Int64, []int64{1, 2, 3, 4})}
	for i, want := range []uint32{0x5759f99e, 0x4fe4bbf0, 0xd206e547, 0x564770ca} {
		general := murmur(row.AppendKey(nil, f.types, []row.Value{{Int: int64(i + 1)}})[4:])
		if got := f.Hashes(nil, keys)[i]; uint32(got) != want || got != general {
			t.Errorf("key %d hashes to %x and %x, not %x", i+1, uint32(got), uint32(general), want)
		}
	}
	if got := f.Buckets(nil, keys, 4); !slices.Equal(got, []int32{2, 0, 1, 2}) {
		t.Errorf("the buckets are %v", got)
	}
}

func TestOtherFunctions(t *testing.T) {
	f, err := function(t, "MOD")
	if err != nil {
		t.Fatal(err)
	}
	keys := []arrow.Array{column.FromValues(arrow.PrimitiveTypes.Int64, []int64{-1, 5, -8})}
	if got := f.Buckets(nil, keys, 4); !slices.Equal(got, []int32{3, 1, 0}) {
		t.Errorf("the buckets are %v", got)
	}
	if _, err := function(t, "hive"); !errors.Is(err, fault.ErrUnsupported) {
		t.Errorf("hive gives %v", err)
	}
}
