package main

import (
	"os"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/lakegraft/graft/internal/base/fault"
)

// callerFlags are hidden. With them the Python package describes itself.
type callerFlags struct {
	pid int
	// source says that the caller supplies the source "-".
	source bool
}

func (c *callerFlags) register(f *pflag.FlagSet) {
	f.IntVar(&c.pid, "caller", 0, "")
	f.BoolVar(&c.source, "caller-source", false, "")
	f.Lookup("caller").Hidden, f.Lookup("caller-source").Hidden = true, true
}

// attend refuses a statement that does not read what the caller supplies, and
// from then on interrupts this process if the caller dies.
func (c *callerFlags) attend(sources []string) error {
	switch piped := slices.Contains(sources, "-"); {
	case c.pid == 0:
		return nil
	case piped && !c.source:
		return fault.Input("the statement says USING '-'; pass its rows as source=")
	case !piped && c.source:
		return fault.Input("source= goes with a statement that says USING '-'")
	}
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		return err
	}
	go func() {
		for os.Getppid() == c.pid {
			time.Sleep(50 * time.Millisecond)
		}
		_ = self.Signal(os.Interrupt)
	}()
	return nil
}
