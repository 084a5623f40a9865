package parquet

import (
	"context"
	"encoding/binary"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
)

// An INT96 timestamp is eight bytes of nanoseconds within a day, and then a Julian
// day number. No Arrow type holds them all: 64 bits of nanoseconds span only the
// years 1677 to 2262. So a column counts microseconds, unless one of its values
// has finer digits that nanoseconds can keep.

const (
	int96Bytes  = 12
	julian1970  = 2440588
	nanosPerDay = 86400e9
	nanoDays    = 106751 // how many days from 1970, either way, nanoseconds reach
)

func splitInt96(src []byte) (days, nanos int64) {
	days = int64(int32(binary.LittleEndian.Uint32(src[8:]))) - julian1970
	nanos = int64(binary.LittleEndian.Uint64(src))
	return days, nanos
}

func withinNanos(days int64) bool { return days >= -nanoDays && days < nanoDays }

// fromInt96 counts a timestamp in ticks of so many nanoseconds.
func fromInt96(dst, src []byte, tick int64) error {
	days, nanos := splitInt96(src)
	if !withinNanos(days) && tick > 1 {
		// No unit could keep these digits. They are mostly those of
		// 9999-12-31 23:59:59.999999999, which stands for "never".
		nanos -= nanos % 1000
	}
	perDay := nanosPerDay / tick
	whole := days * perDay
	ticks := whole + nanos/tick
	if nanos%tick != 0 || whole/perDay != days || (ticks < whole) != (nanos < 0) {
		return fault.Unsupported("its INT96 timestamps do not fit one unit of 64 bits, since nanoseconds span only the years 1677 to 2262; write the file with TIMESTAMP_MICROS")
	}
	binary.LittleEndian.PutUint64(dst, uint64(ticks))
	return nil
}

// FindNanos reads the INT96 columns of the file behind r, and returns the leaves
// that need nanoseconds. It reads nothing where the footer settles the unit.
func (f *File) FindNanos(ctx context.Context, r io.ReaderAt) (leaves []int, err error) {
	if f.bySpark || len(f.groups) == 0 { // Spark has only microseconds.
		return nil, nil
	}
	for _, column := range f.columns {
		for _, n := range column.leaves(nil) {
			if !n.unitOpen {
				continue
			}
			needed, err := f.needsNanos(ctx, r, n)
			if err != nil {
				return nil, err
			}
			if needed {
				leaves = append(leaves, n.leaf)
			}
		}
	}
	return leaves, nil
}

func (f *File) needsNanos(ctx context.Context, r io.ReaderAt, leaf *node) (bool, error) {
	asBytes := *leaf
	asBytes.element = element{physical: typeFixed, length: int96Bytes}
	asBytes.raw = &arrow.FixedSizeBinaryType{ByteWidth: int96Bytes}
	asBytes.field.Type = asBytes.raw
	alone := &File{columns: []*node{&asBytes}, groups: f.groups}
	s := alone.newScan(r, Split{Rows: f.Rows(), to: len(f.groups)}, []int{0}, 1, feed.ReadLimit{})
	defer s.release()

	reader := s.leaves[0][0]
	for s.left > 0 {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		rows := min(s.left, int64(s.rows))
		if err := reader.fill(int(rows), rows == s.left); err != nil {
			return false, classify(err)
		}
		values := reader.ready.values.(*array.FixedSizeBinary)
		for i := range values.Len() {
			days, nanos := splitInt96(values.Value(i)) // zeros where it is NULL
			if nanos%1000 != 0 && withinNanos(days) {
				return true, nil
			}
		}
		s.left -= int64(reader.ready.rows)
	}
	return false, nil
}
