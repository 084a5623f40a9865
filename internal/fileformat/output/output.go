// Package output writes batches in the formats of `graft scan --output`.
package output

import (
	"io"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/fileformat/parquet"
)

// Writer writes batches of one schema. It does its own buffering, and keeps no
// batch after Write has returned.
type Writer interface {
	Write(arrow.RecordBatch) error
	// Close ends the output, but does not close the io.Writer.
	Close() error
}

// RawCSV is a format for New: "csv" without the guard against formulas.
const RawCSV = "csv, raw"

// New returns a Writer for "table", "csv", "jsonl", "arrow" or "parquet".
func New(format string, out io.Writer, schema *arrow.Schema) (Writer, error) {
	fields := column.PlainSchema(schema).Fields()
	switch format {
	case "table":
		return newTable(out, fields), nil
	case "csv", RawCSV:
		return newCSV(out, fields, format != RawCSV), nil
	case "jsonl":
		return &rowText{lines: lines{out: out}, schema: arrow.NewSchema(fields, nil), format: jsonLines(fields).appendRows}, nil
	case "arrow":
		return ipc.NewWriter(out, ipc.WithSchema(schema)), nil
	case "parquet":
		w, err := parquet.NewWriter(out, schema, parquet.WriterOptions{Workers: runtime.GOMAXPROCS(0)})
		if err != nil {
			return nil, err
		}
		return parquetWriter{w}, nil
	}
	return nil, fault.Input("--output is table, csv, jsonl, arrow or parquet, not %q", format)
}

// lines buffers text.
type lines struct {
	out    io.Writer
	buffer []byte
}

func (l *lines) endLine() error {
	l.buffer = append(l.buffer, '\n')
	if len(l.buffer) < 64<<10 {
		return nil
	}
	return l.flush()
}

func (l *lines) flush() (err error) {
	if len(l.buffer) > 0 {
		_, err = l.out.Write(l.buffer)
	}
	l.buffer = l.buffer[:0]
	return err
}

func (l *lines) Close() error { return l.flush() }

// cells is one column of a batch, ready to be spelled.
type cells struct {
	values arrow.Array
	format text.Formatter
	uuid   bool
}

func cellsOf(batch arrow.RecordBatch, fields []arrow.Field) ([]cells, error) {
	columns := make([]cells, len(fields))
	for i, f := range fields {
		values, err := column.ToPlain(batch.Column(i))
		if err != nil {
			return nil, err
		}
		columns[i] = cells{values: values, format: text.Format(values)}
		extension, _ := f.Metadata.GetValue(column.ExtensionName)
		if ids, ok := values.(*array.FixedSizeBinary); ok && extension == "arrow.uuid" && column.Width(f.Type) == 16 {
			columns[i].format, columns[i].uuid = text.FormatUUID(ids), true
		}
	}
	return columns, nil
}

// jsonLines is the fields of each object.
type jsonLines []arrow.Field

func (fields jsonLines) appendRows(dst []byte, batch arrow.RecordBatch) ([]byte, error) {
	columns, err := cellsOf(batch, fields)
	if err != nil {
		return nil, err
	}
	members := make([]text.Formatter, len(columns))
	for i, c := range columns {
		members[i] = text.FormatJSON(c.values)
		if c.uuid {
			members[i] = text.OrNull(c.values, text.Quoted(c.format))
		}
	}
	object := text.FormatObject(fields, members)
	for row := range int(batch.NumRows()) {
		dst = append(object(dst, row), '\n')
	}
	return dst, nil
}

type parquetWriter struct{ *parquet.Writer }

func (w parquetWriter) Write(batch arrow.RecordBatch) error { return w.Writer.Write(batch.Columns()) }

// WriteArrow writes one batch as a whole Arrow stream.
func WriteArrow(out io.Writer, batch arrow.RecordBatch) error {
	w, err := New("arrow", out, batch.Schema())
	if err != nil {
		return err
	}
	if err := w.Write(batch); err != nil {
		return err
	}
	return w.Close()
}
