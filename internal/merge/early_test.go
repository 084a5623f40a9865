package merge_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store/storetest"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
)

// withoutStableIDs makes a table in which an updated row needs nothing of the old one.
func withoutStableIDs(t *testing.T, rows ...string) Fixture {
	return Create(t, RowsOf(t, KV, rows...), lance.CreateOptions{NoStableRowIDs: true, MaxRowsPerFile: 2})
}

// afterWriting holds back every read of a data file until one has been written, and then
// fails it with failure, if that is set. A merge that matches before it writes would hang.
func afterWriting(ctx context.Context, failure error) context.Context {
	written := make(chan struct{})
	release := sync.OnceFunc(func() { close(written) })
	return storetest.WithHook(ctx, storetest.Interceptor(func(call storetest.Call, effect func() error) error {
		switch {
		case !strings.HasSuffix(call.Name, ".lance"):
		case call.Method == "Write":
			defer release()
		case call.Method == "Open":
			<-written
			if failure != nil {
				return failure
			}
		}
		return effect()
	}).Wrap)
}

func twoWorkers(spec Spec) Spec {
	spec.Options.Workers = 2
	return spec
}

func dataFiles(f Fixture) int {
	return len(slices.DeleteFunc(f.Files(), func(name string) bool { return !strings.HasSuffix(name, ".lance") }))
}

func TestUpsertWritesBeforeItHasMatched(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name        string
		table, want []string
		early       bool
	}{
		{"distinct keys", []string{`[1,"a"]`, `[2,"b"]`, `[3,"c"]`}, []string{`[1,"x"]`, `[2,"b"]`, `[3,"c"]`, `[7,"y"]`, `[null,"z"]`}, true},
		{"a key twice in the table", []string{`[1,"a"]`, `[2,"b"]`, `[1,"c"]`}, []string{`[1,"x"]`, `[1,"x"]`, `[2,"b"]`, `[7,"y"]`, `[null,"z"]`}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := withoutStableIDs(t, c.table...)
			spec := twoWorkers(With(On("k"), func(s *Spec) { s.Duplicates = DuplicatesLast }))
			rows := RowsOf(t, KV, `[1,"dropped"]`, `[7,"y"]`, `[null,"z"]`, `[1,"x"]`)
			r := Must(Merge(afterWriting(t.Context(), nil), f, rows, spec))(t)
			f.Expect("", c.want...)
			if kept := strings.Contains(r.Explanation, "while the keys were matched"); kept != c.early || r.Inserted != 2 || r.Duplicates != 1 || dataFiles(f) != 3 {
				t.Fatalf("got %+v and the files %v", r, f.Files())
			}
		})
	}
}

func TestEarlyFilesGoWithAFailure(t *testing.T) {
	t.Parallel()
	broken := errors.New("the disk is broken")
	for _, c := range []struct {
		spec       Spec
		read, want error
	}{
		{On("k"), broken, broken},
		{With(On("k"), func(s *Spec) { s.Duplicates = DuplicatesAllow }), nil, ErrInput},
		{With(On("k", "MATCHED THEN UPDATE SET *", "NOT MATCHED THEN INSERT *", "NOT MATCHED BY SOURCE THEN ERROR"), func(s *Spec) { s.Duplicates = DuplicatesFirst }), nil, ErrInput},
	} {
		f := withoutStableIDs(t, `[1,"a"]`, `[2,"b"]`)
		before, rows := f.Files(), []string{`[1,"x"]`, `[7,"y"]`}
		if c.read == nil {
			rows = append(rows, `[1,"z"]`)
		}
		_, err := Merge(afterWriting(t.Context(), c.read), f, RowsOf(t, KV, rows...), twoWorkers(c.spec))
		if !errors.Is(err, c.want) || !slices.Equal(f.Files(), before) {
			t.Errorf("got %v and the files %v", err, f.Files())
		}
	}
}

func TestDryRunAndReplayWriteNothingEarly(t *testing.T) {
	t.Parallel()
	f := withoutStableIDs(t, `[1,"a"]`)
	once := twoWorkers(With(On("k"), func(s *Spec) { s.CommitID = "one" }))
	f.Merge(RowsOf(t, KV, `[1,"x"]`), once)
	ctx := storetest.WithHook(t.Context(), storetest.Interceptor(func(call storetest.Call, effect func() error) error {
		if call.Writes() {
			t.Errorf("got %v", call)
		}
		return effect()
	}).Wrap)
	for _, spec := range []Spec{once, twoWorkers(With(On("k"), func(s *Spec) { s.Options.DryRun = true }))} {
		Must(Merge(ctx, f, RowsOf(t, KV, `[1,"y"]`, `[2,"z"]`), spec))(t)
	}
}

func TestEarlyWriteAfterALostRace(t *testing.T) {
	t.Parallel()
	f := withoutStableIDs(t, `[1,"a"]`, `[2,"b"]`)
	spec := meanwhile(twoWorkers(On("k")), func() { f.Merge(RowsOf(t, KV, `[7,"other"]`), On("k")) })
	r := f.Merge(RowsOf(t, KV, `[1,"x"]`, `[7,"y"]`), spec)
	f.Expect("", `[1,"x"]`, `[2,"b"]`, `[7,"y"]`)
	if r.Attempts != 2 || r.Updated != 2 || dataFiles(f) != 3 {
		t.Fatalf("got %+v and the files %v", r, f.Files())
	}
}
