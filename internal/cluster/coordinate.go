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
	// Table is nil in an operation that makes its table, until that calls Adopt.
	Table table.Table
	// Wrap goes around the stores of sources.
	Wrap store.Wrapper

	resources  table.Resources
	dispatcher *dispatcher
	meters     meters
	exchange   *exchange.Shared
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
	c := &Coordinator{resources: submission.Resources}
	c.Wrap = func(s store.Store) store.Store { return c.meters.table.Wrap(wrap.Apply(s)) }
	r := &c.resources
	r.Workers = cmp.Or(r.Workers, slots(relay.nodes))
	r.Memory = taskMemory(relay.nodes, r.Memory)
	c.dispatcher = &dispatcher{relay: relay, submission: submission, workers: r.Workers, memory: r.Memory}
	defer c.removeFolder(ctx)
	if submission.Table.Location != "" {
		target, err := submission.Table.Open(ctx, wrap)
		if err != nil {
			return nil, err
		}
		if err := c.openFolder(ctx, target.With(c.meters.table.Wrap)); err != nil {
			return nil, err
		}
	}
	return submission.Operation.Coordinate(ctx, c)
}

// Adopt names the table of an operation that was submitted without one, because a catalog may
// first have to give it a place. Only then can tasks run. Further calls do nothing.
func (c *Coordinator) Adopt(ctx context.Context, t table.Table, format string) error {
	if c.Table != nil {
		return nil
	}
	target, err := TargetOf(t)
	if err != nil {
		return err
	}
	target.Unmade = format
	c.dispatcher.submission.Table = target
	return c.openFolder(ctx, t)
}

func (c *Coordinator) openFolder(ctx context.Context, t table.Table) error {
	folder, err := Folder(ctx, t, c.dispatcher.submission.ID)
	if err != nil {
		return err
	}
	folder = c.meters.exchange.Wrap(folder)
	c.Table = t
	c.dispatcher.folder = folder
	c.exchange = exchange.NewShared(folder)
	c.resources = table.WithRemote(c.resources, &work.Remote{Runner: c.dispatcher, Workers: c.resources.Workers, Folder: folder, Exchange: c.exchange})
	return nil
}

func (c *Coordinator) removeFolder(ctx context.Context) {
	if c.Table != nil {
		_ = c.exchange.Close()
		Remove(ctx, c.Table, c.dispatcher.submission.ID)
	}
}
