package output

import (
	"encoding/binary"
	"strings"

	"github.com/lakegraft/graft/internal/fileformat/arrowipc"
)

const incomplete = "graft failed, and this output is incomplete"

// FailureTail returns the bytes that end a failed output in place of Close. Rows that
// just stop would pass for the whole with the next program of a pipe, so the tail is
// malformed, whatever a Writer has written before it.
func FailureTail(format string, columns int) []byte {
	switch format {
	case "csv", RawCSV:
		// Some readers forgive a field too many, and others a quote that is never closed.
		// The first field is malformed for a reader that tries another delimiter.
		return []byte(`"error"` + strings.Repeat(",", max(columns, 1)) + `"` + incomplete + "\n")
	case "jsonl":
		return []byte(`{"error":"` + incomplete + "\n")
	case "arrow":
		// Most readers do not insist on the end-of-stream marker, so this starts a
		// message and cuts it short.
		const promised = 1 << 10
		start := binary.LittleEndian.AppendUint32([]byte(arrowipc.StreamMagic), promised)
		return append(start, incomplete...)
	}
	return nil // Parquet is unreadable without its footer, and no program reads a table.
}
