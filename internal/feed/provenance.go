package feed

import (
	"context"

	"github.com/lakegraft/graft/internal/store"
)

// Provenance says what a source reads.
type Provenance struct {
	Tables []TableVersion
	// Stream says that a part of it is gone once it has been read.
	Stream bool
}

// TableVersion is a version of the table at a location.
type TableVersion struct {
	Location string
	Version  uint64
}

// VersionOf returns the oldest version that the source reads of the table at a
// location, however the two spell it. It reports false if it reads none.
func (p Provenance) VersionOf(ctx context.Context, location string) (version uint64, found bool) {
	for _, t := range p.Tables {
		if store.SameFolder(ctx, t.Location, location) && (!found || t.Version < version) {
			version, found = t.Version, true
		}
	}
	return version, found
}
