// Package size reads and writes amounts of bytes.
package size

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
)

// Format writes n bytes in the largest binary unit that it fills.
func Format(n int64) string {
	if n < 1024 {
		return fmt.Sprintf("%d B", n)
	}
	value, unit := float64(n)/1024, 0
	for ; value >= 1024; unit++ {
		value /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", value, "KMGTPE"[unit])
}

var units = map[string]float64{
	"": 1, "b": 1,
	"k": 1 << 10, "kib": 1 << 10, "kb": 1e3,
	"m": 1 << 20, "mib": 1 << 20, "mb": 1e6,
	"g": 1 << 30, "gib": 1 << 30, "gb": 1e9,
	"t": 1 << 40, "tib": 1 << 40, "tb": 1e12,
}

// Parse reads an amount such as "512MiB" or "1.5GB".
func Parse(text string) (int64, error) {
	rest := strings.TrimLeft(text, "0123456789.")
	value, err := strconv.ParseFloat(text[:len(text)-len(rest)], 64)
	unit, known := units[strings.ToLower(strings.TrimSpace(rest))]
	if err != nil || !known || value*unit > 1<<59 {
		return 0, fault.Input("%q is not a size; write one like 512MiB or 4GB", text)
	}
	return int64(value * unit), nil
}
