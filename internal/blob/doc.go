// Package blob is what the engine, the sources and the table formats agree on about blob
// columns: columns whose values, the payloads, lie outside a file's pages and may be far
// larger than memory. docs/blobs.md describes them for users.
//
// # Two ways to read
//
// A blob column has one Arrow type, which is large binary in version 1 and a struct of
// data, uri, position and size in version 2. Read by value, the binary or the struct's data
// holds the payload. Read by reference, it holds a short stand-in instead:
//
//	+----------+------+----------+------+------------+------------+--------+------+
//	| marker   | kind | position | size | base       | store size | store  | name |
//	| 16 bytes | u8   | i64      | i64  | u32        | u32        |        |      |
//	+----------+------+----------+------+------------+------------+--------+------+
//
// The type stays the same, so references are gathered, spilled and sent between processes
// like any other value, and one array may mix them with payloads. The writer of a blob column
// streams the bytes that each names (stream.go). Two rules keep that safe.
//
// The marker is drawn at random for each operation and is stored in no table. So no content
// of a table or a source can pass for a reference, and make graft read a file.
//
// A column is read by reference only for expressions that test it for NULL, or hand it
// on whole to another blob column (usage.go). So a reference is never compared, shown or
// stored as if it were the payload.
//
// A BLOB column of a Paimon table is shown as one of version 1.
//
// # URIs
//
// A blob of version 2 may name an object outside the table. graft opens such an object only
// if it lies in the folder that the user has named for ingesting (rules.go).
package blob
