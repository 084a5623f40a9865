package dataset

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/lakegraft/graft/internal/base/release"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// How graft names itself in a manifest. The version is not graft's own: up to
// 0.38, Lance compares it with its own history whatever the library, and takes a
// low one as a reason to "repair" the indexes, which breaks them.
const (
	writerLibrary = "graft"
	writerVersion = "1.0.0"
)

// afterLance joins two parts of the build metadata, as in "0.1.0.after-lance-4":
// graft's own version, and the major version of the last Lance that wrote the table.
const afterLance = ".after-lance-"

// The first major versions of Lance that were found to be free of a fault.
const (
	// Earlier ones give stale or double rows from a BTREE or bitmap index of
	// several segments.
	LanceReadsSegments = 15
	// When earlier ones optimize an index, they keep the former values of a column
	// that was replaced in place.
	lanceDropsReplacedValues = 14
	// Earlier ones do the same with the NULL rows that a zone map or a Bloom filter
	// lists, and answer IS NULL from that list.
	lanceDropsReplacedNulls = 15
	// The cleanup of earlier ones compares the text of a branch's base with that of its own
	// path, and removes the branch's files if the two are spelled differently.
	lanceResolvesBases = 15
)

// nextWriter returns what the version after s says of its writer.
func (s *Snapshot) nextWriter() *pb.WriterVersion {
	build := release.Version
	if major, ok := s.LastLance(); ok {
		build = fmt.Sprint(build, afterLance, major)
	}
	return &pb.WriterVersion{Library: writerLibrary, Version: writerVersion, BuildMetadata: &build}
}

// LastLance returns the major version of the last Lance that wrote the table, if any did.
func (s *Snapshot) LastLance() (major int, ok bool) {
	var digits string
	switch writer := s.Manifest.WriterVersion; writer.GetLibrary() {
	case "lance":
		digits, _, _ = strings.Cut(writer.GetVersion(), ".")
	case writerLibrary:
		_, digits, _ = strings.Cut(writer.GetBuildMetadata(), afterLance)
	}
	major, err := strconv.Atoi(digits)
	return major, err == nil
}

// SharedWithLanceBefore says whether the last Lance that wrote the table is older
// than a major version. That release is likely to use the table again.
func (s *Snapshot) SharedWithLanceBefore(major int) bool {
	last, ok := s.LastLance()
	return ok && last < major
}
