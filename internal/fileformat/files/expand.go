package files

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/resolve"
)

// maxFolderDepth stops a walk that links have made endless.
const maxFolderDepth = 32

// partition is a column that a key=value folder gives to the files below it.
type partition struct {
	key, value string
	null       bool
}

// walker collects the inputs under one store.
type walker struct {
	ctx     context.Context
	options Options
	store   store.Store
	tables  tableFinder
	inputs  []input
}

func expand(ctx context.Context, paths []string, options Options) ([]input, error) {
	if len(paths) == 0 {
		return nil, fault.Input("no source was given; name a file, a folder, a table or - for standard input")
	}
	w := &walker{ctx: ctx, options: options, tables: tableFinder{stores: options.stores()}}
	for i, p := range paths {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		switch {
		case p == "":
			return nil, fault.Input("a source's path is empty")
		case p == "-" && slices.Contains(paths[:i], p):
			return nil, fault.Input("standard input can be read only once; give - once")
		case p == "-":
			w.inputs = append(w.inputs, streamInput("standard input", os.Stdin, options))
		case isPipe(p):
			w.inputs = append(w.inputs, pipeInput(p, options))
		default:
			if err := w.add(filepath.ToSlash(p)); err != nil {
				return nil, err
			}
		}
	}
	return w.inputs, nil
}

// isPipe reports whether a path must be read from start to end, once.
func isPipe(p string) bool {
	info, err := os.Stat(p)
	return err == nil && !info.IsDir() && (!info.Mode().IsRegular() || p == "/dev/stdin" || strings.HasPrefix(p, "/dev/fd/"))
}

// add adds the files and tables that one path of the user's stands for.
func (w *walker) add(p string) error {
	if err := resolve.Check(p); err != nil {
		return err
	}
	p, isLocal := store.LocalPath(p)
	before := len(w.inputs)
	var group errgroup.Group
	if !isLocal {
		// Ask now what checkOutsideTables will need, to spare it the wait.
		group.Go(func() (err error) {
			defer fault.Recover(&err)
			fixed, _, _ := strings.Cut(strings.TrimSuffix(p, "/"), "*")
			return w.tables.probe(w.ctx, foldersAbove(fixed))
		})
	}
	if err := cmp.Or(w.match(p), group.Wait()); err != nil {
		return err
	}
	for _, in := range w.inputs[before:] {
		if in.table != nil {
			continue
		}
		if err := w.tables.checkOutsideTables(w.ctx, in.name); err != nil {
			return err
		}
	}
	return nil
}

// match adds a file, the contents of a folder, or the matches of a glob.
func (w *walker) match(p string) (err error) {
	dir, name := path.Split(p)
	if strings.HasSuffix(dir, "://") { // a whole bucket
		dir, name = p, ""
	}
	w.store, err = w.options.stores().At(w.ctx, dir)
	if err != nil {
		return err
	}
	before := len(w.inputs)
	info, err := w.store.Stat(w.ctx, name)
	missing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	wildcard := strings.IndexAny(p, "*?[")
	switch {
	case missing && wildcard >= 0:
		dir = p[:strings.LastIndexByte(p[:wildcard], '/')+1]
		w.store, err = w.options.stores().At(w.ctx, dir)
		if err != nil {
			return err
		}
		pattern := strings.FieldsFunc(p[len(dir):], func(r rune) bool { return r == '/' })
		if err = w.walk(".", [][]string{pattern}, nil, 0); err == nil && len(w.inputs) == before {
			return fault.Input("%s matches no file; check the path", p)
		}
		return err
	case missing:
		return fault.Input("source %s does not exist; check the path", p)
	case err != nil:
		return unreadable(err)
	case !info.Dir:
		return w.addFile(name, nil)
	}
	if err = w.walk(name, [][]string{nil}, nil, 0); err == nil && len(w.inputs) == before {
		return fault.Input("folder %s has no data files; names that start with _ or . are skipped", p)
	}
	return err
}

func unreadable(err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return fault.Input("cannot read the source: %w", err)
	}
	return err
}

func (w *walker) addFile(name string, partitions []partition) error {
	s, format := w.store, w.options.formatOf(name)
	if format == "" {
		return fault.Input("the extension of %s names no format that graft reads; pass --source-format parquet, arrow, csv, tsv or jsonl", s.Path(name))
	}
	pin := &pin{store: s, name: name}
	w.inputs = append(w.inputs, input{name: s.Path(name), format: format, partitions: partitions, open: pin.open, pin: pin})
	return nil
}

