// Package files turns paths and streams into one Feed: it expands folders and
// globs, opens each file by its format, and unites their columns by name.
package files

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/parquet"
	"github.com/lakegraft/graft/internal/fileformat/textfile"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/resolve"
)

// TableHook opens a folder that is a table. It reports false for a layout that
// it does not know.
type TableHook func(ctx context.Context, path, version string, stores resolve.Resolver) (open feed.Opener, ok bool, err error)

// Options say how to read.
type Options struct {
	Format  string // empty to go by each file's extension
	Text    textfile.Options
	TempDir string // where a long stream is kept; empty for the system's
	Table   TableHook
	Version string        // of every table, as the hook takes it; empty for the newest
	Wrap    store.Wrapper // around every store
	// Storage has storage options. Stores, if set, gives what lies around them: the options of
	// this process's environment, or of a catalog. As a function, it is never sent to a cluster.
	Storage map[string]string
	Stores  func() resolve.Resolver
}

func (o Options) stores() (stores resolve.Resolver) {
	if o.Stores != nil {
		stores = o.Stores()
	}
	stores.Options = o.Storage
	stores.Wrap = o.Wrap
	return stores
}

func (o Options) check() error {
	if o.Format != "" && formatNamed(o.Format) == "" {
		return fault.Input("--source-format is parquet, arrow, csv, tsv or jsonl, not %q", o.Format)
	}
	return o.Text.Check()
}

// formatNamed knows the names and extensions of each format.
func formatNamed(name string) string {
	switch strings.ToLower(name) {
	case "parquet", "parq", "pq":
		return "parquet"
	case "arrow", "arrows", "ipc", "feather":
		return "arrow"
	case "csv", "psv", "txt":
		return "csv"
	case "tsv", "tab":
		return "tsv"
	case "jsonl", "ndjson", "json":
		return "jsonl"
	}
	return ""
}

// formatOf returns the format that was asked for, or else that of the extension.
func (o Options) formatOf(name string) string {
	if o.Format != "" {
		return formatNamed(o.Format)
	}
	name = strings.ToLower(name)
	for _, compression := range []string{".gz", ".gzip", ".zst", ".zstd"} {
		name = strings.TrimSuffix(name, compression)
	}
	return formatNamed(strings.TrimPrefix(path.Ext(name), "."))
}

// input is a file, a stream or a table.
type input struct {
	name       string // as the user would spell it
	format     string
	partitions []partition

	open   func(context.Context) (store.File, error)
	stream func() (io.ReadCloser, error)
	table  feed.Opener

	pin     *pin             // of a file, whose open is that of its pin
	settled *SplitDescriptor // what a coordinator found out, if this process is its task
}

func (in input) isText() bool {
	return in.table == nil && in.format != "parquet" && in.format != "arrow"
}

func (in input) isRemote() bool {
	_, isLocal := store.LocalPath(in.name)
	return !isLocal && in.stream == nil
}

func (in input) text() textfile.Input {
	return textfile.Input{Name: in.name, Format: in.format, Open: in.open, Remote: in.isRemote()}
}

// Open opens files, folders, globs and tables. The path "-" is standard input.
func Open(ctx context.Context, paths []string, options Options, hint feed.Hint) (feed.Feed, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	inputs, err := expand(ctx, paths, options)
	if err != nil {
		return nil, err
	}
	if options.Version != "" && !slices.ContainsFunc(inputs, func(in input) bool { return in.table != nil }) {
		return nil, errNoVersions()
	}
	u, err := open(ctx, inputs, options, hint)
	if err != nil {
		return nil, err
	}
	u.prefetcher = newPrefetcher(ctx, u)
	return u, nil
}

func errNoVersions() error {
	return fault.Input("--source-version is for a table as the source, and no source is one; leave it out")
}

// OpenStream opens the bytes of one file.
func OpenStream(ctx context.Context, r io.Reader, options Options, hint feed.Hint) (feed.Feed, error) {
	return OpenNamedStream(ctx, "the source stream", r, options, hint)
}

