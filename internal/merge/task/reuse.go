package task

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
)

// ReuseTask compares the rows that a merge is to write, after a lost race, with those that
// it has written. It lists the rows that are still missing, and names the surplus ones.
type ReuseTask struct{ Sets []RowSet }

// RowSet is the rows to write, and those written, of one zone or of one block.
type RowSet struct {
	Wanted  []PairList
	Written []WrittenRange
}

// WrittenRange is a range that a RowsTask wrote, as its rows from Start on. The coordinator
// knows that task as Part. The list is not routed.
type WrittenRange struct {
	ListRange
	Part, Start int
}

// Run implements Task.
func (t *ReuseTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	u := reuser{job: j, anyClause: j.Plan.IsPlainUpsert(), surplus: map[int]*roaring.Bitmap{}}
	for _, set := range t.Sets {
		missing, err := u.compare(ctx, set)
		if err != nil {
			return r, err
		}
		r.Rows = append(r.Rows, missing...)
	}
	r.Surplus = u.surplus
	return r, nil
}

type reuser struct {
	job *Job
	// anyClause says that a source row gives the same row whichever clause writes it.
	anyClause bool
	surplus   map[int]*roaring.Bitmap
	// These are reused from block to block.
	wanted  []copies
	written []pair
}

// loadWanted returns the rows of some lists, by offset. They last until the next call.
func (u *reuser) loadWanted(ctx context.Context, lists []PairList) (_ []copies, err error) {
	u.wanted = u.wanted[:0]
	if len(lists) == 0 {
		return nil, nil
	}
	if lists[0].Zone < 0 {
		u.wanted, err = u.job.listedCopies(ctx, lists[0], u.wanted)
		return u.wanted, err
	}
	pairs, _, err := u.job.loadPairs(ctx, lists, nil)
	for _, p := range pairs {
		u.wanted = append(u.wanted, copies{p, 1})
	}
	return u.wanted, err
}

// loadWritten does the same for a range.
func (u *reuser) loadWritten(ctx context.Context, run ListRange) (_ []pair, err error) {
	if run.List.Zone < 0 {
		u.written, err = u.job.listedRows(ctx, run, u.written)
		return u.written, err
	}
	pairs, _, err := u.job.loadPairs(ctx, []PairList{run.List}, nil)
	if err != nil {
		return nil, err
	}
	return pairs[run.From:run.To], nil
}

// compare returns the missing rows of a set. The offset of a pair names a table row that is
// unchanged since it was written, or else the source row.
func (u *reuser) compare(ctx context.Context, set RowSet) ([]PairList, error) {
	missing, err := u.loadWanted(ctx, set.Wanted)
	if err != nil {
		return nil, err
	}
	for _, run := range set.Written {
		written, err := u.loadWritten(ctx, run.ListRange)
		if err != nil {
			return nil, err
		}
		rest := missing
		for i, p := range written {
			for len(rest) > 0 && rest[0].offset < p.offset {
				rest = rest[1:]
			}
			if !u.tickOff(rest, p) {
				u.addSurplus(run.Part, run.Start+i)
			}
		}
	}
	return u.list(ctx, set, slices.DeleteFunc(missing, func(c copies) bool { return c.count == 0 }))
}

// tickOff takes a written row from the missing ones that start at its offset, if it is among them.
func (u *reuser) tickOff(missing []copies, written pair) bool {
	for i := 0; i < len(missing) && missing[i].offset == written.offset; i++ {
		if c := &missing[i]; c.count > 0 && (c.clause == written.clause || u.anyClause) {
			c.count--
			return true
		}
	}
	return false
}

func (u *reuser) addSurplus(part, position int) {
	if u.surplus[part] == nil {
		u.surplus[part] = roaring.New()
	}
	u.surplus[part].AddInt(position)
}

// list stores some wanted rows in the form that their set has.
func (u *reuser) list(ctx context.Context, set RowSet, rows []copies) ([]PairList, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	first := set.Wanted[0]
	if first.Zone >= 0 {
		pairs := make([]pair, len(rows))
		for i, c := range rows {
			pairs[i] = c.pair
		}
		return u.job.putLists(ctx, first.Zone, pairs)
	}
	states := blockStates{rows: make([]rowState, u.job.Blocks[first.Block].Rows)}
	for _, c := range rows {
		states.write(c.pair)
		if c.count > 1 {
			states.writeAgain(c.pair, c.count-1)
		}
	}
	return u.job.putBlockList(ctx, first.Block, &states)
}
