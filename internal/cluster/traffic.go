package cluster

import "github.com/lakegraft/graft/internal/store"

// Traffic counts bytes.
type Traffic struct {
	// Read and Written are those of the table and the sources.
	Read, Written int64
	// ExchangeRead and ExchangeWritten are those of the operation's folder.
	ExchangeRead, ExchangeWritten int64
}

func (t *Traffic) add(more Traffic) {
	t.Read += more.Read
	t.Written += more.Written
	t.ExchangeRead += more.ExchangeRead
	t.ExchangeWritten += more.ExchangeWritten
}

// meters count the traffic of one process.
type meters struct{ table, exchange store.Meter }

func (m *meters) traffic() Traffic {
	return Traffic{m.table.Read.Load(), m.table.Written.Load(), m.exchange.Read.Load(), m.exchange.Written.Load()}
}

// take returns the traffic since it was last called.
func (m *meters) take() Traffic {
	return Traffic{m.table.Read.Swap(0), m.table.Written.Swap(0), m.exchange.Read.Swap(0), m.exchange.Written.Swap(0)}
}
