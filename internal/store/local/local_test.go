package local

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"

	"github.com/lakegraft/graft/internal/store"
)

func TestWriterKeepsEveryByte(t *testing.T) {
	ctx, s, r := context.Background(), &local{root: t.TempDir()}, rand.New(rand.NewPCG(1, 2))
	data := make([]byte, cachedBytes+3*blockBytes)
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
