package feed

import (
	"github.com/lakegraft/graft/internal/store"
)

// Provenance says what a source reads.
type Provenance struct {
	Tables []TableVersion
	// Stream says that a part of it is gone once it has been read.
	Stream bool
}

// TableVersion is a version of the table at an address.
type TableVersion struct {
	Address store.Address
	Version uint64
}

// VersionOf returns the oldest version that the source reads of the table at an
// address. It reports false if it reads none.
func (p Provenance) VersionOf(address store.Address) (version uint64, found bool) {
	for _, t := range p.Tables {
		if t.Address.Same(address) && (!found || t.Version < version) {
			version, found = t.Version, true
		}
	}
	return version, found
}
