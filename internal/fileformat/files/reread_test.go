package files

import "testing"

func TestSmallRemoteSplitsAreReadOnce(t *testing.T) {
	const size = 128 << 20
	if worthRereading(size, 100, true) || !worthRereading(size, 100, false) || !worthRereading(size, 2, true) {
		t.Error("only small splits on an object store should rule out a second read")
	}
}
