package table

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Check is a condition of a commit, which takes a request to test.
type Check = func(context.Context) error

// Draft is the next version of a table, complete but not yet published. A format
// makes it, and package commit publishes it.
type Draft struct {
	// Data goes into the log. It is nil if Before is all that there is to publish.
	Data []byte
	// ID is the transaction that the history will show for it.
	ID string
	// Files are all the new files that the version needs. Any other file that was
	// written for the operation is removed after the commit.
	Files []string
	// Probes are those of Files that are looked for just before the commit. Nothing
	// else shows that a cleanup has taken them, or that the folder was replaced by an
	// earlier copy of itself.
	Probes []string
	// Checks run at the same time. On an object store they may also write the draft's
	// own files, which saves a round trip.
	Checks []Check
	// Spent are files that have served their purpose once all checks have passed. They are
	// removed while the version is published.
	Spent []string
	// Interim says that it only paves the way: the operation goes on after it.
	Interim bool

	// The rest may be nil. Before runs once all checks have passed, and After once the
	// version is published. Explain rewords a failure that surely published no version.
	Before  func(context.Context) error
	After   func(context.Context)
	Explain func(error) error
}

// Announcer is a Snapshot whose commit takes a round trip less if a file has announced it.
type Announcer interface {
	// Announce stores that file, and notes it in written. It returns nil if there is no
	// use in one, or if it fails: the commit then takes its round trip.
	Announce(ctx context.Context, written *Pending) *Notice
}

// Notice is a file that announces a commit on top of a version.
type Notice struct {
	Name    string
	Version uint64
	Time    time.Time
}

// Pending lists files that are in no version yet. It is safe for concurrent use.
type Pending struct {
	mu    sync.Mutex
	names []string
}

// Add notes files, which need not exist yet.
func (p *Pending) Add(names ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.names = append(p.names, names...)
}

// Remove takes files off the list.
func (p *Pending) Remove(names ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.names = slices.DeleteFunc(p.names, func(name string) bool { return slices.Contains(names, name) })
}

// Take empties the list, and returns the names that are not among except.
func (p *Pending) Take(except []string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	excepted := make(map[string]bool, len(except))
	for _, name := range except {
		excepted[name] = true
	}
	names := slices.DeleteFunc(p.names, func(name string) bool { return excepted[name] })
	p.names = nil
	return names
}

// Then adds a function that runs once the draft is published.
func (d *Draft) Then(also func()) {
	after := d.After
	d.After = func(ctx context.Context) {
		also()
		if after != nil {
			after(ctx)
		}
	}
}
