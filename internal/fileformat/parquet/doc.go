// Package parquet reads and writes Apache Parquet files as Arrow batches.
//
// A file is a series of row groups and a footer:
//
//	"PAR1" | row group... | footer | footer length, 4 bytes | "PAR1"
//
// The footer, a Thrift struct in the compact protocol, holds the schema tree and
// the place of each column chunk: the values of one leaf of that tree in one row
// group. A chunk is an optional dictionary page and then data pages, each
// compressed on its own behind a Thrift header.
//
// Nesting is flattened into two small integers per entry of a leaf. The
// definition level counts the optional or repeated ancestors that are present,
// so only entries at the highest level have a value. The repetition level names
// the depth of the list that the entry continues; 0 starts a row. Here a "slot"
// is one element of the Arrow array of a node, whether NULL or not.
//
// The reader decodes pages straight into Arrow buffers and holds one page and
// one dictionary per leaf, so its memory follows the batch, not the row group.
// Types that Parquet cannot spell come from the footer's "ARROW:schema" entry.
package parquet

//go:generate go run -C ../../../tools/kernels . -out ../../internal/fileformat/parquet/asm_amd64.s -stubs ../../internal/fileformat/parquet/asm_amd64.go -pkg parquet
