package store

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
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
		if got, err := ReadAll(ctx, s, "new/folder/file"); err != nil || !bytes.Equal(got, data[:size]) {
			t.Fatalf("wrote %d bytes and read %d others: %v", size, len(got), err)
		}
		if err := s.Delete(ctx, "new/folder/file"); err != nil {
			t.Fatal(err)
		}
	}
}

func TestPutIfAbsentHasOneWinner(t *testing.T) {
	ctx, s := context.Background(), &local{root: t.TempDir()}
	errs := make([]error, 16)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { errs[i] = s.PutIfAbsent(ctx, "versions/1", []byte{byte(i)}) })
	}
	group.Wait()
	stored, _ := ReadAll(ctx, s, "versions/1")
	for i, err := range errs {
		if won := slices.Equal(stored, []byte{byte(i)}); won && err != nil || !won && !errors.Is(err, fs.ErrExist) {
			t.Errorf("writer %d got %v, and the object holds %v", i, err, stored)
		}
	}
	if entries, _ := s.List(ctx, "versions"); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}
