// Package parquet reads and writes Apache Parquet files as Arrow batches.
//
// # Layout
//
// Fixed-width integers are little-endian. A file is a series of row groups and a footer:
//
//	+--------+-----------+-----------+-----+--------+-------------+--------+
//	| "PAR1" | row group | row group | ... | footer | footer size | "PAR1" |
//	|        |           |           |     |        | u32         |        |
//	+--------+-----------+-----------+-----+--------+-------------+--------+
//
// The footer holds the schema tree, and the offset and size of each column chunk: the
// values of one leaf of that tree in one row group. A chunk is a series of pages, each
// compressed on its own behind a header:
//
//	+-----------------------+--------------------+--------------------+-----+
//	| [header | dictionary] | header | data page | header | data page | ... |
//	+-----------------------+--------------------+--------------------+-----+
//
// A header states the kind of page, its sizes before and after compression, its number of
// entries, its encoding and perhaps a CRC-32. Headers and the footer are Thrift structs in
// the compact protocol (thrift.go, meta.go). A data page has one of two versions:
//
//	   +------+--------------+------+--------------+--------+
//	1  | size | rep levels   | size | def levels   | values |   all compressed
//	   | u32  |              | u32  |              |        |
//	   +------+--------------+------+--------------+--------+
//
//	   +------------+------------+--------+   only the values are compressed, and
//	2  | rep levels | def levels | values |   the header has the levels' sizes
//	   +------------+------------+--------+
//
// A leaf outside all lists has no repetition levels, and one that can never be absent has
// no definition levels. The writer writes version 1.
//
// # Levels
//
// Nesting is flattened into two small integers for each entry of a leaf. The definition
// level counts the optional or repeated nodes on the leaf's path that are present, so only
// entries at the highest level have a value. The repetition level names the depth of the
// list that the entry continues, and 0 starts a row. For a list of integers:
//
//	row       repetition  definition  value
//	[7, 8]    0           3           7
//	          1           3           8
//	[NULL]    0           2           none
//	[]        0           1           none
//	NULL      0           0           none
//
// In this package a "slot" is one element of the Arrow array of a node, NULL or not.
//
// # Encodings
//
// Levels and dictionary indices are stored as runs (hybrid.go). A run starts with a varint:
//
//	+-----------------+----------------------------------------+
//	| count << 1      | one value, padded to whole bytes       |  repeated
//	+-----------------+----------------------------------------+
//	| groups << 1 | 1 | 8 values a group, low bits first       |  bit-packed
//	+-----------------+----------------------------------------+
//
// Indices follow one byte that gives their width in bits. Plain values lie one after
// another: a byte array behind its u32 size, and a boolean as one bit. The reader also
// knows the delta encodings (delta.go) and byte stream split (values.go).
//
// # Statistics
//
// The writer gives each chunk outside all lists a count of NULLs, and a lower and an upper
// bound in the order of its type (statistics.go, order.go). It finds them in each page's
// plain values, or in the dictionary. A chunk with a NaN has no bounds. The reader prunes
// nothing by statistics, and keeps them only for the row groups that a writer copies.
//
// # Memory
//
// The reader decodes pages straight into Arrow buffers. It holds one page and one
// dictionary for each leaf, so its memory follows the batch and not the row group. A page
// that is too large for that goes to a temporary file (spill.go). The writer holds one
// compressed row group. Types that Parquet cannot express come from the footer's
// "ARROW:schema" entry.
//
// A File may be shared between goroutines. A Cursor or a Writer is for one.
package parquet

//go:generate go run -C ../../../tools/kernels . -out ../../internal/fileformat/parquet/asm_amd64.s -stubs ../../internal/fileformat/parquet/asm_amd64.go -pkg parquet
