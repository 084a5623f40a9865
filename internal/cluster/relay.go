package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

// The coordinator and its relay exchange JSON objects, one a line. Bytes are in
// base64. The relay starts with
//
//	{"nodes": [NODE, ...]}          those that can run tasks (nodes.go)
//
// and then gets any number of
//
//	{"run": ID, "spec": BYTES, "memory": N}   give a worker this spec, and reserve N bytes
//	{"cancel": ID}                            stop that worker, if it is still at it
//
// A "run" also has "spread": true if its round needs all of the cluster. Otherwise the relay
// should keep to few nodes, where workers are running already.
//
// It gives each "run", cancelled or not, one of
//
//	{"done": ID, "output": BYTES}   the line that the worker printed
//	{"done": ID, "error": TEXT}     it died, as often as the relay would try
//
// A worker is a process of "graft internal task", which the relay starts or reuses. It
// reads each spec as one line of standard input, and stops when that input ends. So does
// the coordinator when its own input ends. Any other line that the coordinator prints is
// for the relay's user.

type instruction struct {
	Run    int    `json:"run,omitempty"`
	Spec   []byte `json:"spec,omitempty"`
	Memory int64  `json:"memory,omitempty"`
	Spread bool   `json:"spread,omitempty"`
	Cancel int    `json:"cancel,omitempty"`
}

type reply struct {
	Nodes  []node `json:"nodes"`
	Done   int    `json:"done"`
	Output []byte `json:"output"`
	Error  string `json:"error"`
}

var errRelayGone = errors.New("the process that relays tasks to the cluster has gone")

// Relay is the coordinator's end of the protocol.
type Relay struct {
	nodes []node
	gone  chan struct{}

	mu      sync.Mutex
	out     *json.Encoder
	lastID  int
	waiting map[int]chan reply
}

// NewRelay waits for the relay's first line.
func NewRelay(in io.Reader, out io.Writer) (*Relay, error) {
	lines := json.NewDecoder(in)
	var hello reply
	if err := lines.Decode(&hello); err != nil {
		return nil, errRelayGone
	}
	r := &Relay{nodes: hello.Nodes, gone: make(chan struct{}), out: json.NewEncoder(out), waiting: map[int]chan reply{}}
	go func() {
		defer close(r.gone)
		for next := (reply{}); lines.Decode(&next) == nil; next = (reply{}) {
			r.mu.Lock()
			if done := r.waiting[next.Done]; done != nil {
				delete(r.waiting, next.Done)
				done <- next
			}
			r.mu.Unlock()
		}
	}()
	return r, nil
}

// Print sends a line that is no part of the protocol.
func (r *Relay) Print(line any) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.out.Encode(line)
}

// run has a worker run one spec. If ctx ends it is cancelled, and still awaited,
// since it may have finished and have files to report.
func (r *Relay) run(ctx context.Context, order instruction) ([]byte, error) {
	done := make(chan reply, 1)
	r.mu.Lock()
	r.lastID++
	id := r.lastID
	order.Run = id
	r.waiting[id] = done
	r.mu.Unlock()
	if r.Print(order) != nil {
		return nil, errRelayGone
	}
	defer context.AfterFunc(ctx, func() { _ = r.Print(instruction{Cancel: id}) })()
	select {
	case answer := <-done:
		if answer.Error != "" {
			return nil, cmp.Or(ctx.Err(), fmt.Errorf("a task died on the cluster: %s", answer.Error))
		}
		return answer.Output, nil
	case <-r.gone:
		return nil, cmp.Or(ctx.Err(), errRelayGone)
	}
}
