// Package scalar reads and writes the files of Lance's BTREE, bitmap, LABEL_LIST, NGRAM,
// ZONEMAP and BLOOMFILTER indexes.
//
// An index consists of segments, and a segment is a folder of ordinary Lance files.
// A segment of the first four kinds holds a set of entries. An entry is a value, which may
// be NULL, and a 64-bit id. This package does not know whether an id is a row address or a
// stable row id, or whether its row still exists. The caller does.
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
// A bitmap is a set of ids, in the layout indexfile.Sized. The schema metadata
// lance:index_stats has the number of rows, as {"num_bitmaps":3}. A lookup reads all keys,
// and then only the bitmaps that match.
//
// # Labels and trigrams
//
// A label index is a bitmap index of the items of a list. A list that is NULL has no item, so
// from version 1 a global buffer has the ids of those rows.
//
// A trigram index has an entry for each distinct run of three letters or digits in a text, as
// package analyzer numbers them, and the entry 0 for a NULL. Its file is like that of a bitmap
// index, with other names and with sets in the layout indexfile.Portable.
//
// # Zones
//
// A zone is a range of offsets in one fragment, whether or not the table has stable row ids. A
// zone map or a Bloom filter index is one file with a row for each zone, which has its bounds
// and a summary of its values (zonemap.go, bloomfilter.go). A search scans the zones that may
// hold a value. A global buffer has the addresses of the rows that are NULL.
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
// or dropped on the way. One merge of all these streams feeds the writer of the kind.
package scalar
