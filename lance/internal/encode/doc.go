// Package encode writes Lance data files of formats 2.0, 2.1 and 2.2. Package decode
// describes the bytes of a page, and package file the container around the pages.
//
//	Write -> pending rows -> jobs -> workers -> pages -> one writer -> file
//	         of each field           in parallel         in the order of the jobs
//
// Rows wait, uncopied, with the others of their top-level field until there are enough
// for a page (pending.go). Workers turn them into pages, choosing an encoding for each
// from a sample, and one more goroutine writes the pages in the order in which they were
// cut (pipeline.go). The bytes depend on the rows, on how they were batched and on
// BufferBytes, but not on the number of workers or on timing.
//
// From format 2.1 on, each leaf of the schema is a column. Nesting and NULLs become
// levels (levels.go), and encoder.go gives a page one of three layouts:
//
//	constant     one value or none, and perhaps levels (constant.go)
//	mini-block   small values, in chunks of a few kilobytes (miniblock.go)
//	full-zip     large values, each directly after its levels (fullzip.go)
//
// Format 2.0 stores Arrow's buffers nearly as they are (arrays.go). A blob is written as its
// descriptor, and its caller puts the payload in the file or beside it (blob.go).
package encode
