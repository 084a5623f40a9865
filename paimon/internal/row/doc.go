// Package row reads and writes the binary rows in which Paimon's manifests hold partitions
// and statistics. It also collects those statistics, and names a partition's folder.
//
// # Layout
//
// A row does not describe its types, so a reader must know them from the schema.
//
//	+--------+------+-----------+--------------+---------------+
//	| fields | kind | null bits | slots        | variable part |
//	| u32 BE | u8   |           | 8 bytes each |               |
//	+--------+------+-----------+--------------+---------------+
//	         ^ offsets count from here
//
// The kind, which graft writes as 0, and the null bits are together padded to a multiple
// of 8 bytes. Field i is NULL if bit i is set, counting from the low bit of the byte after
// the kind. Each field has a slot, whose form depends on its type. All is little-endian.
//
//	byte                 0                 4            7    8
//	                     +-----------------------------------+
//	number               | the value, then zeros             |
//	                     +------------------------------+----+
//	up to 7 bytes        | the bytes, then zeros        |mark|
//	                     +-----------------+------------+----+
//	longer bytes         | length, u32     | offset, u32     |
//	                     +-----------------+-----------------+
//	precise timestamp    | nanos, u32      | offset, u32     |
//	                     +-----------------+-----------------+
//
// A number is a boolean, an integer, a float, a date in days, a time or a timestamp in
// milliseconds, or a decimal of up to 18 digits. The mark of a short string is 0x80
// plus its length. An offset points into the variable part, at one of these:
//
//   - the bytes of a longer string, padded to a multiple of 8;
//   - a decimal of more than 18 digits, in big-endian two's complement, padded to 16 bytes;
//   - for a timestamp finer than milliseconds, its milliseconds in 8 bytes. The slot has
//     the nanoseconds within that millisecond.
package row
