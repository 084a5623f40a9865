package fault

import "testing"

func TestFlagsAreSpelledForTheCaller(t *testing.T) {
	for _, c := range []struct{ command, inGo, inPython string }{
		{"pass --missing keep, or --missing null", `pass Missing: "keep", or Missing: "null"`, `pass missing="keep", or missing="null"`},
		{"with --duplicates first, last or max:COLUMN", `with Duplicates: "first", "last" or "max:COLUMN"`, `with duplicates="first", "last" or "max:COLUMN"`},
		{"--partitions is low; add --allow-empty-source", "Partitions is low; add AllowEmptySource", "`partitions` is low; add allow_empty_source=True"},
		{`--commit-id %q, --escape '\', --encoding %s`, `CommitID: %q, Escape: "\\", Encoding: "%s"`, `commit_id=%q, escape="\\", encoding="%s"`},
		{"run graft index create --replace on a--b", "run graft index create --replace on a--b", "run graft index create --replace on a--b"},
	} {
		for caller, want := range map[Caller]string{CommandCaller: c.command, GoCaller: c.inGo, PythonCaller: c.inPython} {
			if got := caller.Spell(c.command); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

func TestUsersTextIsNotRespelled(t *testing.T) {
	const want = `value "--null x"; pass Null: "--null x"`
	if got := Input("value %q; pass --null %q", "--null x", "--null x").Error(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
