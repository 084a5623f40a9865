//go:build !amd64 || purego

package fsst

func (t *Table) expandMany(out, src []byte, starts *[blockCodes + 2]uint16, i int, pos uint64) (int, uint64) {
	return t.expandGroups(out, src, starts, i, pos)
}
