package parquet

import (
	"bytes"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec compresses the pages that a Writer writes.
type Codec struct {
	id int
	// maySkipSearch lets a compressor do without the search for repeats.
	maySkipSearch bool
	// encode may use the memory of dst, which is empty.
	encode func(dst, page []byte) []byte
}

var snappyCodec = Codec{codecSnappy, false, func(dst, page []byte) []byte { return s2.EncodeSnappy(dst[:cap(dst)], page) }}

// CodecNamed returns "none", "snappy", "gzip", "lz4" or "zstd", the last at a level.
func CodecNamed(name string, zstdLevel int) (Codec, bool) {
	switch name {
	case "none", "uncompressed":
		return Codec{codecNone, false, func(dst, page []byte) []byte { return append(dst, page...) }}, true
	case "snappy":
		return snappyCodec, true
	case "gzip":
		return Codec{codecGzip, false, compressGzip}, true
	case "lz4", "lz4_raw":
		return Codec{codecLZ4, false, compressLZ4}, true
	case "zstd":
		pool := &zstdEncoders[zstd.EncoderLevelFromZstd(zstdLevel)]
		return Codec{codecZstd, zstdLevel <= 1, func(dst, page []byte) []byte {
			encoder, ok := pool.Get().(*zstd.Encoder)
			if !ok { // the options are constant, and valid
				encoder, _ = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(zstdLevel)),
					zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithWindowSize(2*pageBytes), zstd.WithAllLitEntropyCompression(true))
			}
			defer pool.Put(encoder)
			return encoder.EncodeAll(page, dst)
		}}, true
	}
	return Codec{}, false
}

var zstdEncoders [zstd.SpeedBestCompression + 1]sync.Pool

// Writing to memory cannot fail.
func compressGzip(dst, page []byte) []byte {
	out := bytes.NewBuffer(dst)
	w := gzip.NewWriter(out)
	_, _ = w.Write(page)
	_ = w.Close()
	return out.Bytes()
}

// Given room for the worst case, compression cannot fail.
func compressLZ4(dst, page []byte) []byte {
	dst = slices.Grow(dst, lz4.CompressBlockBound(len(page)))
	n, _ := lz4.CompressBlock(page, dst[:cap(dst)], nil)
	return dst[:n]
}
