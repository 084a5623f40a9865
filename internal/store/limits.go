package store

import "sync"

// Limits bound what a process holds for object stores, and asks of them at once.
type Limits struct {
	// ReadBytes is for ranges that were fetched, and WriteBytes for what is to be sent.
	ReadBytes, WriteBytes int64
	// Requests is how many may be in flight.
	Requests int
}

const (
	// requestsPerWorker keeps a core busy at 30 ms a request. S3 serves 5,500 reads a
	// second under one prefix, which mostRequests stays near.
	requestsPerWorker = 64
	mostRequests      = 256

	// Each direction gets an eighth of an operation's memory, up to this much for each worker.
	bytesPerWorker = 96 << 20
)

// idleLimits hold while no operation has given any, as during a scan or the opening of a table.
var idleLimits = Limits{ReadBytes: 48 << 20, WriteBytes: 32 << 20, Requests: 64}

// LimitsFor returns the share of an operation's memory and workers that goes to object stores.
func LimitsFor(memory int64, workers int) Limits {
	workers = max(workers, 1)
	bytes := min(memory/8, int64(workers)*bytesPerWorker)
	return Limits{ReadBytes: bytes, WriteBytes: bytes, Requests: min(workers*requestsPerWorker, mostRequests)}
}

// Bytes is the memory that the limits take.
func (l Limits) Bytes() int64 { return l.ReadBytes + l.WriteBytes }

// granted is the sum of the limits of the operations that are running. Stores outlive
// operations and serve several at once, so their buffers belong to the process.
var granted struct {
	sync.Mutex
	Limits
}

// Grant adds an operation's limits to those of the process, until the operation calls end.
func (l Limits) Grant() (end func()) {
	add := func(sign int) {
		granted.Lock()
		defer granted.Unlock()
		granted.ReadBytes += int64(sign) * l.ReadBytes
		granted.WriteBytes += int64(sign) * l.WriteBytes
		granted.Requests += sign * l.Requests
	}
	add(1)
	return sync.OnceFunc(func() {
		add(-1)
		cache.Lock()
		defer cache.Unlock()
		cache.trim()
	})
}

// CurrentLimits returns the limits of the process.
func CurrentLimits() Limits {
	granted.Lock()
	defer granted.Unlock()
	if granted.Requests == 0 {
		return idleLimits
	}
	limits := granted.Limits
	limits.Requests = min(limits.Requests, mostRequests)
	return limits
}

// Requests is how many calls of a store are worth making at once.
func Requests() int { return CurrentLimits().Requests }
