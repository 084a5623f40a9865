package source

// A path may be a table of any format, so every format is linked here.
import (
	_ "github.com/lakegraft/graft/lance"  // registers itself
	_ "github.com/lakegraft/graft/paimon" // registers itself
)
