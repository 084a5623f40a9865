// Package names holds the one rule by which column names are matched.
package names

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
)

// Of lists the names of fields.
func Of(fields []arrow.Field) []string {
	list := make([]string, len(fields))
	for i, f := range fields {
		list[i] = f.Name
	}
	return list
}

func fold(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// Find returns the index of name in list: the exact match, else the one entry
// that is equal ignoring case and outer spaces, else -1. Several loose matches
// are an error.
func Find(list []string, name string) (int, error) {
	if i := slices.Index(list, name); i >= 0 {
		return i, nil
	}
	found, want := -1, fold(name)
	for i, candidate := range list {
		if fold(candidate) != want {
			continue
		}
		if found >= 0 {
			return -1, ambiguous(name, list[found], candidate)
		}
		found = i
	}
	return found, nil
}

func ambiguous(name, a, b string) error {
	return fault.Input("column %q could mean %q or %q; spell it exactly as one of them", name, a, b)
}

// Pair returns, for each wanted name, the index of the offered name that
// supplies it, or -1. Exact matches are settled first, so an offered name never
// serves twice.
func Pair(wanted, offered []string) ([]int, error) {
	exact := make(map[string]int, len(offered))
	for i, name := range offered {
		if _, twice := exact[name]; twice {
			return nil, fault.Input("column %q occurs twice; rename or remove one of them", name)
		}
		exact[name] = i
	}
	pairs := make([]int, len(wanted))
	open := map[string][]int{}
	for w, name := range wanted {
		if o, ok := exact[name]; ok {
			pairs[w] = o
			delete(exact, name)
			continue
		}
		pairs[w] = -1
		open[fold(name)] = append(open[fold(name)], w)
	}
	for o, name := range offered {
		takers := open[fold(name)]
		if _, free := exact[name]; !free || len(takers) == 0 {
			continue
		}
		if len(takers) > 1 {
			return nil, ambiguous(name, wanted[takers[0]], wanted[takers[1]])
		}
		w := takers[0]
		if pairs[w] >= 0 {
			return nil, ambiguous(wanted[w], offered[pairs[w]], name)
		}
		pairs[w] = o
	}
	return pairs, nil
}
