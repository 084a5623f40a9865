package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/lakegraft/graft/internal/store"
)

func TestWriterKeepsEveryByte(t *testing.T) {
	ctx, s, r := context.Background(), &local{root: t.TempDir()}, rand.New(rand.NewPCG(1, 2))
	data := make([]byte, cachedBytes+(blocksAtOnce+2)*blockBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for _, size := range []int{0, 1, cachedBytes, cachedBytes + 1, cachedBytes + blockBytes, len(data) - 5} {
		w, err := s.Create(ctx, "new/folder/file")
		for rest := data[:size]; len(rest) > 0 && err == nil; {
			var n int
			n, err = w.Write(rest[:min(len(rest), 1<<r.IntN(23)+r.IntN(9))])
			rest = rest[n:]
		}
		if err = errors.Join(err, w.Close()); err != nil {
			t.Fatal(err)
		}
		w.Abort()
		if got, err := store.ReadAll(ctx, s, "new/folder/file"); err != nil || !bytes.Equal(got, data[:size]) {
			t.Fatalf("wrote %d bytes and read %d others: %v", size, len(got), err)
		}
		if err := s.Delete(ctx, "new/folder/file"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestFailedSyncOfTheFolder(t *testing.T) {
	s := &local{root: t.TempDir()}
	syncOpenDir = func(*os.File) error { return syscall.EIO }
	t.Cleanup(func() { syncOpenDir = (*os.File).Sync })

	err := s.PutIfAbsent(t.Context(), "manifest", []byte("ours"))
	if !errors.Is(err, store.ErrUnsynced) || errors.Is(err, store.ErrRefused) {
		t.Errorf("got %v, want store.ErrUnsynced", err)
	}
	stored, err := store.ReadAll(t.Context(), s, "manifest")
	if string(stored) != "ours" {
		t.Errorf("the file holds %q: %v", stored, err)
	}
}

func TestFilesShareTheSyncOfTheirFolder(t *testing.T) {
	s := &local{root: t.TempDir()}
	var syncs int
	var failure error
	syncOpenDir = func(*os.File) error {
		syncs++
		return failure
	}
	t.Cleanup(func() { syncOpenDir = (*os.File).Sync })

	open := map[string]store.Writer{}
	for _, step := range []struct {
		create, close string
		failure, want error
		syncs         int
	}{
		{create: "a"},
		{create: "b"},
		{create: "c", close: "a", syncs: 1},
		{create: "d", close: "b", syncs: 1},
		// The first sync began before d had its name.
		{create: "e", close: "d", failure: syscall.EIO, want: syscall.EIO, syncs: 2},
		{close: "c", syncs: 2},
		{create: "f", close: "f", syncs: 3},
		{close: "e", want: syscall.EIO, syncs: 3},
	} {
		var err error
		failure = step.failure
		if step.create != "" {
			open[step.create], err = s.Create(t.Context(), step.create)
		}
		if step.close != "" && err == nil {
			err = open[step.close].Close()
		}
		if !errors.Is(err, step.want) || syncs != step.syncs {
			t.Fatalf("%+v: got %v after %d syncs", step, err, syncs)
		}
	}
	if len(s.folders.byPath) > 0 {
		t.Error("a folder without open files is still kept")
	}
}

func TestFailedBlockFailsTheFile(t *testing.T) {
	root := New(t.TempDir(), false)
	out, err := root.Create(t.Context(), "f")
	if err != nil {
		t.Fatal(err)
	}
	_, firstErr := out.Write(make([]byte, cachedBytes))
	w := out.(*localWriter)
	writable := w.file
	readOnly, err := os.Open(root.Path("f"))
	if err != nil || firstErr != nil {
		t.Fatal(err, firstErr)
	}
	w.file = readOnly
	_, _ = w.Write(make([]byte, blockBytes)) // which may return before the block fails
	w.written.Wait()
	w.file = writable
	if err := errors.Join(readOnly.Close(), w.Close()); !strings.Contains(fmt.Sprint(err), "write "+root.Path("f")) {
		t.Errorf("got %v", err)
	}
	w.Abort()
	if _, err := os.Stat(root.Path("f")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the file remains: %v", err)
	}
}
