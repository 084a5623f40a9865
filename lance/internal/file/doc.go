// Package file reads and writes the container of Lance's file formats 2.0 to 2.2. It
// knows where the pages of each column are, and leaves their content to packages decode
// and encode.
//
// # Layout
//
// All integers are little-endian, and all offsets count from the start of the file.
//
//	+-----------------+
//	| page buffers    |  of all columns, in any order
//	+-----------------+
//	| global buffers  |  number 0 is a FileDescriptor: the schema and the row count
//	+-----------------+ <- A
//	| column metadata |  a ColumnMetadata message for each column
//	+-----------------+ <- B
//	| column table    |  u64 offset and u64 size of each of those messages
//	+-----------------+ <- C
//	| global table    |  u64 offset and u64 size of each global buffer
//	+-----------------+
//	| footer          |  40 bytes
//	+-----------------+
//
// The writer starts every buffer on a multiple of 64 bytes. The messages are protobuf,
// and package pb has their definitions. The footer is:
//
//	0       8       16      24        28        32      34      36       40
//	+-------+-------+-------+---------+---------+-------+-------+--------+
//	| A     | B     | C     | globals | columns | major | minor | "LANC" |
//	| u64   | u64   | u64   | u32     | u32     | u16   | u16   |        |
//	+-------+-------+-------+---------+---------+-------+-------+--------+
//
// The footer of format 2.0 states the version 0.3, although a manifest calls it 2.0.
//
// # Columns and pages
//
// A column's metadata lists its pages in row order. A page has a row count, the offset
// and size of each of its buffers, and a message that says how they are encoded: an
// ArrayEncoding in format 2.0, and a PageLayout from 2.1 on. Each column cuts its pages
// where it likes, so there are no row groups.
//
// # Reading
//
// Open reads the last 64 KiB, which hold all the metadata of most files, and reads again
// if A lies before them. A column's metadata is parsed when it is first asked for. Every
// offset and size is checked against the size of the file.
//
// A Reader may be shared between goroutines. A Writer is for one.
package file
