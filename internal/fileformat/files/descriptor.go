package files

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/textfile"
	"github.com/lakegraft/graft/internal/rest"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/resolve"
)

// SplitDescriptor tells another process how to read one split without opening the rest of
// the source.
type SplitDescriptor struct {
	Path string
	// Format is empty for a table, which is read at Version.
	Format  string
	Version feed.Identity
	// Folders holds the key, then the value unless it is NULL, of each partition.
	Folders [][]string
	// Split counts among the file's own Splits.
	Split, Splits int

	// Stamp is that of the file as the coordinator read it.
	Stamp store.Stamp
	// NanoLeaves are the INT96 leaves of a Parquet file that need nanoseconds.
	NanoLeaves []int
	// Text is the layout of a text file, and the types of its columns.
	Text *textfile.Survey
}

// CheckPortable refuses paths that only this process can read, and those that none
// can, which may hold a credential and so must not be sent.
func CheckPortable(paths []string) error {
	for _, path := range paths {
		if path == "-" || isPipe(path) {
			return fault.Input("a cluster cannot read standard input or a pipe; save the source where its workers can see it")
		}
		if err := resolve.Check(path); err != nil && !rest.IsLocation(path) {
			return err
		}
	}
	return nil
}

// DescribeSplit describes a split of a feed that Open made from portable paths.
func DescribeSplit(source feed.Feed, split int) SplitDescriptor {
	u := source.(*union)
	m := &u.members[u.splits[split][0]]
	p := SplitDescriptor{Path: m.name, Format: m.format, Split: u.splits[split][1], Splits: m.feed.Splits()}
	switch opened := m.feed.(type) {
	case feed.Versioned:
		p.Path = opened.Location()
		p.Format = ""
		p.Version = opened.Identity()
	case *parquetFeed:
		p.NanoLeaves = opened.nanoLeaves
	}
	p.Text = textfile.SurveyOf(m.feed)
	if m.pin != nil {
		p.Stamp = m.pin.stamp
	}
	for _, part := range m.partitions {
		folder := []string{part.key}
		if !part.null {
			folder = append(folder, part.value)
		}
		p.Folders = append(p.Folders, folder)
	}
	return p
}

// OpenSplits returns a feed of the given schema and gaps in which the splits that have a
// descriptor can be read.
func OpenSplits(ctx context.Context, schema *arrow.Schema, gaps []feed.Gap, splits map[int]SplitDescriptor, options Options) (feed.Feed, error) {
	u := &union{schema: schema, gaps: gaps}
	var described []SplitDescriptor // one for each member
	members := map[string]int{}
	for _, split := range slices.Sorted(maps.Keys(splits)) {
		p := splits[split]
		key := fmt.Sprintf("%q", append([][]string{{p.Path}}, p.Folders...))
		if _, ok := members[key]; !ok {
			members[key] = len(described)
			described = append(described, p)
		}
		u.splits = append(u.splits, make([][2]int, split+1-len(u.splits))...)
		u.splits[split] = [2]int{members[key], p.Split}
	}
	u.members = make([]member, len(described))
	err := openEach(len(described), slices.ContainsFunc(described, SplitDescriptor.isRemote), func(i int) error {
		m, err := openDescribed(ctx, schema, described[i], options)
		if err == nil {
			u.members[i] = m
		}
		return err
	})
	if err != nil {
		_ = u.Close()
		return nil, err
	}
	u.prefetcher = newPrefetcher(ctx, u)
	u.prefetcher.keepTo(splits)
	return u, nil
}

func (p SplitDescriptor) isRemote() bool {
	_, isLocal := store.LocalPath(p.Path)
	return !isLocal
}

func openDescribed(ctx context.Context, schema *arrow.Schema, p SplitDescriptor, options Options) (m member, err error) {
	in, err := p.input(ctx, options)
	if err != nil {
		return m, err
	}
	fields := schema.Fields()
	hint := func(name string, _ ...string) arrow.DataType { // for the columns of folders
		if i, _ := names.Find(names.Of(fields), name); i >= 0 {
			return fields[i].Type
		}
		return nil
	}
	alone, err := open(ctx, []input{in}, options, hint)
	if err != nil {
		return m, fmt.Errorf("%w (a worker of the cluster must be able to read the source)", err)
	}
	m = alone.members[0]
	m.sources, err = names.Pair(names.Of(fields), names.Of(alone.Schema().Fields()))
	if err != nil || m.feed.Splits() != p.Splits {
		_ = alone.Close()
		return m, fault.Input("%s changed while it was being read; run the command again", p.Path)
	}
	return m, nil
}

func (p SplitDescriptor) input(ctx context.Context, options Options) (input, error) {
	in := input{name: p.Path, format: p.Format, settled: &p}
	for _, folder := range p.Folders {
		in.partitions = append(in.partitions, partition{key: folder[0], value: folder[len(folder)-1], null: len(folder) == 1})
	}
	if p.Format != "" {
		root, err := options.stores().At(ctx, p.Path)
		in.pin = &pin{store: root}
		in.pin.holdTo(p.Stamp)
		in.open = in.pin.open
		return in, err
	}
	in.table = func(ctx context.Context, hint feed.Hint) (feed.Feed, error) {
		open, ok, err := options.Table(ctx, p.Path, "", options.stores())
		if !ok && err == nil {
			err = fault.Input("there is no table at %s", p.Path)
		}
		if err != nil {
			return nil, err
		}
		latest, err := open(ctx, hint)
		if err != nil {
			return nil, err
		}
		return latest.(feed.Versioned).At(ctx, p.Version)
	}
	return in, nil
}
