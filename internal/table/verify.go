package table

import (
	"context"
	"errors"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
)

// Findings are what a check of a version has found.
type Findings struct {
	Problems []string
	// Unchecked names what graft cannot read, and so cannot judge.
	Unchecked []string
}

// Note keeps damage and refusals, and returns any other error.
func (f *Findings) Note(err error) error {
	switch {
	case errors.Is(err, fault.ErrDamaged):
		f.Problems = append(f.Problems, err.Error())
	case errors.Is(err, fault.ErrUnsupported):
		f.Unchecked = append(f.Unchecked, err.Error())
	default:
		return err
	}
	return nil
}

// Verify opens a version of the table at a location with at, and has check read all of
// it. If they find problems, the result lists them and the error is fault.ErrDamaged.
func Verify[S Snapshot](ctx context.Context, location string, options VerifyOptions,
	at func(context.Context, uint64) (S, error), check func(context.Context, S, func(stage string, done, total int)) (Findings, error),
) (VerifyResult, error) {
	r := VerifyResult{Problems: []string{}, Unchecked: []string{}}
	switch s, err := at(ctx, options.Version); {
	case errors.Is(err, fault.ErrDamaged):
		r.Problems = []string{err.Error()}
	case err != nil:
		return r, err
	default:
		found, err := check(ctx, s, options.Progress)
		if err != nil {
			return r, err
		}
		slices.Sort(found.Problems)
		slices.Sort(found.Unchecked)
		r = VerifyResult{s.Version(), append(r.Problems, slices.Compact(found.Problems)...), append(r.Unchecked, slices.Compact(found.Unchecked)...)}
	}
	if len(r.Problems) > 0 {
		return r, fault.Damaged("%s is damaged (problems found: %d)", location, len(r.Problems))
	}
	return r, nil
}
