// Package textfile reads CSV, TSV and JSON, as people and programs save them, straight into
// Arrow arrays. Package text parses the values.
//
//	bytes -> gzip or zstd -> UTF-8 -> records -> fields -> text.Builder -> arrays
//	         buffer.go                record.go, jsonrecords.go
//
// Compression is told by the first bytes. The encoding is that of a byte order mark, or
// else the one in Options, or else UTF-8. A record may take up to 64 MiB.
//
// # Delimited files
//
//	Orders of March            a title, which is passed over
//	id,note,amount             the header
//	1,"say ""hi"", twice",2.5  a record of three fields
//	2,\N,3                     \N without quotes is NULL
//
// A record ends at LF, CRLF or CR. A field in double quotes may hold delimiters, line
// breaks and doubled quotes. Unless Options state them, the delimiter and the header's line
// are detected from the first records (dialect.go). The order of day and month, and the
// decimal mark, must each be the same throughout a column (conventions.go).
//
// # JSON files
//
// A file holds objects in one of three forms. Each object is a row, and each key a column.
//
//	one on each line   one array           indented, one after another
//	{"id": 1}          [{"id": 1},         {
//	{"id": 2}           {"id": 2}]           "id": 1
//	                                       }
//
// jsonrecords.go finds where each object ends, so that only one is held at a time, and
// text.Scanner parses it. A null in place of an object is passed over.
//
// # Surveys and passes
//
// Open surveys the files (survey.go). It finds each file's columns, and gives a column whose
// type the caller does not hint the type that fits all its values in all the files. Read makes
// a pass over one split, which builds the arrays. A column's "ordinal" is its position among the
// columns of one file.
//
// A survey mostly reads only a sample of each file. The passes then prove what it has guessed:
// the starts of the splits (split.go), the keys of JSON (jsonl.go) and the types (guess.go).
// After a wrong guess the files are opened again with Options.Exact, which surveys all of them.
package textfile
