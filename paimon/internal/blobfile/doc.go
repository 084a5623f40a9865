// Package blobfile reads and writes Paimon's .blob files, each of which holds one column for
// a run of row ids.
//
// # Layout
//
// Fixed-width integers are little-endian.
//
//	+--------+--------+-----+-------+------------+---------+
//	| record | record | ... | index | index size | version |
//	|        |        |     |       | u32        | u8, 1   |
//	+--------+--------+-----+-------+------------+---------+
//
//	+------------+---------+-------------+--------+
//	| 1481511375 | payload | record size | CRC-32 |   a record. The checksum covers
//	| u32        |         | u64         | u32    |   all that comes before it
//	+------------+---------+-------------+--------+
//
// The index has a number for each row: the size of its record, -1 for NULL, or -2 for a
// placeholder. Each is stored as a zigzag varint of its difference from the one before.
// A placeholder says that the row's value is that of an older file, so an update writes
// only the payloads that change.
//
// In a column of arrays or maps of blobs, a payload has a layout of its own. This package
// does not look into it.
package blobfile

const (
	version     = 1
	recordMagic = 1481511375

	headerBytes  = 4
	trailerBytes = 8 + 4
	footerBytes  = 4 + 1

	nullSize        = -1
	placeholderSize = -2
)
