package backfill

import "context"

// queue holds what is left to do for the rows that have been scanned, in their order: saving the
// values of a batch, or storing those of a group. It lets the scan run ahead of the function, also
// into later groups, while all that is saved and committed keeps the order of the table.
type queue struct {
	mostBatches int
	mostBytes   int64

	steps   []step
	batches int
	bytes   int64
}

type step struct {
	run func(context.Context) error
	// isBatch says that the function has been started on a batch, whose values run waits for.
	isBatch bool
	// bytes is the memory that is held until it has run.
	bytes int64
}

// add returns once there is room for another batch. With room for only one, it runs the step at once.
func (q *queue) add(ctx context.Context, s step) error {
	q.steps = append(q.steps, s)
	q.bytes += s.bytes
	if s.isBatch {
		q.batches++
	}
	for len(q.steps) > 0 && (!q.steps[0].isBatch || q.batches >= q.mostBatches || q.bytes > q.mostBytes) {
		if err := q.runFirst(ctx); err != nil {
			return err
		}
	}
	return nil
}

// drain runs all steps.
func (q *queue) drain(ctx context.Context) error {
	for len(q.steps) > 0 {
		if err := q.runFirst(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (q *queue) runFirst(ctx context.Context) error {
	first := q.steps[0]
	q.steps[0] = step{}
	q.steps = q.steps[1:]
	q.bytes -= first.bytes
	if first.isBatch {
		q.batches--
	}
	return first.run(ctx)
}
