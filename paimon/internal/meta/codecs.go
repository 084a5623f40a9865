package meta

import (
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"math"
)

// ErrCodec means that a file is compressed in a way that Paimon allows, and that
// graft does not read.
var ErrCodec = errors.New("graft does not read manifests that are compressed with xz")

// readOnly is the part of an Avro codec that graft has no use for.
type readOnly struct{}

func (readOnly) Compress([]byte) ([]byte, error) { return nil, errors.ErrUnsupported }
func (readOnly) Close() error                    { return nil }

type bzip2Codec struct{ readOnly }

func (bzip2Codec) Name() string { return "bzip2" }

func (c bzip2Codec) Decompress(block []byte) ([]byte, error) {
	return c.DecompressBounded(block, math.MaxInt32)
}

// DecompressBounded is what the Avro reader calls, with its limit on a block.
func (bzip2Codec) DecompressBounded(block []byte, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(bzip2.NewReader(bytes.NewReader(block)), limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("a block holds more than %d bytes", limit)
	}
	return data, err
}

// xzCodec tells a sound file that graft cannot read from a damaged one.
type xzCodec struct{ readOnly }

func (xzCodec) Name() string                      { return "xz" }
func (xzCodec) Decompress([]byte) ([]byte, error) { return nil, ErrCodec }
