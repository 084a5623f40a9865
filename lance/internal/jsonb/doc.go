// Package jsonb converts between JSON text and the binary form in which Lance stores JSON
// columns. Package text parses the text.
//
// # Layout
//
// All integers are big-endian. A document is a container:
//
//	+--------+------------+--------------------------------+
//	| header | entries    | payloads, in the order of the  |
//	| u32    | u32 each   | entries and without padding    |
//	+--------+------------+--------------------------------+
//
//	         31  29 28                  0           31 30  28 27               0
//	        +------+---------------------+         +--+------+------------------+
//	header  | kind | number of members   |  entry  |0 | type | size of payload  |
//	        +------+---------------------+         +--+------+------------------+
//
// The kind is 4 for an array, 2 for an object and 1 for a scalar. An array has an entry
// for each element. An object has entries for all its keys, sorted by their bytes, and
// then for their values. A document that is neither is wrapped in a scalar container,
// which states no members and has one entry.
//
//	type          payload
//	0 null        none
//	1 string      its UTF-8
//	2 number      a tag byte, and then the value (number.go)
//	3 false       none
//	4 true        none
//	5 container   that container
//
// So {"a":255} is 40000001 10000001 20000002 61 50ff.
//
// # Differences from Lance
//
// Text made by AppendText encodes back to the same values. It differs from what Lance
// prints only where Lance loses a value: an infinity is 1e999 and NaN is NaN, not null.
// Likewise a number that a float64 cannot reproduce is stored as a decimal, where Lance
// would round it.
package jsonb
