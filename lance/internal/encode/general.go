package encode

import (
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// scheme is the compression that a field's metadata asks for.
type scheme string

const (
	schemeAuto scheme = ""
	schemeNone scheme = "none"
	schemeLZ4  scheme = "lz4"
	schemeZstd scheme = "zstd"
)

func parseScheme(name string) scheme {
	if s := scheme(strings.ToLower(name)); s == schemeNone || s.compresses() {
		return s
	}
	return schemeAuto
}

func (s scheme) compresses() bool { return s == schemeLZ4 || s == schemeZstd }

// compressor applies the general-purpose algorithms. It makes each on first use.
type compressor struct {
	zstd *zstd.Encoder
	lz4  *lz4.Compressor
}

// append adds the size of src and then its compressed form: a u32 and an LZ4
// block, or a u64 and a zstd frame.
func (c *compressor) append(s scheme, dst, src []byte) []byte {
	if s == schemeZstd {
		if c.zstd == nil {
			c.zstd = must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
				zstd.WithZeroFrames(true), zstd.WithWindowSize(2<<20)))
		}
		return c.zstd.EncodeAll(src, le.AppendUint64(dst, uint64(len(src))))
	}
	if c.lz4 == nil {
		c.lz4 = new(lz4.Compressor)
	}
	bound := lz4.CompressBlockBound(len(src))
	dst = slices.Grow(le.AppendUint32(dst, uint32(len(src))), bound)
	return dst[:len(dst)+must(c.lz4.CompressBlock(src, dst[len(dst):][:bound]))]
}

// must is for calls that fail only on wrong options or too small a buffer.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
