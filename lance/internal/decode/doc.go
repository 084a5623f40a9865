// Package decode turns the pages of Lance files into plain Arrow arrays. Package file
// finds the pages, and package encode writes them. All integers are little-endian.
//
// Every read is a selection: a list of ascending ranges of rows. Each layer narrows it
// to its own terms (pages, chunks, items, bytes) and appends just those values to a
// vector, an Arrow array under construction. So scans and fetches share one path.
//
// # Levels
//
// From format 2.1 on, only the leaves of a field have columns. A leaf records the NULLs
// and list boundaries of its ancestors in two small integers for each entry. There is an
// entry for each value, and one for each list that is NULL or empty.
//
// The repetition level is the number of lists that start at the entry. The definition
// level is 0 for a value. Otherwise it says which ancestor is NULL or empty, counting
// from the leaf outward among the cases that the page declares. Both run the other way
// from Parquet's. For a list of integers:
//
//	row       repetition  definition       value
//	[7, 8]    1           0                7
//	          0           0                8
//	[NULL]    1           1 (NULL item)    a slot of any content
//	NULL      1           2 (NULL list)    none
//	[]        1           3 (empty list)   none
//
// A page outside all lists has no repetition levels, and one without a NULL or an empty
// list needs no definition levels. See levels.go.
//
// # Mini-block pages
//
// Small values are cut into chunks of a few kilobytes, each encoded on its own, so that
// fetching a row decodes one chunk (miniblock.go). The page has two to four buffers:
//
//	+-------------+--------+--------------+--------------------+
//	| chunk table | chunks | [dictionary] | [repetition index] |
//	+-------------+--------+--------------+--------------------+
//
// A "word" here has 16 bits, or 32 in a page that declares large chunks, as those of
// format 2.2 do. The chunk table has a word for each chunk:
//
//	 highest bit                4 3             0
//	+----------------------------+---------------+
//	| bytes of the chunk / 8 - 1 | log2(values)  |
//	+----------------------------+---------------+
//
// The last chunk ignores its logarithm, and has the values that remain. A chunk is a
// header and then buffers. The header and each buffer are padded to 8 bytes.
//
//	+--------+------------+------------+--------------------------+
//	| levels | [rep size] | [def size] | sizes of value buffers   |  header
//	| u16    | u16        | u16        | a word each              |
//	+--------+------------+------------+--------------------------+
//	| [repetition levels]                                         |
//	+-------------------------------------------------------------+
//	| [definition levels]                                         |
//	+-------------------------------------------------------------+
//	| value buffers ...                                           |
//	+-------------------------------------------------------------+
//
// The page's layout names the codec of each kind of level and of the values: flat,
// bit-packed (package fastlanes), run-length, split into byte streams, offsets and bytes,
// FSST (package fsst), or one of these under LZ4 or zstd. See codec.go and fixed.go. If
// the page has a dictionary, the values are indices into it.
//
// Under a list, a row may span chunks. The repetition index then finds a row's chunk. It
// has two u64 for each chunk: the number of rows that end in it, and the number of
// entries at its end whose row goes on.
//
// # Full-zip pages
//
// Large values, such as vectors, lie one after another in buffer 0, each directly behind
// its own levels, so that fetching a row reads only that row (fullzip.go). An entry is:
//
//	+-----------------------+-----------------------+-----------+
//	| [control word]        | [length]              | [value]   |
//	| 1, 2 or 4 bytes       | 1, 2, 4 or 8 bytes    |           |
//	+-----------------------+-----------------------+-----------+
//
// The control word is repetition << bits | definition, where the layout states the bits
// of a definition level. A page without levels has no control words. Only values of
// variable size have a length. A NULL or empty list has neither length nor value, and nor
// has a NULL of variable size. A NULL of fixed size keeps its slot.
//
// If values vary in size or lie under a list, buffer 1 has the offset of each row and of
// the end, in integers of 1, 2, 4 or 8 bytes. Their width follows from the buffer's size.
//
// # Constant pages
//
// All values of a constant page are the same, or NULL (constant.go). A short value of
// fixed width is part of the layout message. Any other is in buffer 0, as the Arrow
// buffers of an array of one row:
//
//	+---------+---------------------+-------------+
//	| buffers | size of each buffer | the buffers |
//	| u32     | u32 each            |             |
//	+---------+---------------------+-------------+
//
// If the page has levels, a repetition and a definition buffer come last. Either may be
// empty. A page of blobs holds only their positions and sizes (blob.go).
//
// # Format 2.0
//
// Format 2.0 has no levels. Every field has a column, that of a list holds its offsets,
// and a page is a tree of encodings whose leaves are much like Arrow's buffers (array.go).
package decode
