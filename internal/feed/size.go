package feed

// TypicalRowBytes converts between the rows and the stored bytes of a source, where only one is known.
const TypicalRowBytes = 32

// Counted is a Feed that knows about how many rows a split has, without reading it.
type Counted interface {
	SplitRows(split int) int64
}
