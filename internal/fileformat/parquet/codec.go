package parquet

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/lakegraft/graft/internal/base/fault"
)

// Compression codecs.
const (
	codecNone = iota
	codecSnappy
	codecGzip
	codecLZO
	codecBrotli
	codecHadoopLZ4
	codecZstd
	codecLZ4
)

var errPageSize = errors.New("a page does not decompress to its stated size")

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(math.MaxInt32), zstd.WithDecodeAllCapLimit(true))
})

// decompress expands src to size bytes, in buffer if that is large enough. A size
// that the codec cannot reach from src is refused before it is allocated.
func decompress(codec int, buffer, src []byte, size int) (out []byte, err error) {
	reaches := func(ratio int) bool { return size/ratio <= len(src) }
	switch {
	case size == 0:
		return buffer[:0], nil
	case codec == codecNone:
		out = resize(buffer, len(src))
		copy(out, src)
	case codec == codecSnappy && reaches(32):
		out = resize(buffer, size)
		err = unsnappy(out, src)
	case codec == codecZstd && reaches(1<<15):
		var decoder *zstd.Decoder
		decoder, err = zstdDecoder()
		if err == nil {
			out, err = decoder.DecodeAll(src, resize(buffer, size+16)[:0])
		}
	case (codec == codecLZ4 || codec == codecHadoopLZ4) && reaches(256):
		// Early writers put a bare block under Hadoop's codec number.
		out = resize(buffer, size)
		if codec == codecLZ4 || !hadoopLZ4(out, src) {
			var n int
			n, err = lz4.UncompressBlock(src, out)
			out = out[:n]
		}
	case codec == codecGzip:
		var r io.Reader
		r, err = gzip.NewReader(bytes.NewReader(src))
		if err == nil {
			out, err = readUpTo(buffer, r, size)
		}
	case codec == codecBrotli:
		out, err = readUpTo(buffer, brotli.NewReader(bytes.NewReader(src)), size)
	case codec == codecLZO:
		return nil, fault.Unsupported("LZO compression is not supported; write the file with snappy or zstd")
	case codec < codecNone || codec > codecLZ4:
		return nil, fault.Unsupported("compression codec %d is not supported; write the file with snappy or zstd", codec)
	}
	if err != nil || len(out) != size {
		return nil, errPageSize
	}
	return out, nil
}

func readUpTo(buffer []byte, r io.Reader, size int) ([]byte, error) {
	out := bytes.NewBuffer(buffer[:0])
	_, err := out.ReadFrom(io.LimitReader(r, int64(size)+1))
	return out.Bytes(), err
}

// hadoopLZ4 fills out from blocks that each follow two big-endian sizes.
func hadoopLZ4(out, src []byte) bool {
	for len(src) >= 8 {
		plain, packed := int64(binary.BigEndian.Uint32(src)), int64(binary.BigEndian.Uint32(src[4:]))
		src = src[8:]
		if plain > int64(len(out)) || packed > int64(len(src)) {
			return false
		}
		if n, err := lz4.UncompressBlock(src[:packed], out[:plain]); err != nil || int64(n) != plain {
			return false
		}
		out, src = out[plain:], src[packed:]
	}
	return len(out) == 0 && len(src) == 0
}
