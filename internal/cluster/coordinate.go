package cluster

import (
	"cmp"
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// Coordinator is what an Operation has to work with.
type Coordinator struct {
	Table table.Table
	// Wrap goes around the stores of sources.
	Wrap store.Wrapper

	resources  table.Resources
	dispatcher *dispatcher
	meters     meters
}

// Resources returns those of the submission, with their defaults, and with a work.Remote.
func (c *Coordinator) Resources() table.Resources { return c.resources }

// Traffic counts the bytes of the coordinator and of the tasks that have finished.
func (c *Coordinator) Traffic() Traffic {
	traffic := c.meters.traffic()
	traffic.add(c.dispatcher.tasksTraffic())
	return traffic
}

// Coordinate carries out a submission, with this process as the coordinator. If wrap
// is set, it goes around the table's stores.
func Coordinate(ctx context.Context, submission *Submission, relay *Relay, wrap store.Wrapper) (result any, err error) {
	defer fault.Recover(&err)
	target, err := submission.Table.Open(ctx, wrap)
	if err != nil {
		return nil, err
	}
	folder, err := Folder(ctx, target, submission.ID)
	if err != nil {
		return nil, err
	}
	defer Remove(ctx, target, submission.ID)
	c := &Coordinator{}
	c.Wrap = c.meters.table.Wrap
	c.Table = target.With(c.Wrap)
	folder = c.meters.exchange.Wrap(folder)
	r := submission.Resources
	r.Workers = cmp.Or(r.Workers, slots(relay.nodes))
	r.Memory = taskMemory(relay.nodes, r.Memory)
	c.dispatcher = &dispatcher{relay: relay, submission: submission, folder: folder, workers: r.Workers, memory: r.Memory}
	shared := exchange.NewShared(folder)
	defer shared.Close()
	c.resources = table.WithRemote(r, &work.Remote{Runner: c.dispatcher, Workers: r.Workers, Folder: folder, Exchange: shared})
	return submission.Operation.Coordinate(ctx, c)
}
