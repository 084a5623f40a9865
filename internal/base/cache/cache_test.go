package cache

import (
	"errors"
	"strings"
	"testing"
)

func TestTheLeastRecentlyUsedGoesFirst(t *testing.T) {
	c := New(3 * (1000 + leastCost))
	var loaded []string
	for _, key := range strings.Fields("a b c a d b a huge huge c fails fails") {
		value, err := Get(c, key, func() (string, int64, error) {
			loaded = append(loaded, key)
			if key == "fails" {
				return "", 0, errors.New("failed")
			}
			return "value of " + key, 1000 * int64(len(key)), nil
		})
		if (err != nil) != (key == "fails") || err == nil && value != "value of "+key || c.used > c.limit {
			t.Fatalf("%s gave %q and %v, with %d bytes in use", key, value, err, c.used)
		}
	}
	if got := strings.Join(loaded, " "); got != "a b c d b huge huge c fails fails" {
		t.Errorf("loaded %s", got)
	}
}

func TestValuesOfDifferentTypesShareNoKey(t *testing.T) {
	for _, c := range []*Cache{New(1 << 20), nil} {
		text, _ := Get(c, "key", func() (string, int64, error) { return "text", 0, nil })
		number, _ := Get(c, "key", func() (int, int64, error) { return 7, 0, nil })
		if text != "text" || number != 7 {
			t.Errorf("got %q and %d", text, number)
		}
	}
}
