package store

import (
	"context"
	"strings"

	"github.com/lakegraft/graft/internal/fault"
)

type wrapperKey struct{}

// WithWrapper makes At pass every store it opens under ctx through wrap, after
// any wrapper that ctx already has.
func WithWrapper(ctx context.Context, wrap func(Store) Store) context.Context {
	if inner, ok := ctx.Value(wrapperKey{}).(func(Store) Store); ok {
		return context.WithValue(ctx, wrapperKey{}, func(s Store) Store { return wrap(inner(s)) })
	}
	return context.WithValue(ctx, wrapperKey{}, wrap)
}

// At returns the store rooted at a path or URI. It touches no storage.
func At(ctx context.Context, location string) (Store, error) {
	scheme, rest, isURI := strings.Cut(location, "://")
	switch {
	case !isURI:
	case scheme == "file":
		location = rest
	default:
		return nil, fault.Unsupported("%s:// locations are not supported; give a local path", scheme)
	}
	var s Store = &local{root: location}
	if wrap, ok := ctx.Value(wrapperKey{}).(func(Store) Store); ok {
		s = wrap(s)
	}
	return s, nil
}
