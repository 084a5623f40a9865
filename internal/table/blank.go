package table

// Creatable is a Table whose first rows other processes can stage. They need its version 0, the
// blank, which is stored nowhere.
type Creatable interface {
	EncodeBlank(blank Snapshot) ([]byte, error)
	// DecodeBlank returns a snapshot to stage on, and not to commit on.
	DecodeBlank(data []byte) (Snapshot, error)
}
