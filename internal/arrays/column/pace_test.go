package column

import (
	"errors"
	"slices"
	"testing"
)

func TestInBatches(t *testing.T) {
	const rows, largeRow = 200, 13
	var used []int
	largest := 0
	build := func(from, to int) ([]int, error) {
		if from <= largeRow && largeRow < to && to-from > 1 {
			return nil, ErrTooLarge
		}
		return []int{from, to}, nil
	}
	err := InBatches(rows, 8, build, func(bounds []int) error {
		from := bounds[0]
		for row := from; row < bounds[1]; row++ {
			used = append(used, row)
		}
		if from > largeRow {
			largest = max(largest, bounds[1]-from)
		}
		return nil
	})
	if err != nil || len(used) != rows || !slices.IsSorted(used) || len(slices.Compact(used)) != rows || largest != 8 {
		t.Errorf("got the rows %v, in batches of up to %d after the large one: %v", used, largest, err)
	}

	uses := 0
	refuse := func([]int) error {
		uses++
		return ErrTooLarge
	}
	if err := InBatches(rows, 8, build, refuse); !errors.Is(err, ErrTooLarge) || uses != 1 {
		t.Errorf("a batch was used %d times: %v", uses, err)
	}
	never := func(int, int) ([]int, error) { return nil, ErrTooLarge }
	if err := InBatches(rows, 8, never, refuse); !errors.Is(err, ErrTooLarge) || uses != 1 {
		t.Errorf("a single row that is too large gave %v", err)
	}
}
