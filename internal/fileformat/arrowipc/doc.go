// Package arrowipc turns Arrow data from outside, whether in the IPC file or stream format
// or behind a RecordReader, into batches that are checked, of plain types, of bounded size
// and in garbage-collected memory.
//
// # Layout
//
// Integers are little-endian. Both formats are made of messages:
//
//	+------------+---------------+-------------------------+------------------+
//	| 0xffffffff | metadata size | metadata                | body             |
//	|            | u32           | a FlatBuffer, padded    | the arrays' own  |
//	|            |               | to a multiple of 8      | buffers          |
//	+------------+---------------+-------------------------+------------------+
//
// The metadata states the kind of message, the size of the body, and where each buffer
// lies in it. Early writers leave out the first four bytes. A stream is a schema, then
// dictionaries and record batches, and then a metadata size of 0:
//
//	+--------+-----------------------------+-----------------------+
//	| schema | dictionary or batch ...     | 0xffffffff 0x00000000 |
//	+--------+-----------------------------+-----------------------+
//
// The format lets a stream stop without that marker. This package refuses one that does,
// since a writer that crashed leaves the same. A file is a stream and a footer, which is a
// FlatBuffer with the schema and the offset of each dictionary and batch:
//
//	+--------------+--------+--------+-------------+----------+
//	| "ARROW1\0\0" | stream | footer | footer size | "ARROW1" |
//	|              |        |        | u32         |          |
//	+--------------+--------+--------+-------------+----------+
//
// # Splits
//
// Open cuts a file into runs of record batches, which can be read side by side (split.go).
// A footer lists the batches. Those of a stream are found by going from header to header.
//
// # Checks
//
// The Arrow library does the decoding, but it allocates by the lengths that the metadata
// states, and a process cannot recover from running out of memory. So each message is
// framed here (message.go) and its FlatBuffer checked (verify.go) before the library sees
// it. Afterwards the arrays are validated and cut to size (import.go).
package arrowipc
