package table

// Embedding names a column that the table's own engine computes from another, which
// graft cannot do.
type Embedding struct{ Input, Vector string }
