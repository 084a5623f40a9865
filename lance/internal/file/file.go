package file

import (
	"fmt"

	"github.com/lakegraft/graft/internal/base/fault"
)

const (
	magic      = "LANC"
	footerSize = 40
	entrySize  = 16
	alignment  = 64
)

// Version is a version of the file format. Later versions compare greater.
type Version uint8

// The versions that graft reads and writes.
const (
	V2_0 Version = 20 + iota
	V2_1
	V2_2
)

// VersionOf interprets the numbers in a footer or in a manifest's file entry.
func VersionOf(major, minor uint32) (Version, error) {
	switch {
	case major == 0 && minor == 3:
		return V2_0, nil
	case major == 2 && minor <= 2:
		return V2_0 + Version(minor), nil
	case major == 0 && minor < 3:
		return 0, legacy()
	}
	return 0, unknownVersion(fmt.Sprintf("%d.%d", major, minor))
}

// ParseVersion interprets a name such as "2.1".
func ParseVersion(name string) (Version, error) {
	for v := V2_0; v <= V2_2; v++ {
		if v.String() == name {
			return v, nil
		}
	}
	if name == "0.1" || name == "0.2" || name == "legacy" {
		return 0, legacy()
	}
	return 0, unknownVersion(name)
}

func legacy() error {
	return fault.Unsupported("the legacy Lance file format 0.1 is not supported; rewrite the table with Lance in format 2.0 or later")
}

func unknownVersion(name string) error {
	return fault.Unsupported("Lance file format %q is not supported; graft knows 2.0, 2.1 and 2.2", name)
}

// Numbers returns the version as a manifest records it.
func (v Version) Numbers() (major, minor uint32) { return uint32(v / 10), uint32(v % 10) }

func (v Version) String() string { return fmt.Sprintf("%d.%d", v/10, v%10) }

// Span is a range of a file's bytes.
type Span struct{ Offset, Size int64 }

// End returns the offset after the last byte.
func (s Span) End() int64 { return s.Offset + s.Size }
