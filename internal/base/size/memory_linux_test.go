package size

import (
	"testing"
	"testing/fstest"
)

func TestCgroupLimits(t *testing.T) {
	for want, files := range map[int64]map[string]string{
		9000: {"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/memory.max": "max\n"},
		500:  {"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max": "700\n", "sys/fs/cgroup/a/memory.max": "500\n"},
		300:  {"proc/self/cgroup": "5:cpu:/x\n4:memory:/outside\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "300\n"},
	} {
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := withinCgroups(root, 9000); got != want {
			t.Errorf("%v gave %d, want %d", files, got, want)
		}
	}
}