// OpenNamedStream is OpenStream with the name that messages give the stream.
func OpenNamedStream(ctx context.Context, name string, r io.Reader, options Options, hint feed.Hint) (feed.Feed, error) {
	if err := options.check(); err != nil {
		return nil, err
	}
	if options.Version != "" {
		return nil, errNoVersions()
	}
	u, err := open(ctx, []input{streamInput(name, r, options)}, options, hint)
	if err != nil {
		return nil, err
	}
	return u, nil
}

func streamInput(name string, r io.Reader, options Options) input {
	stream := func() (io.ReadCloser, error) { return io.NopCloser(pinStream(name, r)), nil }
	return input{name: name, format: formatNamed(options.Format), stream: stream}
}

func pipeInput(path string, options Options) input {
	stream := func() (io.ReadCloser, error) {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		return struct {
			io.Reader
			io.Closer
		}{pinStream(path, file), file}, nil
	}
	return input{name: path, format: options.formatOf(path), stream: stream}
}

func open(ctx context.Context, inputs []input, options Options, hint feed.Hint) (_ *union, err error) {
	u := &union{members: make([]member, len(inputs)), hint: hint}
	defer func() {
		if err != nil {
			_ = u.Close()
		}
	}()
	for i := range inputs {
		in, m := &inputs[i], &u.members[i]
		m.name, m.format, m.partitions = in.name, in.format, in.partitions
		m.pin = in.pin
		if in.stream != nil {
			m.feed, err = u.openStream(ctx, in, options.TempDir)
			if err != nil {
				return nil, err
			}
		}
		// A wrong guess has all of the source read again, which a stream does not allow.
		options.Text.Exact = options.Text.Exact || m.feed != nil
		if in.isText() && in.settled == nil {
			u.texts.add(in.text(), m)
		}
	}
	u.texts.options = options.Text
	if err := u.texts.open(ctx, hint); err != nil {
		return nil, err
	}
	if err := u.openRest(ctx, inputs, options, hint); err != nil {
		return nil, err
	}
	if err := u.unite(); err != nil {
		return nil, err
	}
	return u, nil
}

// openRest reads footers and opens tables, several at a time. The error is that
// of the first input that fails.
func (u *union) openRest(ctx context.Context, inputs []input, options Options, hint feed.Hint) error {
	var lastFooter atomic.Pointer[parquet.File]
	return openEach(len(inputs), slices.ContainsFunc(inputs, input.isRemote), func(i int) (err error) {
		opened := u.members[i].feed
		switch in := inputs[i]; {
		case opened != nil: // it is open already
		case in.table != nil:
			opened, err = in.table(ctx, hint)
		case in.isText():
			opened, err = textfile.Reopen(ctx, in.text(), options.Text, in.settled.Text)
		case in.format == "parquet":
			opened, err = openParquet(ctx, in, &lastFooter, func() int { return len(u.splits) })
		default:
			opened, err = openArrow(ctx, in, options)
		}
		if err == nil {
			u.members[i].feed = opened
		}
		return err
	})
}

// openEach opens some inputs side by side. It tries every one, so that the error does not depend on timing.
func openEach(count int, anyRemote bool, open func(i int) error) error {
	atOnce := 16
	if anyRemote {
		atOnce = max(atOnce, store.Requests())
	}
	errs := make([]error, count)
	_ = pool.Run(context.Background(), atOnce, count, func(_ context.Context, _, i int) error {
		defer fault.Recover(&errs[i])
		errs[i] = open(i)
		return nil
	})
	return cmp.Or(errs...)
}

// Close closes the tables and streams, and deletes what was spooled.
func (u *union) Close() error {
	u.prefetcher.stop()
	var errs []error
	for _, m := range u.members {
		if m.feed != nil {
			errs = append(errs, m.feed.Close())
		}
	}
	for _, c := range u.closers {
		errs = append(errs, c.Close())
	}
	u.closers = nil
	return errors.Join(errs...)
}
