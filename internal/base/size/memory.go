package size

// The bounds of a memory budget.
const (
	// LeastMemory is the smallest budget that graft can keep to.
	LeastMemory = 64 << 20
	// assumedMemory stands in where the machine's memory cannot be read.
	assumedMemory = 8 << 30
)

// DefaultMemory is half of what the machine, or the process's cgroup, has.
func DefaultMemory() int64 { return max(availableMemory()/2, LeastMemory) }
