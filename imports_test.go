package graft_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	. "github.com/lakegraft/graft/internal/table/tabletest"
)

func TestImportRules(t *testing.T) {
	const module = "github.com/lakegraft/graft"
	// Packages that match a key may not depend, even through others, on those that match its value.
	rules := map[string]string{
		`^/internal/(merge|merge/plan|merge/task|table|arrays/keys|sql/expr)$`: `^(/lance|/paimon|/source|/ray|/internal/(formats|fileformat/.*|cluster)$|$)`,
		`^/internal/merge/task$`:     `^/internal/merge$`,
		`^/internal/(cluster|work)$`: `^/internal/merge`,
		`^/lance`:                    `^(/paimon|/internal/(merge|cluster)$|$)`,
		`^/paimon`:                   `^(/lance|/internal/(merge|cluster)$|$)`,
		`^$`:                         `^(/lance|/paimon)`,
	}
	listing := Must(exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...").Output())(t)
	for from, banned := range rules {
		checked := 0
		for line := range strings.Lines(string(listing)) {
			paths := strings.Fields(line)
			if !regexp.MustCompile(from).MatchString(strings.TrimPrefix(paths[0], module)) {
				continue
			}
			checked++
			for _, path := range paths[1:] {
				if own, ok := strings.CutPrefix(path, module); ok && regexp.MustCompile(banned).MatchString(own) {
					t.Errorf("%s depends on %s", paths[0], path)
				}
			}
		}
		if checked == 0 {
			t.Errorf("no package matches %s", from)
		}
	}
}
