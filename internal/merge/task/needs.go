package task

import (
	"slices"

	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table"
)

// Needs is what a worker must be told of the table and the source, to run some tasks. It
// is told no more, and the use of anything else is an error.
type Needs struct {
	table.Wanted
	// Blocks are those that are read, in ascending order.
	Blocks []int
}

// needer is a task that reads blocks of the source, or uses more of the table than its schema.
type needer interface {
	addNeeds(j *Job, n *Needs)
}

var _ = []needer{
	&PresenceTask{}, &FillTask{}, &PartitionTask{}, &DedupTask{}, &PruneTask{}, &LookupTask{}, &ScanTask{}, &RouteTask{}, &DecideTask{},
	&DecideSourceTask{}, &RowsTask{}, &ColumnsTask{}, &DeleteTask{}, &RewriteTask{}, &FinishTask{}, &ReturnTask{}, &RecheckTask{},
}

// NeedsOf returns what some tasks need together.
func (j *Job) NeedsOf(tasks []Task) (n Needs) {
	for _, t := range tasks {
		if t, ok := t.(needer); ok {
			t.addNeeds(j, &n)
		}
	}
	slices.Sort(n.Blocks)
	n.Blocks = slices.Compact(n.Blocks)
	return n
}

func (n *Needs) addBlocks(first, end int) {
	for b := first; b < end; b++ {
		n.Blocks = append(n.Blocks, b)
	}
}

func (n *Needs) addGroup(j *Job, group int) { n.addBlocks(j.Groups[group], j.Groups[group+1]) }

func (n *Needs) addZone(zone Zone) {
	for _, span := range zone {
		n.Fragments = append(n.Fragments, span.Fragment)
	}
}

// addList adds the zone of a list, or else its block.
func (n *Needs) addList(list PairList, zone Zone) {
	n.addZone(zone)
	if list.Zone < 0 {
		n.addBlocks(list.Block, list.Block+1)
	}
}

func (t *PresenceTask) addNeeds(_ *Job, n *Needs)     { n.addBlocks(t.First, t.End) }
func (t *FillTask) addNeeds(j *Job, n *Needs)         { n.addGroup(j, t.Group) }
func (t *PartitionTask) addNeeds(_ *Job, n *Needs)    { n.addBlocks(t.First, t.End) }
func (*DedupTask) addNeeds(j *Job, n *Needs)          { n.addBlocks(0, len(j.Blocks)) }
func (t *RouteTask) addNeeds(j *Job, n *Needs)        { n.addGroup(j, t.Group) }
func (t *DecideTask) addNeeds(_ *Job, n *Needs)       { n.addZone(t.Zone) }
func (t *DecideSourceTask) addNeeds(j *Job, n *Needs) { n.addGroup(j, t.Group) }
func (t *ColumnsTask) addNeeds(_ *Job, n *Needs)      { n.addZone(t.Updates.Zone) }
func (t *DeleteTask) addNeeds(_ *Job, n *Needs)       { n.addZone(t.Deletes.Zone) }
func (t *RewriteTask) addNeeds(_ *Job, n *Needs)      { n.addZone(t.Deletes.Zone) }
func (t *FinishTask) addNeeds(_ *Job, n *Needs)       { n.Jobs = append(n.Jobs, t.Job) }
func (t *ReturnTask) addNeeds(_ *Job, n *Needs)       { n.addList(t.List, t.Zone) }
func (t *RecheckTask) addNeeds(_ *Job, n *Needs)      { n.addZone(t.Zone) }

func (t *PruneTask) addNeeds(j *Job, n *Needs) {
	n.addBlocks(t.First, t.End)
	for _, key := range t.Keys {
		column, _ := j.BoundedKey(key)
		n.Bounds = append(n.Bounds, column)
	}
}

func (t *LookupTask) addNeeds(j *Job, n *Needs) {
	n.addBlocks(t.First, t.End)
	column, _ := expr.AsColumn(j.Plan.Keys[t.Key].Target)
	n.Lookups = append(n.Lookups, column.Index)
}

func (t *ScanTask) addNeeds(j *Job, n *Needs) {
	n.addZone(t.Zone)
	if j.Partitions == 1 && len(n.Blocks) == 0 { // the keys of all, which are few enough for one task
		n.addBlocks(0, len(j.Blocks))
	}
}

func (t *RowsTask) addNeeds(_ *Job, n *Needs) {
	for _, run := range t.Ranges {
		n.addList(run.List, run.Zone)
	}
}
