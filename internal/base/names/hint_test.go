package names

import (
	"fmt"
	"testing"
)

func TestHintIsOfferedOnlyWhenNear(t *testing.T) {
	known := []string{"mod", "id", "name", "user_id", "length", "x"}
	for _, test := range []struct{ name, nearest string }{
		{"idd", "id"},
		{"nmae", "name"},
		{"userId", "user_id"},
		{"lenght", "length"},
		{"Names ", "name"},
		{"x2", "x"},
		{"md5", ""},
		{"y", ""},
		{"email", ""},
		{"", ""},
	} {
		want := ""
		if test.nearest != "" {
			want = fmt.Sprintf("; the nearest is %q", test.nearest)
		}
		if got := Hint(known, test.name); got != want {
			t.Errorf("%q: got %q, want %q", test.name, got, want)
		}
	}
}
