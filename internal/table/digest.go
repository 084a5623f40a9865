package table

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"
)

// DigestOfColumns lets two processes find out whether they see the same names and types, in the same order.
func DigestOfColumns(columns []arrow.Field) uint64 {
	var text []byte
	for _, f := range columns {
		text = fmt.Appendf(text, "%q %v %t\n", f.Name, f.Type, f.Nullable)
	}
	return xxh3.Hash(text)
}

// Digest is the same in all processes that read the very same version through the same kind of log.
func (h Head) Digest() uint64 {
	if h.ID != "" {
		return xxh3.HashString(h.ID)
	}
	return xxh3.Hash(h.Data)
}
