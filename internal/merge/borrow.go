package merge

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/store/exchange"
)

// Where --duplicates drops rows of a source whose rows lack fields, the row that
// wins borrows each absent field from a lender: the best of its key's other rows
// that has the field or would delete. That depends on the source alone, so it is
// done once, before any row is matched:
//
//	presence  partition the keys, each with the fields that its row has
//	lenders   find the lenders of one partition's winners
//	loans     list a group's loans in the order of their winners
//	route     copy the lenders' columns to those lists, if blocks are not resident
//	fill      write the group's blocks anew, with the borrowed fields

// borrow replaces the job's blocks by ones whose winners have borrowed.
func (c *coordinator) borrow(ctx context.Context) error {
	j := c.job
	loans, err := c.findLoans(ctx)
	if err != nil || len(loans) == 0 {
		return err
	}
	defer j.Exchange.Drop(refsOf(loans)...)
	routed, err := c.route(ctx, loans, j.lentColumns())
	if err != nil {
		return err
	}
	defer j.Exchange.Drop(refsOf(routed)...)
	var tasks []Task
	for _, lists := range split(routed, len(j.Groups)-1, func(l *List) int { return l.Zone }) {
		if len(lists) > 0 {
			tasks = append(tasks, &FillTask{Group: lists[0].Zone, Loans: lists})
		}
	}
	results, err := c.run(ctx, j, "combining duplicates", tasks)
	if err != nil {
		return err
	}
	refilled := map[int][]Block{}
	for _, r := range results {
		for _, blocks := range r.Refilled {
			refilled[blocks.Old] = blocks.New
		}
	}
	var blocks []Block
	for i, old := range j.Blocks {
		if refilled[i] == nil {
			blocks = append(blocks, old)
			continue
		}
		blocks = append(blocks, refilled[i]...)
		j.Exchange.Drop(old.Keys, old.Tested, old.Carried)
	}
	j.Blocks = blocks
	j.resident.forget()
	c.group(j)
	return nil
}

// findLoans returns lists of loans, whose Zone is the group of their winners.
func (c *coordinator) findLoans(ctx context.Context) ([]List, error) {
	j := c.job
	// A task holds the keys twice while it joins their pieces.
	size := func(b *Block) int64 { return 2 * (b.keyTableBytes() + int64(b.Rows*j.presenceBytes())) }
	var total int64
	for i := range j.Blocks {
		total += size(&j.Blocks[i])
	}
	partitions := max(c.Partitions, int(1+2*total/j.TaskBytes))
	var tasks []Task
	bounds := c.cutBlocks(j, size)
	for i := range len(bounds) - 1 {
		tasks = append(tasks, &PresenceTask{First: bounds[i], End: bounds[i+1], Partitions: partitions})
	}
	scattered, err := c.run(ctx, j, "combining duplicates", tasks)
	if err != nil {
		return nil, err
	}
	tasks = nil
	for p := range partitions {
		var pieces []exchange.Ref
		for _, r := range scattered {
			if r.Keys[p].Rows > 0 {
				pieces = append(pieces, r.Keys[p])
			}
		}
		if pieces != nil {
			tasks = append(tasks, &LendersTask{Pieces: pieces})
			defer j.Exchange.Drop(pieces...)
		}
	}
	found, err := c.run(ctx, j, "combining duplicates", tasks)
	if err != nil {
		return nil, err
	}
	byGroup := make([][]exchange.Ref, len(j.Groups)-1)
	for _, r := range found {
		for _, list := range r.Loans {
			byGroup[list.Zone] = append(byGroup[list.Zone], list.Pieces[0].Ref)
		}
	}
	defer j.Exchange.Drop(slices.Concat(byGroup...)...)
	tasks = nil
	for group, loose := range byGroup {
		if loose != nil {
			tasks = append(tasks, &LoansTask{Group: group, Loose: loose})
		}
	}
	listed, err := c.run(ctx, j, "combining duplicates", tasks)
	var loans []List
	for _, r := range listed {
		loans = append(loans, r.Loans...)
	}
	return loans, err
}

// lentColumns lists the staged columns that borrowing changes, but for the objections.
func (j *Job) lentColumns() (columns []int) {
	p := j.Plan
	for _, gap := range p.Borrowing.Gaps {
		columns = append(columns, p.MaskColumn(gap))
		if p.HasValue(gap) {
			columns = append(columns, p.Borrowing.ValueColumn(p.Gaps[gap][0]))
		}
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// rowsBefore returns, for each block, the rows of the blocks before it in its group.
func (j *Job) rowsBefore() []uint32 {
	before := make([]uint32, len(j.Blocks))
	for b := 1; b < len(j.Blocks); b++ {
		if j.Blocks[b].Group == j.Blocks[b-1].Group {
			before[b] = before[b-1] + uint32(j.Blocks[b-1].Rows)
		}
	}
	return before
}
