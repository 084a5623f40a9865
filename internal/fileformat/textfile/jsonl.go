package textfile

import (
	"errors"
	"fmt"

	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
)

// jsonLines is the layout of JSON, whether or not each object is on one line.
type jsonLines struct {
	ordinals map[string]int // by key
}

func (j *jsonLines) style(options Options) text.Style { return options.style() }

// nextObject calls member for each member of the next object, and returns false at the
// end. The ordinal of an unknown key is -1.
func (j *jsonLines) nextObject(r *jsonRecords, member func(ordinal int, key []byte) error) (more bool, err error) {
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
	if err := f.checkUTF8(r.record, r.line); err != nil {
		return false, err
	}
	s.Reset(r.record)
	ordinal := -1
	err = s.Object(func(key []byte) error {
		// Lines mostly repeat one order of keys, which spares the map.
		ordinal++
		if ordinal >= len(f.names) || f.names[ordinal] != string(key) {
			var known bool
			ordinal, known = j.ordinals[string(key)]
			if !known {
				ordinal = -1
			}
		}
		return member(ordinal, key)
	})
	if err == nil {
		err = s.End()
	}
	if errors.Is(err, text.ErrJSON) {
		err = f.errorf(r.currentLine(), "%v", err)
	}
	if errors.Is(err, fault.ErrInput) && f.isArray { // which may be all on one line
		err = fmt.Errorf("%w (row %d of the array)", err, r.count)
	}
	return err == nil, err
}

func (j *jsonLines) survey(in *lineBuffer, c *columnSet) error {
	f := in.file
	r, err := newJSONRecords(in)
	if err != nil {
		return err
	}
	f.isArray = r.form == oneArray
	j.ordinals = map[string]int{}
	s := &r.scanner
	style := j.style(f.options)
	var objectsWith []int64 // by ordinal
	member := func(ordinal int, key []byte) (err error) {
		if ordinal < 0 {
			ordinal, err = j.addKey(f, c, string(key))
			if err != nil {
				return err
			}
			objectsWith = append(objectsWith, 0)
		}
		objectsWith[ordinal]++
		if shape := f.entries[ordinal].shape; shape != nil {
			return shape.AddJSON(s, style)
		}
		_, err = s.Skip()
		return err
	}
	for more := true; more; {
		more, err = j.nextObject(r, member)
		if err != nil {
			return err
		}
	}
	for ordinal, count := range objectsWith {
		if count < r.count {
			f.optional = append(f.optional, ordinal)
		}
	}
	return nil
}

// addKey makes a column of a key that no line had before.
func (j *jsonLines) addKey(f *file, c *columnSet, key string) (int, error) {
	j.ordinals[key] = len(f.names)
	return len(f.names), c.add(f, key)
}

func (j *jsonLines) rows(p *pass) (func() (int64, error), error) {
	f := p.in.file
	r, err := newJSONRecords(p.in)
	if err != nil {
		return nil, err
	}
	p.currentLine = r.currentLine
	filledBy := make([]int64, len(p.builders)) // the count of the last object with each key
	member := func(ordinal int, key []byte) error {
		switch {
		case ordinal < 0:
			return store.ChangedError(f.Name)
		case filledBy[ordinal] == r.count:
			return f.errorf(r.currentLine(), "key %s occurs twice; remove one", text.Quote(key))
		}
		filledBy[ordinal] = r.count
		if p.builders[ordinal] == nil {
			_, err := r.scanner.Skip()
			return err
		}
		if err := p.builders[ordinal].AppendJSON(&r.scanner); err != nil {
			return f.refused(r.currentLine(), ordinal, err)
		}
		return nil
	}
	return func() (int64, error) {
		if more, err := j.nextObject(r, member); !more {
			return 0, err
		}
		for ordinal, b := range p.builders {
			if b != nil && filledBy[ordinal] != r.count {
				b.AppendAbsent()
			}
		}
		return r.line, nil
	}, nil
}