func hidden(name string) bool { return strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".") }

// walk adds what matches any of patterns under dir. An empty pattern matches
// everything.
func (w *walker) walk(dir string, patterns [][]string, partitions []partition, depth int) error {
	if depth > maxFolderDepth {
		return fault.Input("folders nest more than %d deep at %s; does a link lead back up?", maxFolderDepth, w.store.Path(dir))
	}
	entries, unaddressable, err := w.store.ListAll(w.ctx, dir)
	if err != nil {
		return unreadable(err)
	}
	found, err := w.tables.layoutAmong(w.ctx, w.store.Path(dir), entries)
	if err != nil {
		return err
	}
	if found != nil {
		if !anyComplete(patterns) {
			return fault.Input("%s is a table, so its files cannot be read one by one; give the table itself and choose rows with --source-where, or give a glob that avoids it", w.store.Path(dir))
		}
		return w.addTable(w.store.Path(dir), partitions)
	}
	w.tables.notePlain(w.store.Path(dir))
	for _, key := range unaddressable {
		if selects(patterns, key) {
			return fault.Input(`the key %s/%s has an empty, "." or ".." segment, which graft cannot read; copy the object to a plain key and delete it`, w.store.Path(dir), key)
		}
	}
	for _, e := range entries {
		if strings.HasSuffix(e.Name, store.FolderMarker) { // a copy of a bucket has them too
			continue
		}
		below := stepAll(patterns, e.Name)
		switch name := path.Join(dir, e.Name); {
		case e.Dir && len(below) > 0:
			err = w.walk(name, below, withPartition(partitions, e.Name), depth+1)
		case anyComplete(below):
			err = w.addFile(name, partitions)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func anyComplete(patterns [][]string) bool {
	return slices.ContainsFunc(patterns, func(p []string) bool { return len(p) == 0 })
}

// step adds to below what remains of a pattern once name has matched its start.
// "**" stands for any number of folders. All patterns are tails of one glob, so
// their lengths tell them apart.
func step(below [][]string, pattern []string, name string) [][]string {
	rest, matched := pattern, !hidden(name)
	if len(pattern) > 0 && pattern[0] == "**" {
		below = step(below, pattern[1:], name)
	} else if len(pattern) > 0 {
		fits, _ := path.Match(pattern[0], name) // a malformed glob matches nothing
		rest, matched = pattern[1:], fits && (matched || hidden(pattern[0]))
	}
	if matched && !slices.ContainsFunc(below, func(p []string) bool { return len(p) == len(rest) }) {
		below = append(below, rest)
	}
	return below
}

// selects reports whether a walk would take a key, had it only plain segments.
func selects(patterns [][]string, key string) bool {
	for segment := range strings.SplitSeq(key, "/") {
		if segment != "" && segment != "." && segment != ".." {
			patterns = stepAll(patterns, segment)
		}
	}
	return anyComplete(patterns)
}

// stepAll returns what remains of each pattern whose start matches name.
func stepAll(patterns [][]string, name string) (below [][]string) {
	for _, pattern := range patterns {
		below = step(below, pattern, name)
	}
	return below
}

func (w *walker) addTable(location string, partitions []partition) error {
	if w.options.Table != nil {
		if open, ok, err := w.options.Table(w.ctx, location, w.options.Wrap); err != nil {
			return err
		} else if ok {
			w.inputs = append(w.inputs, input{name: location, partitions: partitions, table: open})
			return nil
		}
	}
	return fault.Unsupported("%s is a table in a format that cannot be a source; export it to Parquet first", location)
}

func withPartition(partitions []partition, folder string) []partition {
	key, value, ok := strings.Cut(folder, "=")
	if !ok || key == "" {
		return partitions
	}
	unescape := func(s string) string {
		if plain, err := url.PathUnescape(s); err == nil {
			return plain
		}
		return s
	}
	p := partition{key: unescape(key), value: unescape(value), null: value == "__HIVE_DEFAULT_PARTITION__"}
	outer := slices.DeleteFunc(slices.Clone(partitions), func(q partition) bool { return q.key == p.key })
	return append(outer, p)
}
