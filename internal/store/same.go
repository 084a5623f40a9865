package store

import (
	"context"
	"os"
	"strings"
)

// SameFolder says whether two locations name one folder, through any links.
func SameFolder(ctx context.Context, a, b string) bool {
	pathA, localA := LocalPath(a)
	pathB, localB := LocalPath(b)
	if localA && localB {
		infoA, errA := os.Stat(pathA)
		infoB, errB := os.Stat(pathB)
		return errA == nil && errB == nil && os.SameFile(infoA, infoB)
	}
	storeA, errA := At(ctx, a)
	storeB, errB := At(ctx, b)
	return errA == nil && errB == nil && strings.TrimRight(storeA.Path(""), "/") == strings.TrimRight(storeB.Path(""), "/")
}
