package mergejob

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/store/exchange"
)

func TestOutlineTakesAFewBytesForEachBlock(t *testing.T) {
	dice := rand.New(rand.NewPCG(1, 1))
	blocks := make([]task.Block, 20_000)
	for i := range blocks {
		blocks[i] = task.Block{Split: i / 2, FirstRow: int64(i % 2 * 65536), Rows: 65536 - i%2*31072, Group: i / 107, RowBytes: 98 + dice.Int64N(5), KeyBytes: 7}
	}
	want := slices.Clone(blocks)
	for i := range blocks {
		blocks[i].Keys = exchange.Ref{Object: dice.Uint64()}
	}
	want[5].Keys = blocks[5].Keys
	outline, err := outlineOf(blocks)
	t.Logf("%d bytes", len(outline))
	if err != nil || len(outline) > 3*len(blocks) {
		t.Fatalf("got %d bytes and %v", len(outline), err)
	}
	enclosed := enclosure{Blocks: []storedBlock{{Number: 5, Keys: blocks[5].Keys}}}
	if got, err := enclosed.blocks(outline); err != nil || !slices.Equal(got, want) {
		t.Fatalf("got other blocks, or %v", err)
	}
}
