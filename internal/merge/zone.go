package merge

import (
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/table"
)

// cutZones makes zones of at most so many rows and spans.
func cutZones(fragments []table.Fragment, most int64, mostSpans int) (zones []task.Zone) {
	filled := most // of the last zone, if more can join it
	for _, f := range fragments {
		switch parts := (f.Rows + most - 1) / most; {
		case f.Deleted == f.Rows:
		case parts > 1:
			for i := range parts {
				zones = append(zones, task.Zone{{Fragment: f.ID, Rows: f.Rows, Start: f.Rows * i / parts, End: f.Rows * (i + 1) / parts}})
			}
			filled = most
		default:
			if filled+f.Rows > most || len(zones[len(zones)-1]) == mostSpans {
				zones = append(zones, nil)
				filled = 0
			}
			last := &zones[len(zones)-1]
			*last = append(*last, task.Span{Fragment: f.ID, Rows: f.Rows, End: f.Rows, Shift: uint32(filled)})
			filled += f.Rows
		}
	}
	return zones
}

// byFragment groups lists, which are in the order of their zones.
func byFragment(zones []task.Zone, lists []task.PairList) (groups []task.FragmentPairs) {
	for _, list := range lists {
		zone := zones[list.Zone]
		if len(groups) == 0 || groups[len(groups)-1].Zone[0].Fragment != zone[0].Fragment {
			if s := zone[0]; len(zone) == 1 {
				zone = task.Zone{{Fragment: s.Fragment, Rows: s.Rows, End: s.Rows}}
			}
			groups = append(groups, task.FragmentPairs{Zone: zone})
		}
		last := &groups[len(groups)-1]
		last.Lists = append(last.Lists, list)
	}
	return groups
}

// zones cuts fragments so that all workers have some and each fits a task.
func (c *coordinator) zones(fragments []table.Fragment) []task.Zone {
	const bytesPerRow = 64
	var total int64
	for _, f := range fragments {
		total += f.Rows
	}
	zones := max(c.Workers, min(4*c.Workers, 64), c.Partitions)
	rows := min(max(total/int64(zones), 4*int64(c.BatchRows)), max(c.job.TaskBytes/bytesPerRow, 1))
	return cutZones(fragments, rows, 1+len(fragments)/zones)
}

func compareZones(a, b task.PairList) int { return a.Zone - b.Zone }
