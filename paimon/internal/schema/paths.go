package schema

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Pruned returns a ROW column with only the children to which some of paths lead, such as
// "address.city". It reports false if one that starts with its name leads to none.
func (f Field) Pruned(paths []string) (Field, bool) {
	var below []string
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(path, f.Name+"."); ok {
			below = append(below, rest)
		}
	}
	pruned := *f.Type
	pruned.Children = nil
	var fields []arrow.Field
	reached := 0
	for _, child := range f.Type.Children {
		leads := func(path string) bool { return path == child.Name || strings.HasPrefix(path, child.Name+".") }
		own := slices.DeleteFunc(slices.Clone(below), func(path string) bool { return !leads(path) })
		if len(own) == 0 {
			continue
		}
		if !slices.Contains(own, child.Name) {
			var ok bool
			child, ok = child.Pruned(own)
			if !ok {
				return f, false
			}
		}
		reached += len(own)
		pruned.Children = append(pruned.Children, child)
		fields = append(fields, child.Arrow())
	}
	if pruned.Arrow != nil {
		pruned.Arrow = arrow.StructOf(fields...)
	}
	f.Type = &pruned
	return f, pruned.Name == "ROW" && reached >= len(below)
}

// Leaves lists the ids of the fields at or below f that are no ROW, through ROWs only.
func (f Field) Leaves() (ids []int) {
	if f.Type.Name != "ROW" {
		return []int{f.ID}
	}
	for _, child := range f.Type.Children {
		ids = append(ids, child.Leaves()...)
	}
	return ids
}

// AnyDropped says whether now lacks one of the fields of was, at any depth.
func AnyDropped(was, now []Field) bool {
	return slices.ContainsFunc(was, func(f Field) bool {
		// The children of a list or a map have no ids, and keep their names.
		at := slices.IndexFunc(now, func(other Field) bool { return other.ID == f.ID && (f.ID >= 0 || other.Name == f.Name) })
		return at < 0 || AnyDropped(f.Type.Children, now[at].Type.Children)
	})
}
