package column

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
)

// BatchLimit is the decoded size beyond which a batch of several rows is too large.
// Batches aim at less, but by stored sizes, which compression can make far too low.
const BatchLimit = 8 << 20

// Budget adds up the columns of one batch.
type Budget struct{ spent int64 }

// Spend counts a column, and fails with ErrTooLarge once several rows pass BatchLimit.
func (b *Budget) Spend(a arrow.Array) error {
	b.spent += Size(a)
	if b.spent > BatchLimit && a.Len() > 1 {
		return ErrTooLarge
	}
	return nil
}

// Pace chooses how many rows to take at a time. It halves them while a batch is too
// large and then slowly recovers, so that a few large rows do not slow all the rest.
type Pace struct {
	// Rows is the most that the next batch may have.
	Rows      int
	most      int
	successes int
}

// NewPace starts at most rows, which it never exceeds.
func NewPace(most int) Pace { return Pace{Rows: most, most: most} }

// Again takes the outcome of a batch of so many rows, and says whether to try again
// with fewer.
func (p *Pace) Again(err error, rows int) bool {
	const patience = 8 // bounds the share of the work that is thrown away
	if errors.Is(err, ErrTooLarge) && rows > 1 {
		p.Rows = rows / 2
		p.successes = 0
		return true
	}
	p.successes++
	if p.successes%patience == 0 {
		p.Rows = min(2*p.Rows, p.most)
	}
	return false
}

// InBatches works through rows 0 to n in order, in batches of at most the given size.
// build makes the batch of the rows from one up to another, and is called again with
// fewer rows if it fails with ErrTooLarge. use takes each batch, and is never repeated.
func InBatches[T any](n, most int, build func(from, to int) (T, error), use func(T) error) error {
	pace := NewPace(most)
	for from := 0; from < n; {
		to := min(from+pace.Rows, n)
		batch, err := build(from, to)
		if pace.Again(err, to-from) {
			continue
		}
		if err == nil {
			err = use(batch)
		}
		if err != nil {
			return err
		}
		from = to
	}
	return nil
}
