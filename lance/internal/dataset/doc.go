// Package dataset is Lance's table format: versions, fragments, deletions and commits.
// It implements the interfaces of package table. Package file describes a data file,
// package index reads and writes indexes, and package upkeep compacts and cleans up.
//
// # The folder of a table
//
//	_versions/
//	    18446744073709551614.manifest   a version; this is the first
//	    latest_version_hint.json        where Lance starts to look for the newest
//	_transactions/READ-UUID.txn         what a commit on version READ did
//	data/NAME.lance                     some columns of one fragment
//	data/NAME/ID.blob                   a sidecar: payloads of that file's blobs
//	_deletions/FRAGMENT-READ-ID.bin     the deleted rows of one fragment, or .arrow
//	_indices/UUID/                      the files of one segment of an index
//	_refs/tags/NAME.json                a branch, and one of its versions
//	_refs/branches/NAME.json            the branch and the version that NAME began with
//	tree/NAME/                          that branch: all of the above but _refs
//
// A manifest's name is 2^64-1-version in 20 digits, so that a listing starts with the
// newest. Older tables have the plain number, and keep that naming. No file but the hint
// is ever changed. A clone or a branch also uses files in other folders, which its
// manifest lists as bases.
//
// # A version
//
// One manifest describes a whole version:
//
//	Manifest
//	  +- the fields of the schema, each with an id that stays with it
//	  +- feature flags, which a reader or a writer must know (flags.go)
//	  +- Fragment ...
//	  |    +- DataFile ...   the ids of its fields, and their columns in the file
//	  |    +- DeletionFile   if any row is deleted
//	  |    +- with stable row ids: each row's id, and the versions that created
//	  |       and last updated it (package rowid)
//	  +- IndexMetadata ...   a segment: its index's name, fields, and covered fragments
//
// Each data file of a fragment has all of its rows, for some of the fields. A field that
// is in no file reads as NULL. A row's address is fragment<<32 | offset. That is also its
// id, unless the table has stable row ids, which a row keeps when it moves.
//
// An update takes one of two forms. It deletes rows and writes them again in a new
// fragment. Or it leaves them in place and adds a data file with new values for some
// columns of the whole fragment. The ids of those fields become -2 in the old file's
// list, and the fragment leaves the index segments on them.
//
// # A manifest file
//
//	+--------------+-------------+----------+--------+
//	| IndexSection | Transaction | Manifest | footer |
//	+--------------+-------------+----------+--------+
//
//	         +--------+------------------+
//	section  | length | protobuf message |
//	         | u32    |                  |
//	         +--------+------------------+
//
//	         +------------------------+-----+-----+--------+
//	footer   | offset of the Manifest | 0   | 2   | "LANC" |
//	         | u64                    | u16 | u16 |        |
//	         +------------------------+-----+-----+--------+
//
// Integers are little-endian. The Manifest has the offsets of the other two sections. A
// table without indexes has no IndexSection, and some writers keep the Transaction only
// in _transactions.
//
// # Deletion files
//
// A deletion file holds all deleted offsets of one fragment, so each further deletion
// writes a new one. It is a portable Roaring bitmap (.bin), or an Arrow file with one
// column of 32-bit integers (.arrow). graft reads both and writes the first. A fragment
// that loses its last row leaves the manifest instead.
//
// # Blobs
//
// For a blob, a data file's pages hold only a descriptor. In version 1 that is the position and
// the size of the payload in the same file. In version 2 it also has a kind, an id and a URI:
//
//	0 inline      at the position in the data file
//	1 packed      at the position in the sidecar with the id
//	2 dedicated   all of the sidecar with the id
//	3 external    at the URI, which is relative to the base with the id unless that is 0. The
//	              size 0 means the whole object
//	4, 5 managed  in an object that outlives the data file, which graft refuses
//
// A sidecar's name is the 32 bits of its id, the lowest first. No manifest lists it, so it
// lives as long as its data file does, and a row that moves takes a copy of its payload along.
//
// # A commit
//
// Any process can stage a part against a snapshot: it writes data or deletion files under
// fresh names, and returns a pb.Staged that describes them. One process then commits all
// parts, through package commit:
//
//  1. Snapshot.Draft applies the parts to a copy of the manifest. New fragments and new
//     rows get their ids only now, so the same parts also fit a later version.
//  2. Draft.Finish stores the transaction file, which tells a cleanup that a writer is
//     at work.
//  3. The log checks that the base is still the newest version, and is the very manifest
//     that was read. Meanwhile package commit checks that the new files are still there.
//  4. The log stores the next manifest, unless a file of that name exists. This one write
//     is the commit, and a writer that finds the name taken has lost the race.
//  5. The hint is updated or, in an object store, removed. A failure here is ignored.
//
// # Branches
//
// A branch is a table of its own, and is opened as one. Its first manifest is a copy of its
// parent's, under the same number, in which the parent's files have the parent's absolute
// path as their base. Only the main branch has _refs. A slash in a branch's name is %2F in
// its reference, and nests its folder in that of any branch with the shorter name.
//
// # Sharing
//
// A Table and a Snapshot are safe for concurrent use. The exported fields of a Snapshot
// are for packages index and upkeep to read. Snapshots and drafts share the messages in
// them, so clone a message before changing it.
package dataset
