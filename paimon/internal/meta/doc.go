// Package meta reads and writes the metadata files of a Paimon table.
//
// # The tree of files
//
// A version of a table is the file snapshot/snapshot-N. All else hangs from it:
//
//	Snapshot (JSON)
//	  |
//	  +- base manifest list --+-> Manifest ... -> Entry ... -> data file
//	  +- delta manifest list -+
//	  |
//	  +- index manifest -> IndexFile ... -> deletion vectors, or a global index
//
// The base list names the manifests of earlier commits, and the delta list those of this
// one. An Entry adds or removes one data file, so the table's files are what remains once
// all entries are applied in order. Partitions and statistics inside these records are
// binary rows, which package row describes.
//
// # Avro files
//
// Lists, manifests and index manifests are Avro object containers:
//
//	+-----------+-----------------------+----------+---------+
//	| "Obj\x01" | schema and codec name | sync     | blocks  |
//	|           | an Avro map           | 16 bytes | ...     |
//	+-----------+-----------------------+----------+---------+
//
//	       +---------+--------+--------------------+----------+
//	block  | records | bytes  | compressed records | sync     |
//	       | varint  | varint |                    | 16 bytes |
//	       +---------+--------+--------------------+----------+
//
// This package writes them with zstd, and reads their fields by name. Paimon's Java
// library checks some fields by position, so the order of the fields in manifest.go is
// part of the format.
//
// # Deletion vectors
//
// A deletion vector is the set of the deleted positions of one data file. An index file
// holds several, and its IndexFile has a Vector with the offset and length of each.
//
//	+----+--------+--------+-----+            +--------+------+----------------+
//	| 1  | vector | vector | ... |    vector  | size   | body | CRC-32 of body |
//	| u8 |        |        |     |            | u32 BE |      | u32 BE         |
//	+----+--------+--------+-----+            +--------+------+----------------+
//
// The size is that of the body, which has one of two forms:
//
//	        +------------+----------------+
//	32-bit  | 1581511376 | Roaring bitmap |
//	        | u32 BE     |                |
//	        +------------+----------------+
//
//	        +------------+---------+------------------+----------------+
//	64-bit  | 1681511377 | bitmaps | high half of the | Roaring bitmap | ...
//	        | u32 LE     | u64 LE  | values, u32 LE   |                |
//	        +------------+---------+------------------+----------------+
//
// The length in a Vector is the body's for the 32-bit form. For the 64-bit form it also
// counts the size and the checksum. Positions beyond 32 bits are refused.
package meta
