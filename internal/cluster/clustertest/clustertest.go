// Package clustertest is a cluster within one process. Only tests import it.
package clustertest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/cluster"
	_ "github.com/lakegraft/graft/source" // links the table formats
)

// Worker stands for the nodes of a cluster. It returns the line that a task printed.
type Worker func(ctx context.Context, spec string) (string, error)

// Steady runs a task once. Its input ends when ctx does, as when a worker is killed.
func Steady(ctx context.Context, spec string) (string, error) {
	open, end := io.Pipe()
	defer end.Close()
	defer context.AfterFunc(ctx, func() { _ = end.Close() })()
	var out bytes.Buffer
	err := cluster.Work(context.Background(), io.MultiReader(strings.NewReader(spec+"\n"), open), &out, func(int64) {})
	return strings.TrimSpace(out.String()), err
}

// Shaky kills some tasks at their first try, and loses the output of others.
func Shaky(ctx context.Context, spec string) (string, error) {
	if life := rand.N(8); life < 2 {
		short, stop := context.WithTimeout(ctx, []time.Duration{rand.N(2 * time.Millisecond), time.Hour}[life])
		defer stop()
		_, _ = Steady(short, spec)
	}
	return Steady(ctx, spec)
}

// NewRelay returns a relay to workers, and a function that stops it.
func NewRelay(work Worker) (*cluster.Relay, func(), error) {
	instructions, instruct := io.Pipe()
	replies, reply := io.Pipe()
	go relayTasks(instructions, reply, work)
	relay, err := cluster.NewRelay(replies, instruct)
	return relay, func() { _ = instruct.Close() }, err
}

// relayTasks does what ray/relay.py does.
func relayTasks(in io.Reader, out io.WriteCloser, work Worker) {
	defer out.Close()
	send := func(message map[string]any) { _ = json.NewEncoder(out).Encode(message) } // a pipe keeps each write whole
	send(map[string]any{"cpus": 3})
	for lines, running := json.NewDecoder(in), map[int]func(){}; ; {
		var next struct {
			Run, Cancel int
			Spec        string
		}
		if lines.Decode(&next) != nil {
			return
		}
		if next.Run == 0 {
			running[next.Cancel]()
			continue
		}
		ctx, cancel := context.WithCancel(context.Background())
		running[next.Run] = cancel
		go func() {
			defer cancel()
			if output, err := work(ctx, next.Spec); err != nil {
				send(map[string]any{"done": next.Run, "error": err.Error()})
			} else {
				send(map[string]any{"done": next.Run, "output": output})
			}
		}()
	}
}
