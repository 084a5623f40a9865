package size

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]int64{"512MiB": 512 << 20, "1.5 gb": 15e8, "2G": 2 << 30, "100": 100, "": -1, "-1MB": -1, "1PB": -1, "1e9": -1} {
		if got, err := Parse(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("%q gave %d, %v", text, got, err)
		}
	}
}
