package exchange

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store/local"
	"github.com/lakegraft/graft/internal/store/storetest"
)

const pieceBytes = 20 << 10 // so that no request bridges one

// storedPieces returns an exchange whose reads pass through onRead, with so many objects of ten
// pieces. Each piece is filled with its number.
func storedPieces(t *testing.T, objects int, onRead func() error) (x *Shared, refs []Ref) {
	intercept := storetest.Interceptor(func(call storetest.Call, effect func() error) error {
		if call.Method == "Open" {
			if err := onRead(); err != nil {
				return err
			}
		}
		return effect()
	})
	x = NewShared(intercept.Wrap(local.New(t.TempDir(), true)))
	for i := range 10 * objects {
		ref, err := x.Put(t.Context(), []arrow.Array{column.FromValues(arrow.PrimitiveTypes.Uint8, slices.Repeat([]byte{byte(i)}, pieceBytes))})
		if err == nil && i%10 == 9 {
			err = x.Seal()
		}
		if err != nil {
			t.Fatal(err)
		}
		refs = append(refs, ref)
	}
	return x, refs
}

func expectPiece(t *testing.T, x Exchange, refs []Ref, i int) {
	t.Helper()
	columns, err := x.Get(t.Context(), refs[i])
	if err != nil || column.ValuesOf[uint8](columns[0])[0] != byte(i) {
		t.Errorf("piece %d: got another, or %v", i, err)
	}
}

func TestAdjacentPiecesTakeOneRequest(t *testing.T) {
	var requests atomic.Int64
	x, refs := storedPieces(t, 2, func() error {
		requests.Add(1)
		return nil
	})
	for _, c := range []struct {
		order    []int
		window   int64
		requests int
	}{
		{[]int{0, 1, 2, 3}, 1 << 20, 1},
		{[]int{0, 10, 1, 11, 2, 12}, 1 << 20, 2},
		{[]int{0, 2, 3, 1, 1}, 1 << 20, 4},
		{[]int{0, 1, 2, 3}, 5 * pieceBytes, 2},
		{[]int{0, 1, 2, 3}, 1, 4},
	} {
		var wanted []Ref
		for _, i := range c.order {
			wanted = append(wanted, refs[i])
		}
		ahead, stop := ReadAhead(t.Context(), x, wanted, c.window)
		for _, i := range c.order {
			expectPiece(t, ahead, refs, i)
		}
		stop()
		if got, counted := int(requests.Swap(0)), CountRequests(wanted, c.window); got != c.requests || counted != got {
			t.Errorf("%+v: %d requests were made, and %d counted", c, got, counted)
		}
	}
}

func TestReaderMayDepartFromItsPlan(t *testing.T) {
	x, refs := storedPieces(t, 3, func() error { return nil })
	dice := rand.New(rand.NewPCG(1, 1))
	for range 50 {
		ahead, stop := ReadAhead(t.Context(), x, refs[:25], 1+dice.Int64N(20*pieceBytes))
		for i := 0; i < len(refs); i = max(0, i+dice.IntN(6)-1) {
			expectPiece(t, ahead, refs, i)
		}
		stop()
	}
}

func TestRequestsRunSideBySideWithinTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var waiting atomic.Int64
		answer := make(chan error)
		x, refs := storedPieces(t, 12, func() error {
			waiting.Add(1)
			return <-answer
		})
		var wanted []Ref
		for i := 0; i < len(refs); i += 10 {
			wanted = append(wanted, refs[i])
		}
		ahead, stop := ReadAhead(context.Background(), x, wanted, 8*wanted[0].Bytes)
		broken := errors.New("broken")
		go func() {
			defer stop()
			if _, err := ahead.Get(t.Context(), wanted[0]); !errors.Is(err, broken) {
				t.Errorf("got %v", err)
			}
		}()
		synctest.Wait()
		if waiting.Load() != 8 {
			t.Errorf("%d requests have started, want 8", waiting.Load())
		}
		for range waiting.Load() {
			answer <- broken
		}
	})
}
