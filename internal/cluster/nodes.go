package cluster

import "cmp"

// node is one that can run tasks, as the relay saw it when the job started.
type node struct {
	// Slots is how many tasks its CPUs allow at once.
	Slots int `json:"slots"`
	// Memory is what the scheduler can reserve there, or 0 if that is not known.
	Memory int64 `json:"memory"`
}

// The bounds of a task's memory where the submission names none.
const (
	leastDefaultMemory = 512 << 20
	mostDefaultMemory  = 2 << 30
)

// taskMemory returns the memory of each task, given the submission's wish or 0. The default leaves
// no CPU unused for lack of memory. No task gets more than the largest node has, or it would never start.
func taskMemory(nodes []node, wish int64) int64 {
	share, largest := int64(mostDefaultMemory), int64(0)
	for _, n := range nodes {
		if n.Memory > 0 {
			share = min(share, n.Memory/int64(max(n.Slots, 1)))
			largest = max(largest, n.Memory)
		}
	}
	memory := cmp.Or(wish, max(share, leastDefaultMemory))
	return min(memory, cmp.Or(largest, memory))
}

// slots is how many tasks the nodes can run at once. A cluster that has yet to scale up counts as one.
func slots(nodes []node) (sum int) {
	for _, n := range nodes {
		sum += n.Slots
	}
	return max(sum, 1)
}
