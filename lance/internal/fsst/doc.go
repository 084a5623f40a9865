// Package fsst implements FSST, a compression for short strings, as Lance stores it.
//
// A table gives up to 255 symbols of one to eight bytes. A compressed value is a run of
// one-byte codes, each of which stands for a symbol. Code 255 is the escape: the byte
// after it stands for itself. Values are compressed separately, so any one of them can be
// decoded alone. With the symbols 0 = "http://" and 1 = ".com":
//
//	+---+-----+-----+---+
//	| 0 | 255 | 'x' | 1 |   is "http://x.com"
//	+---+-----+-----+---+
//
// A stored table of n symbols always takes 2312 bytes:
//
//	0    1       3      4        8               8+8n          8+9n     2312
//	+----+-------+------+--------+---------------+-------------+---------+
//	| n  | hints | used | "TSSF" | symbols       | lengths     | padding |
//	| u8 | 2     | u8   |        | 8 bytes each  | u8 each     |         |
//	+----+-------+------+--------+---------------+-------------+---------+
//
// The hints are for Lance's encoder, and no decoder reads them. If the low bit of "used"
// is clear, the values were left uncompressed. A symbol is padded to its eight bytes, so
// a decoder can copy all eight and then advance by the length.
//
// A Table decodes. It never changes, and may be shared between goroutines. So may a Code,
// which is a table that Encoder.Train has made. An Encoder is for one goroutine.
package fsst

//go:generate go run -C ../../../tools/kernels . -out ../../lance/internal/fsst/asm_amd64.s -stubs ../../lance/internal/fsst/asm_amd64.go -pkg fsst
