package store

import (
	"context"
	"errors"
	"io/fs"
	"regexp"
	"strings"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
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

// WithoutWrappers undoes WithWrapper.
func WithoutWrappers(ctx context.Context) context.Context {
	return context.WithValue(ctx, wrapperKey{}, false)
}

type scratchKey struct{}

// WithScratch says that the objects created under ctx are soon read and then
// removed, so they need not survive a crash.
func WithScratch(ctx context.Context) context.Context {
	return context.WithValue(ctx, scratchKey{}, true)
}

type sessionKey struct{}

// WithSession makes the stores that At opens under ctx share what they have read
// of remote objects, so that a retry fetches only what is new. It is for the span
// of one operation, during which no name gets other content.
func WithSession(ctx context.Context) context.Context {
	return context.WithValue(ctx, sessionKey{}, &sync.Map{})
}

// LocalPath returns the path that a location stands for, and false if it is not on
// the local file system. Hadoop spells a local path "file:/data", and most others
// "file:///data".
func LocalPath(location string) (path string, isLocal bool) {
	switch {
	case strings.HasPrefix(location, "file://localhost/"):
		return strings.TrimPrefix(location, "file://localhost"), true
	case strings.HasPrefix(location, "file://"):
		return strings.TrimPrefix(location, "file://"), true
	case strings.HasPrefix(location, "file:/"):
		return strings.TrimPrefix(location, "file:"), true
	}
	return location, !strings.Contains(location, "://") && !oneSlashURI.MatchString(location)
}

// oneSlashURI matches what a path library makes of a URI, such as "s3:/bucket". A
// scheme of one letter is a Windows drive.
var oneSlashURI = regexp.MustCompile(`^[a-z][a-z0-9+]+:/`)

// Check refuses a location that no store can have, such as one with a password in
// it. It needs no settings.
func Check(location string) error {
	if _, isLocal := LocalPath(location); isLocal {
		return nil
	}
	switch scheme, rest, isURI := strings.Cut(location, "://"); {
	case !isURI:
		scheme, _, _ = strings.Cut(location, ":")
		return fault.Input("a location starts with %s:/, which is neither a URI nor plainly a folder; write %[1]s://, or the folder's absolute path", scheme)
	case scheme == "s3":
		bucket, _, _ := strings.Cut(rest, "/")
		return checkBucket(bucket)
	case scheme == "s3+ddb":
		return fault.Unsupported("s3+ddb:// tables commit through DynamoDB, which graft does not; use s3:// once every writer of the table does")
	default:
		return fault.Unsupported("%s:// locations are not supported; give a local path or an s3:// URI", scheme)
	}
}

// CheckCatalog refuses to take a mistyped root for a catalog without tables.
func CheckCatalog(ctx context.Context, root Store) error {
	_, err := root.Stat(ctx, "")
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Input("there is no catalog at %s; check the path", root.Path(""))
	}
	return err
}

// At returns the store rooted at a path or URI. It touches no storage.
func At(ctx context.Context, location string) (s Store, err error) {
	if err := Check(location); err != nil {
		return nil, err
	}
	if path, isLocal := LocalPath(location); isLocal {
		s = &local{root: path}
	} else {
		s, err = newS3(ctx, strings.TrimPrefix(location, "s3://"))
		if err != nil {
			return nil, err
		}
		if session, ok := ctx.Value(sessionKey{}).(*sync.Map); ok {
			first, _ := session.LoadOrStore(s.Path(""), s)
			s = first.(Store)
		}
	}
	if wrap, ok := ctx.Value(wrapperKey{}).(func(Store) Store); ok {
		s = wrap(s)
	}
	return s, nil
}
