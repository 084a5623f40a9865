package clustertest

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/lakegraft/graft/internal/cluster"
)

// Worker stands for the nodes of a cluster. It returns the line that a bundle of tasks printed.
type Worker func(ctx context.Context, spec string) (string, error)

// Steady runs a bundle once, in a process that has run others if one is idle. That process's
// input ends when ctx does, as when its parent is killed.
func Steady(ctx context.Context, spec string) (string, error) {
	idle := ctx.Value(idleKey{}).(*idleProcesses)
	p := idle.take()
	spared := context.AfterFunc(ctx, p.stop)
	_, _ = io.WriteString(p.in, spec+"\n") // a failure shows in the output
	line, err := p.out.ReadString('\n')
	if spared() && err == nil {
		idle.put(p)
	}
	return strings.TrimSpace(line), err
}

// Shaky kills some bundles at their first try, and loses the output of others.
func Shaky(ctx context.Context, spec string) (string, error) {
	if life := rand.N(8); life < 2 {
		short, stop := context.WithTimeout(ctx, []time.Duration{rand.N(2 * time.Millisecond), time.Hour}[life])
		defer stop()
		_, _ = Steady(short, spec)
	}
	return Steady(ctx, spec)
}

// process is cluster.Work in a goroutine.
type process struct {
	in  io.WriteCloser
	out *bufio.Reader
}

func startProcess() *process {
	input, in := io.Pipe()
	out, output := io.Pipe()
	go func() {
		err := cluster.Work(context.Background(), input, output, cluster.Heap{})
		_ = input.Close()
		_ = output.CloseWithError(cmp.Or(err, io.ErrUnexpectedEOF))
	}()
	return &process{in, bufio.NewReader(out)}
}

func (p *process) stop() { _ = p.in.Close() }

// idleProcesses are those of one operation. A Worker finds them in its context, under idleKey.
type idleProcesses struct {
	mu        sync.Mutex
	processes []*process
}

type idleKey struct{}

func (i *idleProcesses) take() *process {
	i.mu.Lock()
	defer i.mu.Unlock()
	if len(i.processes) == 0 {
		return startProcess()
	}
	first := i.processes[0]
	i.processes = i.processes[1:]
	return first
}

func (i *idleProcesses) put(p *process) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.processes = append(i.processes, p)
}

func (i *idleProcesses) stop() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, p := range i.processes {
		p.stop()
	}
}
