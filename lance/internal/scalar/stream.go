package scalar

const (
	// pageRows is the size of the BTREE pages that graft writes.
	pageRows = 4096
	// The bounds of a batch of entries.
	batchRows  = 32 << 10
	batchBytes = 1 << 20
)
