// Package fulltext reads and writes the files of Lance's full-text index, which Lance calls
// INVERTED, in versions 1 and 2 of its format. Package analyzer makes the terms.
//
// A document is a row that has at least one term. A segment is a folder with metadata.lance
// and any number of partitions. A partition is a whole index of some documents, in three files:
//
//	part_N_docs.lance    a row for each document: its row id, and how many terms it has
//	part_N_tokens.lance  one value: a map from each term to its number (fst.go)
//	part_N_invert.lance  a row for each term: its posting list
//
// A document's number is its row in the first file, and a term's number is its row in the
// last. The schema metadata of metadata.lance lists the partitions, and has the analyzer's
// settings and the version of the format.
//
// # Posting lists
//
// A posting is a document and how often it has the term. A list ascends by document, and is cut
// into blocks of 128 postings. Each block is one item of the column _posting, and starts with
// a float32 that none of its BM25 scores exceeds. Numbers are little-endian.
//
//	full block              bound, first document: u32, PACK(gaps), PACK(counts)
//	last block, version 2   bound, a varint for each gap, a varint for each count
//	last block, version 1   bound, a u32 for each document, a u32 for each count
//
// The first gap of a full block is 0. pack.go describes PACK. Version 2 also has the column
// _impacts, from which a query bounds scores under the statistics of all partitions (impacts.go).
//
// # Positions
//
// Phrase queries need the positions of each term in each document. Version 2 stores them for
// each block, as gaps that start from 0 in each document: every 128 as PACK, and the rest as
// varints. Version 1 has a list of values for each document: the count as a u32, every 128
// positions as a u32 and PACK(gaps), and the rest as u32s.
//
// # Building
//
// Build is an external merge sort by term. New rows (invert.go) and the partitions of old
// segments (segment.go) become runs, which are posting lists in the order of their terms and
// spill to disk if they do not fit in memory (run.go). As many runs as memory allows are then
// merged into one partition (write.go).
package fulltext
