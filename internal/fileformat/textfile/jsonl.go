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
	places map[string]int // by key
}

func (j *jsonLines) style(options Options) text.Style { return options.style() }

// nextObject calls member for each member of the next object, and returns false at
// the end. The place of an unknown key is -1.
func (j *jsonLines) nextObject(r *jsonRecords, member func(place int, key []byte) error) (more bool, err error) {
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
	place := -1
	err = s.Object(func(key []byte) error {
		// Lines mostly repeat one order of keys, which spares the map.
		place++
		if place >= len(f.names) || f.names[place] != string(key) {
			var known bool
			place, known = j.places[string(key)]
			if !known {
				place = -1
			}
		}
		return member(place, key)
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

func (j *jsonLines) survey(in *lineBuffer, c *catalog) error {
	f := in.file
	r, err := newJSONRecords(in)
	if err != nil {
		return err
	}
	f.isArray = r.form == oneArray
	j.places = map[string]int{}
	s := &r.scanner
	style := j.style(f.options)
	var objectsWith []int64 // by place
	member := func(place int, key []byte) (err error) {
		if place < 0 {
			place, err = j.addKey(f, c, string(key))
			if err != nil {
				return err
			}
			objectsWith = append(objectsWith, 0)
		}
		objectsWith[place]++
		if shape := f.entries[place].shape; shape != nil {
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
	for place, count := range objectsWith {
		if count < r.count {
			f.optional = append(f.optional, place)
		}
	}
	return nil
}

// addKey makes a column of a key that no line had before.
func (j *jsonLines) addKey(f *file, c *catalog, key string) (int, error) {
	j.places[key] = len(f.names)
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
	member := func(place int, key []byte) error {
		switch {
		case place < 0:
			return store.ChangedError(f.Name)
		case filledBy[place] == r.count:
			return f.errorf(r.currentLine(), "key %s occurs twice; remove one", text.Quote(key))
		}
		filledBy[place] = r.count
		if p.builders[place] == nil {
			_, err := r.scanner.Skip()
			return err
		}
		if err := p.builders[place].AppendJSON(&r.scanner); err != nil {
			return f.refused(r.currentLine(), place, err)
		}
		return nil
	}
	return func() (int64, error) {
		if more, err := j.nextObject(r, member); !more {
			return 0, err
		}
		for place, b := range p.builders {
			if b != nil && filledBy[place] != r.count {
				b.AppendAbsent()
			}
		}
		return r.line, nil
	}, nil
}
