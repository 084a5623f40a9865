package meta

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func stored(pattern string) (files [][]byte) {
	for _, path := range must(filepath.Glob("../../testdata/warehouse/db.db/" + pattern)) {
		files = append(files, must(os.ReadFile(path)))
	}
	return files
}

// roundTrip checks that whatever can be read can be written without loss.
func roundTrip[T any](t *testing.T, c Container[T], data []byte) {
	records, _, err := c.Decode(data)
	if err != nil {
		return
	}
	if again, unknown, err := c.Decode(must(c.Encode(records))); err != nil || unknown != "" || len(again) != len(records) {
		t.Fatalf("got %+v, %q, %v, want %+v", again, unknown, err, records)
	}
}

// uncompressed lets the fuzzer reach the records.
func uncompressed(data []byte) []byte {
	var out bytes.Buffer
	r := must(ocf.NewReader(bytes.NewReader(data)))
	w := must(ocf.NewWriter(&out, r.Schema()))
	for record := new(any); r.Decode(record) == nil; {
		must(0, w.Encode(*record))
	}
	must(0, w.Close())
	return out.Bytes()
}

func FuzzContainers(f *testing.F) {
	for _, data := range stored("types/manifest/*") {
		f.Add(uncompressed(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		roundTrip(t, Lists, data)
		roundTrip(t, Manifests, data)
		roundTrip(t, IndexManifests, data)
	})
}

func TestRewriteKeepsEveryField(t *testing.T) {
	generic := func(data []byte) (record any) {
		must(0, must(ocf.NewReader(bytes.NewReader(data))).Decode(&record))
		return record
	}
	same := func(was, now []byte) {
		if a, b := generic(was), generic(now); !reflect.DeepEqual(a, b) {
			t.Errorf("%v became %v", a, b)
		}
	}
	manifests, indexes := stored("*/manifest/manifest-????????-*"), stored("*/manifest/index-manifest-*")
	for _, data := range manifests {
		records, _, err := Manifests.Decode(data)
		same(data, must(Manifests.Encode(must(records, err))))
	}
	for _, data := range indexes {
		records, _, err := IndexManifests.Decode(data)
		same(data, must(IndexManifests.Encode(must(records, err))))
	}
	if len(manifests) == 0 || len(indexes) == 0 {
		t.Fatal("no fixtures")
	}
}

// Java makes items optional too, and newer writers add fields.
func TestOtherSchemas(t *testing.T) {
	vector := record("DeletionVectorMeta", "f0:string", "f1:int", "f2:int", "_CARDINALITY:?long")
	text := strings.Replace(IndexManifests.text, vector, `["null",`+vector+`]`, 1)
	for want, extra := range map[string]any{"": nil, "_NEW": int32(1)} {
		var out bytes.Buffer
		w := must(ocf.NewWriter(&out, avro.MustParse(`["null",`+strings.TrimSuffix(text, "]}")+`,{"name":"_NEW","type":["null","int"]}]}]`)))
		must(0, w.Encode(map[string]any{
			"_VERSION": 1, "_KIND": 0, "_PARTITION": []byte{}, "_BUCKET": 0, "_INDEX_TYPE": DeletionVectors, "_FILE_NAME": "index", "_FILE_SIZE": 9, "_ROW_COUNT": 1,
			"_DELETIONS_VECTORS_RANGES": []any{map[string]any{"f0": "data", "f1": 1, "f2": 2}}, "_NEW": extra,
		}))
		must(0, w.Close())
		if got, unknown, err := IndexManifests.Decode(out.Bytes()); err != nil || unknown != want || Items(got[0].Vectors)[0] != (Vector{"data", 1, 2, nil}) {
			t.Errorf("got %+v, %q, %v", got, unknown, err)
		}
	}
}

func FuzzVector(f *testing.F) {
	for _, wide := range []bool{false, true} {
		deleted := roaring.BitmapOf(1, 2, 3, 4, 5, 9, 1<<20)
		file, v, _ := AppendVector(nil, "data", deleted, wide)
		start, end := v.Span(int64(len(file)))
		if !must(ParseVector(file[start:end])).Equals(deleted) {
			f.Fatal("a vector changed")
		}
		f.Add(file[1:])
		f.Add(file[5 : len(file)-4])
	}
	f.Fuzz(func(_ *testing.T, data []byte) {
		_, _ = ParseVector(data)
		if deleted, err := parseBody(data); err == nil && !deleted.IsEmpty() {
			deleted.Contains(deleted.Maximum())
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add(stored("types/snapshot/snapshot-3")[0])
	f.Fuzz(func(t *testing.T, data []byte) {
		if s, err := ParseSnapshot(data); err == nil && s.ID == 0 {
			t.Fatal("version 0 was accepted")
		}
	})
}
