// Package scalar reads and writes the files of Lance's BTREE and bitmap indexes.
//
// An index consists of segments, and a segment is a folder of ordinary Lance files.
// A segment of either kind holds a set of entries. An entry is a value of the indexed
// column, which may be NULL, and a 64-bit id. This package does not know whether an id
// is a row address or a stable row id, or whether its row still exists. The caller does.
//
// # BTREE
//
// A BTREE segment is a sorted list of entries, with one level of summaries above it.
// The list is cut into pages of batch_size entries, and only the last page may be
// shorter. These pages are ranges of rows, and are unrelated to the pages in which a
// Lance file stores a column. With a batch_size of 3:
//
//	page_lookup.lance                          page_data.lance
//	+------+-----+------------+----------+     +--------+-----+
//	| min  | max | null_count | page_idx |     | values | ids |
//	+------+-----+------------+----------+     +--------+-----+
//	| NULL |  3  |     1      |    0     | --> |  NULL  |  4  |
//	|      |     |            |          |     |   2    |  0  |
//	|      |     |            |          |     |   3    |  6  |
//	+------+-----+------------+----------+     +--------+-----+
//	|  3   |  8  |     0      |    1     | --> |   3    |  1  |
//	|      |     |            |          |     |   5    |  5  |
//	|      |     |            |          |     |   8    |  2  |
//	+------+-----+------------+----------+     +--------+-----+
//	|  9   |  9  |     0      |    2     | --> |   9    |  3  |
//	+------+-----+------------+----------+     +--------+-----+
//
// values, min and max have the type of the column, ids is a uint64, and null_count and
// page_idx are uint32s. The values ascend, with the NULLs first, and equal values may
// span pages. min and max are the first and the last value of a page, so min is NULL if
// the page has any NULL. The schema metadata of page_lookup.lance has batch_size in
// decimal, and range_partitioned. This package refuses a segment in which that is true.
//
// Open reads all of page_lookup.lance. A lookup finds a value's page from the max
// column, and then the value's rows within the page. It guesses their position by
// interpolation and reads a small window of values, unless the page has several of the
// wanted values, in which case it reads the page whole. It reads only the ids that match.
//
// # Bitmap
//
// A bitmap segment is one file, with a row for each distinct value, NULL included. This
// package writes the rows in ascending order, NULL first, but reads them in any order.
//
//	bitmap_page_lookup.lance
//	+------+-----------+
//	| keys | bitmaps   |    keys has the type of the column
//	+------+-----------+    bitmaps is binary
//	| NULL | {4}       |
//	| "a"  | {0, 2, 3} |
//	| "b"  | {1, 5}    |
//	+------+-----------+
//
// A bitmap is a set of ids, grouped by their upper 32 bits. Where the ids are addresses,
// a group is a fragment. The numbers are little-endian:
//
//	+------------+------------+-----------+----------------------------+- - -
//	| count: u32 | upper: u32 | size: u32 | the lower 32 bits of each  | next
//	|            |            |           | id, as a portable Roaring  | group
//	|            |            |           | bitmap of size bytes       |
//	+------------+------------+-----------+----------------------------+- - -
//	             |<------------- one of count groups ----------------->|
//
// A size of 0 would stand for a whole fragment, which has no place in an index and
// counts as damage. The schema metadata lance:index_stats has the number of rows, as
// {"num_bitmaps":3}. A lookup reads all keys, and then only the bitmaps that match.
//
// # The order of values
//
// Strings and binary values are ordered by their bytes. Floats are in IEEE 754's total
// order: -0 is less than +0, and a NaN is least or greatest according to its sign. SQL
// takes the zeros for equal, and all NaNs too, so a lookup of one asks for all of them.
//
// In memory, values of every type become keys that have one comparison; see keys.go.
//
// # Building
//
// A Builder is an external merge sort. New rows are sorted in runs, which spill to disk
// if they do not fit in memory. Old segments are read in order, and their ids are changed
// or dropped on the way. One merge of all these streams feeds the writer of either kind.
package scalar
