// Package index reads and writes the indexes of a Lance table. It commits nothing:
// package upkeep decides which segments to write, and commits them.
//
// An index is the segments that share a name. A segment is a folder of files that never
// change, and an entry in the manifest that lists the fragments which it covers. Its
// entries refer to rows by address or by stable row id (dataset.Reference). They go stale
// as rows are deleted or updated, so an index only ever yields candidates, which the
// caller checks against the table.
//
//	kind.go                 all that differs between kinds of index, as one interface
//	scalar.go, zones.go     the kinds over the file formats of package scalar
//	fulltext.go, vector.go  those over the packages of the same names
//	keys.go, lookup.go      finding rows by a key
//	search.go               finding rows by nearness to a vector
//	build.go, fold.go       writing a segment from rows and from older segments
//	tasks.go, wire.go       running that work as tasks, here or on a cluster
//	write.go, spread.go     the task that writes a segment; sharing a build among many
//	rowmap.go               which entries of an older segment are live, and where they move
package index
