package names

import (
	"fmt"
	"testing"
)

func TestHintIsOfferedOnlyWhenNear(t *testing.T) {
	known := []string{"mod", "id", "name", "user_id", "length", "x"}
	for name, want := range map[string]string{
		"idd": "id", "nmae": "name", "userId": "user_id", "lenght": "length", "Names ": "name", "x2": "x",
		"md5": "", "y": "", "email": "", "": "",
	} {
		if want != "" {
			want = fmt.Sprintf("; the nearest is %q", want)
		}
		if got := Hint(known, name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}
