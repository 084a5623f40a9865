package meta

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

// Container reads and writes Avro files of one kind of record.
type Container[T any] struct {
	text   string
	schema func() *avro.Schema
}

func container[T any](text string) Container[T] {
	return Container[T]{text, sync.OnceValue(func() *avro.Schema { return avro.MustParse(text) })}
}

// codec is shared, since making one takes longer than a manifest does.
var codec = sync.OnceValue(func() ocf.Codec {
	return ocf.NopCloser(ocf.MustZstdCodec([]zstd.EOption{zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(128 << 10)}, nil))
})

// Encode returns a file.
func (c Container[T]) Encode(records []T) ([]byte, error) {
	var out bytes.Buffer
	w, err := ocf.NewWriter(&out, c.schema(), ocf.WithCodec(codec()), ocf.WithSchema(c.text))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(records) && err == nil; i++ {
		err = w.Encode(&records[i])
	}
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

// Decode reads a file by the names of its fields. It also returns the name of a
// field that has a value and no place in T, which a rewrite would lose.
func (c Container[T]) Decode(data []byte) (records []T, unknown string, err error) {
	err = eachRecord(data, func(r *ocf.Reader) error {
		var record T
		err := r.Decode(&record)
		if err == nil {
			records = append(records, record)
		}
		return err
	})
	if err == nil {
		return records, "", nil
	}
	records = nil
	err = eachRecord(data, func(r *ocf.Reader) error {
		var tree any
		if err := r.Decode(&tree); err != nil {
			return err
		}
		c.dropUnknown(tree, &unknown)
		encoded, err := c.schema().Encode(tree)
		if err == nil {
			records = append(records, *new(T))
			_, err = c.schema().Decode(encoded, &records[len(records)-1])
		}
		return err
	})
	return records, unknown, err
}

func eachRecord(data []byte, decode func(*ocf.Reader) error) error {
	r, err := ocf.NewReader(bytes.NewReader(data), ocf.WithCodec(codec()), ocf.WithCodec(bzip2Codec{}), ocf.WithCodec(xzCodec{}))
	if err != nil {
		return err
	}
	defer r.Close()
	for err == nil {
		err = decode(r)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c Container[T]) dropUnknown(tree any, unknown *string) {
	switch tree := tree.(type) {
	case []any:
		for _, item := range tree {
			c.dropUnknown(item, unknown)
		}
	case map[string]any:
		for name, value := range tree {
			if strings.Contains(c.text, `"name":"`+name+`"`) {
				c.dropUnknown(value, unknown)
				continue
			}
			delete(tree, name)
			if value != nil {
				*unknown = name
			}
		}
	}
}

// record spells an Avro record. Each field is a name, a colon and a type, which a
// leading ? makes optional.
func record(name string, fields ...string) string {
	for i, f := range fields {
		name, t, _ := strings.Cut(f, ":")
		t, optional := strings.CutPrefix(t, "?")
		if t[0] != '{' {
			t = `"` + t + `"`
		}
		if optional {
			t = `["null",` + t + `],"default":null`
		}
		fields[i] = `{"name":"` + name + `","type":` + t + `}`
	}
	return `{"type":"record","name":"` + name + `","fields":[` + strings.Join(fields, ",") + `]}`
}

func arrayOf(items string) string { return `{"type":"array","items":` + items + `}` }
