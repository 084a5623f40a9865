//go:build !amd64 || purego

package parquet

func unpackIndices(dst []uint32, src []byte, bit, width int) uint32 {
	return unpackGo(dst, src, bit, width)
}
