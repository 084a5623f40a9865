// Package diff lists the rows that differ between two versions of a table of any
// format. Metadata narrows both versions to the rows that may differ
// (suspects.go), and only those are read, paired by key and compared (join.go).
package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
)

// Options is graft.DiffOptions.
type Options struct {
	On, Columns []string
	Memory      int64
	TempDir     string
}

// The two sides of a diff. The version before may be the later one.
const (
	before = iota
	after
)

const (
	changeName = "_change"
	oldPrefix  = "_old_"
)

// compared is a column that one side has, or both.
type compared struct {
	plain, declared arrow.Field
	has             [2]bool
	index           [2]int // in each side's snapshot
	key             bool
}

type differ struct {
	Options
	sides   [2]table.Snapshot
	columns []compared
	// across says that the sides are on different branches.
	across bool
}

// Between returns the changes that turn one version into another. The two tables are
// branches of one.
func Between(ctx context.Context, tables [2]table.Table, versions [2]uint64, options Options) (_ array.RecordReader, err error) {
	d := &differ{Options: options, across: !tables[before].Address().Same(tables[after].Address())}
	d.Memory = cmp.Or(d.Memory, size.DefaultMemory())
	if d.Memory < 0 {
		return nil, fault.Input("Memory cannot be negative")
	}
	for side, version := range versions {
		if version == 0 {
			return nil, fault.Input("versions count from 1; graft history lists them")
		}
		d.sides[side], err = tables[side].Snapshot(ctx, version)
		if err != nil {
			return nil, err
		}
		d.sides[side] = table.WithBlobs(d.sides[side], blob.NewAccess(blob.NewSettings(blob.Options{}, d.Memory)))
	}
	if err := d.chooseKey(ctx); err != nil {
		return nil, err
	}
	if err := d.bind(); err != nil {
		return nil, err
	}
	schema, err := d.schema()
	if err != nil {
		return nil, err
	}
	return scan.ReaderOf(schema, func(yield func([]arrow.Array, error) bool) {
		err := d.run(ctx, func(columns []arrow.Array) error {
			if !yield(columns, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}), nil
}

var errStopped = errors.New("the reader was released")

// chooseKey leaves d.On empty only if the row ids pair the rows.
func (d *differ) chooseKey(ctx context.Context) (err error) {
	if d.across {
		for _, side := range d.sides {
			if _, ok := side.(table.BranchSnapshot); !ok || reflect.TypeOf(side) != reflect.TypeOf(d.sides[before]) {
				return fault.Input("the two tables of a diff must be branches of one table")
			}
		}
	}
	if len(d.On) > 0 {
		return nil
	}
	a, b := d.sides[before].Traits(), d.sides[after].Traits()
	stable := a.StableRowIDs && b.StableRowIDs
	shared := stable
	if stable && d.across {
		shared, err = d.sides[after].(table.BranchSnapshot).SharesRowIDs(ctx, d.sides[before])
	}
	switch {
	case err != nil || shared:
		return err
	case len(b.PrimaryKey) > 0:
		d.On = b.PrimaryKey
		return nil
	case stable:
		return fault.Input("%s and %s may both have inserted rows since they parted, so a row id need not be the same row in both; name the table's key with --on", d.label(before), d.label(after))
	}
	return fault.Input("the table has no stable row ids by which to pair rows; name its key with --on")
}

// label names the version of a side in a message.
func (d *differ) label(side int) string {
	if d.across {
		return d.sides[side].(table.BranchSnapshot).Label()
	}
	return fmt.Sprint(d.sides[side].Version())
}

// bind settles the columns and the key.
func (d *differ) bind() error {
	if len(d.On) == 0 {
		id := d.sides[after].Traits().RowID
		d.columns = []compared{{id, id, [2]bool{true, true}, [2]int{table.RowID, table.RowID}, true}}
	}
	all, known := d.union()
	named := make([]bool, len(all))
	for i, name := range slices.Concat(d.On, d.Columns) {
		c, err := names.Find(known, name)
		if err != nil {
			return err
		}
		if c < 0 {
			return fault.Input("the table has no column %q%s", name, names.Hint(known, name))
		}
		named[c], all[c].key = true, all[c].key || i < len(d.On)
	}
	for i, c := range all {
		if len(d.Columns) > 0 && !named[i] {
			continue
		}
		if err := d.check(c); err != nil {
			return err
		}
		d.columns = append(d.columns, c)
	}
	return nil
}

// union lists the columns of the side after, and then those that it lacks.
func (d *differ) union() (all []compared, known []string) {
	for _, side := range []int{after, before} {
		plain := d.sides[side].Schema()
		declared := d.sides[side].Declared()
		for index, f := range plain.Fields() {
			i := slices.Index(known, f.Name)
			if i < 0 {
				i, known, all = len(all), append(known, f.Name), append(all, compared{plain: f, declared: declared.Field(index)})
			}
			all[i].has[side], all[i].index[side] = true, index
			all[i].declared.Nullable = all[i].declared.Nullable || f.Nullable
		}
	}
	return all, known
}

func (d *differ) check(c compared) error {
	name, from, to := c.plain.Name, d.label(before), d.label(after)
	both := c.has[before] && c.has[after]
	if c.key && !both {
		return fault.Input("only one of versions %s and %s has the column %q; choose another key", from, to, name)
	}
	if c.key && !keys.Supported(c.plain.Type) {
		return fault.Input("the column %q is of type %s, which cannot be a key", name, c.plain.Type)
	}
	if !both {
		return nil
	}
	if old := d.sides[before].Schema().Field(c.index[before]).Type; !arrow.TypeEqual(old, c.plain.Type) {
		return fault.Input("the column %q is %s in version %s and %s in version %s; name the other columns with --columns", name, old, from, c.plain.Type, to)
	}
	return nil
}

// schema is the change, the columns after, and the columns before but the key.
func (d *differ) schema() (*arrow.Schema, error) {
	fields := []arrow.Field{{Name: changeName, Type: arrow.BinaryTypes.String}}
	for side, prefix := range []string{after: "", before: oldPrefix} {
		var part []arrow.Field
		for _, c := range d.shown(side) {
			f := d.columns[c].declared
			f.Name, f.Nullable = prefix+f.Name, f.Nullable || side == before || !d.columns[c].has[before]
			part = append(part, f)
		}
		fields = slices.Insert(fields, 1, part...)
	}
	all := names.Of(fields)
	for i, name := range all {
		if slices.Index(all, name) < i {
			return nil, fault.Input("the table's column %q has a name that a diff uses itself; name the other columns with --columns", name)
		}
	}
	return arrow.NewSchema(fields, nil), nil
}

// shown lists the columns that the result has for a side.
func (d *differ) shown(side int) (columns []int) {
	for i, c := range d.columns {
		if c.has[side] && (side == after || !c.key) {
			columns = append(columns, i)
		}
	}
	return columns
}
