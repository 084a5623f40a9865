//go:build !poison

package poison

// Enabled says whether this build has the tag.
const Enabled = false
