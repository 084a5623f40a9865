package schema

import (
	"math"
	"strconv"
	"strings"
	"time"
)

var durationUnits = map[time.Duration]string{
	24 * time.Hour:   "d day days",
	time.Hour:        "h hour hours",
	time.Minute:      "m min minute minutes",
	time.Second:      "s sec secs second seconds",
	time.Millisecond: "ms milli millis millisecond milliseconds",
	time.Microsecond: "µs micro micros microsecond microseconds",
	time.Nanosecond:  "ns nano nanos nanosecond nanoseconds",
}

// Duration reads an option such as "12 h". A number alone is milliseconds. If Paimon would
// reject the value, ok is false.
func (s *Schema) Duration(key string, otherwise time.Duration) (_ time.Duration, ok bool) {
	text, isSet := s.Options[key]
	if !isSet {
		return otherwise, true
	}
	text = strings.ToLower(strings.TrimSpace(text))
	label := strings.TrimLeft(text, "0123456789")
	n, err := strconv.ParseInt(strings.TrimSuffix(text, label), 10, 64)
	label = strings.TrimSpace(label)
	if label == "" {
		label = "ms"
	}
	for unit, labels := range durationUnits {
		if err == nil && strings.Contains(" "+labels+" ", " "+label+" ") {
			return time.Duration(min(n, math.MaxInt64/int64(unit))) * unit, true
		}
	}
	return 0, false
}
