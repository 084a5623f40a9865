// Package vector reads, writes, trains and searches Lance's IVF (inverted file) indexes.
//
// An index consists of segments, and a segment is a folder of two ordinary Lance files.
// It holds a model and a set of entries. The model is a list of centroids, each of which
// defines a partition, and a quantizer, which turns a vector into a code. An entry is a
// 64-bit id and the code of a row's vector, and is in the partition of the centroid that
// is nearest to that vector. This package does not know whether an id is a row address
// or a stable row id, or whether its row still exists. The caller does.
//
// A vector that is NULL or not finite has no entry. Under the cosine metric, vectors are
// scaled to length 1 and then treated as under L2, so a zero vector has no entry either.
//
// # Files and partitions
//
// In both files a partition is a range of rows, and the partitions are in order.
//
//	auxiliary.idx: the entries         index.idx: the centroids and graphs
//	+--------+------+                  +-------------+-------------+-----------+
//	| _rowid | code |                  | __vector_id | __neighbors | _distance |
//	+--------+------+                  +-------------+-------------+-----------+
//	|  partition 0  |                  |       the graph of partition 0        |
//	+---------------+                  +---------------------------------------+
//	|  partition 1  |                  |       the graph of partition 1        |
//	+---------------+                  +---------------------------------------+
//	global buffers:                    global buffers:
//	  Partitions{offsets, lengths}       Partitions{offsets, lengths, centroids}
//	  the codebook, under IVF_PQ
//
// Only IVF_HNSW_SQ has graphs. For the other types, index.idx has the one column
// __flat_marker and no rows. Partitions is a protobuf message with the first row and the
// number of rows of each partition. The centroids and the codebook are Tensor messages,
// in floats of the same width as the column's. The schema metadata has the rest:
//
//	both files      lance:ivf         the number of the global buffer with Partitions
//	auxiliary.idx   distance_type     l2, cosine or dot
//	                storage_metadata  the quantizer's settings, as a list of one record
//	index.idx       lance:index       JSON with the type of index and the metric
//	                lance:hnsw        a list with a record for each partition's graph
//	                lance:flat        without graphs, an empty string for each partition
//
// Each list is a JSON list of strings, and each record is a JSON object within a string.
//
// # Quantizers
//
// The code column is a fixed-size list. Its name and content depend on the type:
//
//	IVF_FLAT              flat        the vector itself
//	IVF_SQ, IVF_HNSW_SQ   __sq_code   a byte for each dimension
//	IVF_PQ                __pq_code   8 or 4 bits for each sub-vector
//
// Scalar quantization (SQ) has one pair of bounds for all dimensions. The byte for x is
// 255 * (x - low) / (high - low), rounded down and clamped to the range of a byte.
//
// Product quantization (PQ) cuts a vector into sub-vectors of equal length. For each of
// these positions the codebook has 256 or 16 codewords: first all those of position 0,
// then those of position 1, and so on. A code has the number of the nearest codeword for
// each position. Two numbers of 4 bits share a byte, the first in the low bits. Unless
// the metric is dot, what is encoded is the residual: the vector minus its centroid.
//
// The product codes of a partition are stored transposed, if the quantizer's record says
// so, as it does in all that this package writes. A row of the code column then does not
// belong to the id beside it, and a partition can only be read whole. For three entries
// a, b and c with codes of two bytes:
//
//	codes   a0 a1 | b0 b1 | c0 c1
//	stored  a0 b0 | c0 a1 | b1 c1
//
// # Graphs
//
// Each partition has its own HNSW (hierarchical navigable small world) graph. A node is
// the position of an entry within the partition. The bottom layer has every node, and
// each layer above has some of the nodes of the one below. A row of index.idx is one
// node in one layer, with a list of its neighbours and a list of their distances:
//
//	row   __vector_id   __neighbors
//	 0         0          [1, 2]      layer 0: every node, in order
//	 1         1          [0, 3]
//	 2         2          [0, 3]
//	 3         3          [1, 2]
//	 4         1          [3]         layer 1
//	 5         3          [1]
//
// The graph's record has the node at which searches start (entry_point), the settings
// with which it was built (params), and level_offsets. Those are the row at which each
// layer starts, counted from the partition's first row, and then the end of the last
// layer. Here they are 0, 4, 6, and 6 again for each unused layer.
//
// # Searching and building
//
// Search ranks the centroids, and compares the query with every code in the nearest
// partitions. It does not use the graphs, which are written for Lance's own searches.
//
// A Sample trains a Model by k-means. A Builder encodes new rows with that model, adds
// the entries of old segments that have the same model, and writes the files one
// partition after the other. parts.go lets several processes share that work.
package vector
