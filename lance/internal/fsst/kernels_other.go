//go:build !amd64 || purego

package fsst

func (t *Table) expandMany(out, src []byte, starts *[blockCodes + 2]uint16, i int, pos uint64) (int, uint64) {
	return t.expandGroups(out, src, starts, i, pos)
}

func (*Encoder) pairMany(_, _ []byte, starts *[blockCodes + 2]uint16) (used int) {
	starts[0] = 0
	return 0
}
