package textfile

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/fault"
)

// jsonLines is the layout of JSON, whether or not each object is on one line.
type jsonLines struct{ isArray bool }

func (j *jsonLines) style(options Options) text.Style { return options.style() }

func (j *jsonLines) countLines(text []byte) int64 { return int64(bytes.Count(text, []byte{'\n'})) }

func (j *jsonLines) detect(in *lineBuffer, _ *columnSet) (int64, error) {
	r, err := newJSONRecords(in)
	if err != nil {
		return -1, err
	}
	j.isArray = r.form == oneArray
	if r.form != onePerLine {
		return -1, nil
	}
	return in.consumed(), nil
}

// recordStart is sure, since JSON has no line break inside a string.
func (j *jsonLines) recordStart(_ *file, window []byte, _ bool) (int, bool) {
	return bytes.IndexByte(window, '\n') + 1, true
}

func (j *jsonLines) blank(*file, *columnSet) *findings { return new(findings) }

func (j *jsonLines) settledBy(found *findings) bool {
	return len(found.names) > 0 && found.typesSettled()
}

// nextObject calls member for each member of the next object, and returns false at the
// end. The ordinal of an unknown key is -1.
func (j *jsonLines) nextObject(r *jsonRecords, known *keys, member func(ordinal int, key []byte) error) (more bool, err error) {
	f, s := r.in.file, &r.scanner
	more, err = r.next()
	if !more {
		return false, err
	}
	if record := r.record; record[0] != '{' || (len(record) > 1 && record[1] == 0) {
		if err := f.checkStart(record); err != nil {
			return false, err
		}
		return false, f.errorf(r.line, "%s is not a JSON object; give one whole object on each line, or one array of objects", text.Quote(record))
	}
	if err := r.in.checkUTF8(r.record, r.line); err != nil {
		return false, err
	}
	s.Reset(r.record)
	ordinal := -1
	err = s.Object(func(key []byte) error {
		ordinal = known.find(key, ordinal+1)
		return member(ordinal, key)
	})
	if err == nil {
		err = s.End()
	}
	if err == nil {
		return true, nil
	}
	if errors.Is(err, text.ErrJSON) {
		err = f.errorf(r.currentLine(), "%v", err)
	}
	if errors.Is(err, fault.ErrInput) && j.isArray { // which may be all on one line
		err = fmt.Errorf("%w (row %d of the array)", err, r.count)
	}
	return false, err
}

func (j *jsonLines) survey(in *lineBuffer, c *columnSet, found *findings) error {
	f, style := in.file, j.style(in.file.options)
	r, err := newJSONRecords(in)
	if err != nil {
		return err
	}
	member := func(ordinal int, key []byte) error {
		if ordinal < 0 {
			ordinal = len(found.names)
			found.addColumn(string(key), c.newShape(string(key)))
			if err := f.checkWidth(len(found.names)); err != nil {
				return err
			}
		}
		found.rowsWith[ordinal]++
		if shape := found.shapes[ordinal]; shape != nil {
			return shape.AddJSON(&r.scanner, style)
		}
		_, err := r.scanner.Skip()
		return err
	}
	for {
		if more, err := j.nextObject(r, &found.keys, member); !more {
			found.rows = r.count
			return err
		}
	}
}

func (j *jsonLines) rows(p *pass) (func() (int64, error), error) {
	f := p.in.file
	r, err := newJSONRecords(p.in)
	if err != nil {
		return nil, err
	}
	p.currentLine = r.currentLine
	var known keys
	for _, name := range f.names {
		known.add(name)
	}
	members := 0                               // of the current object
	filledBy := make([]int64, len(p.builders)) // the count of the last object with each key
	member := func(ordinal int, key []byte) error {
		switch {
		case ordinal < 0:
			return f.misguessed()
		case filledBy[ordinal] == r.count:
			return f.errorf(r.currentLine(), "key %s occurs twice; remove one", text.Quote(key))
		}
		filledBy[ordinal] = r.count
		members++
		if p.builders[ordinal] == nil {
			_, err := r.scanner.Skip()
			return err
		}
		if err := p.builders[ordinal].AppendJSON(&r.scanner); err != nil {
			return f.refused(r.currentLine(), ordinal, err)
		}
		return nil
	}
	optional := make([]bool, len(f.names))
	for _, ordinal := range f.optional {
		optional[ordinal] = true
	}
	fillAbsent := func() error {
		for ordinal, b := range p.builders {
			if filledBy[ordinal] == r.count {
				continue
			}
			if !optional[ordinal] && f.sampled {
				return f.misguessed()
			}
			if b != nil {
				b.AppendAbsent()
			}
		}
		return nil
	}
	return func() (int64, error) {
		members = 0
		if more, err := j.nextObject(r, &known, member); !more {
			return 0, err
		}
		if members < len(p.builders) {
			return r.line, fillAbsent()
		}
		return r.line, nil
	}, nil
}
