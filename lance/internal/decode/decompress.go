package decode

import (
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/lakegraft/graft/lance/internal/pb"
)

// The most that either format can expand a byte, which bounds a stated size.
const (
	maxLZ4Ratio  = 255
	maxZstdRatio = 1 << 15
)

const errCompressed = malformed("compressed bytes are unreadable")

// decompressor appends the decompressed form of src to dst.
type decompressor func(dst, src []byte) ([]byte, error)

func decompressorOf(compression *pb.BufferCompression) (decompressor, error) {
	switch compression.GetScheme() {
	case pb.CompressionScheme_COMPRESSION_ALGORITHM_LZ4:
		return decompressLZ4, nil
	case pb.CompressionScheme_COMPRESSION_ALGORITHM_ZSTD:
		return decompressZstd, nil
	}
	return nil, unsupported("the compression scheme " + compression.GetScheme().String())
}

// decompressLZ4 reads a u32 size and a bare block.
func decompressLZ4(dst, src []byte) ([]byte, error) {
	if len(src) < 4 || int(le.Uint32(src)) > maxLZ4Ratio*len(src) {
		return dst, errCompressed
	}
	out := extend(&dst, int(le.Uint32(src)))
	if len(out) == 0 {
		return dst, nil
	}
	if n, err := lz4.UncompressBlock(src[4:], out); err != nil || n != len(out) {
		return dst, errCompressed
	}
	return dst, nil
}

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(1<<32))
})

// decompressZstd reads a u64 size and a frame. Early files of format 2.0 have the
// frame alone.
func decompressZstd(dst, src []byte) ([]byte, error) {
	decoder, err := zstdDecoder()
	if err != nil || len(src) == 0 {
		return dst, err
	}
	var header zstd.Header
	sized := header.Decode(src) != nil || header.Skippable
	size := header.FrameContentSize
	if sized {
		if len(src) < 8 {
			return dst, errCompressed
		}
		size, src = le.Uint64(src), src[8:]
		if header.Decode(src) != nil || header.HasFCS && header.FrameContentSize != size {
			return dst, errCompressed
		}
	}
	if size > maxZstdRatio*uint64(len(src)) {
		return dst, errCompressed
	}
	out, err := decoder.DecodeAll(src, reserve(dst, int(min(size, maxBytes))))
	if err != nil || sized && uint64(len(out)-len(dst)) != size {
		return dst, errCompressed
	}
	return out, nil
}
