// Package release names this version of graft.
package release

// Version is recorded in the manifests that graft writes.
const Version = "0.1.0"
