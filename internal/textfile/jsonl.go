package textfile

import (
	"bytes"
	"context"
	"errors"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/internal/text"
)

// jsonLines is the layout of JSON Lines.
type jsonLines struct {
	places map[string]int // by key
}

// nextLine returns the next line that is neither empty nor null, which is how a
// tombstone of Kafka's is printed, and its number or 0.
func (in *lineBuffer) nextLine() ([]byte, int64, error) {
	for len(in.rest) > 0 || !in.eof {
		record, rest, found := bytes.Cut(in.rest, []byte{'\n'})
		if !found && !in.eof {
			if err := in.more(); err != nil {
				return nil, 0, err
			}
			continue
		}
		line := in.line
		in.rest, in.line = rest, line+1
		if record = bytes.TrimSpace(record); len(record) > 0 && string(record) != "null" {
			return record, line, nil
		}
	}
	return nil, 0, nil
}

// nextObject sets *line to the next line, or 0, and calls member for each member
// of its object. The place of an unknown key is -1.
func (j *jsonLines) nextObject(in *lineBuffer, s *text.Scanner, line *int64, member func(place int, key []byte) error) (err error) {
	f := in.file
	var record []byte
	if record, *line, err = in.nextLine(); err != nil || *line == 0 {
		return err
	}
	if record[0] != '{' || len(record) == 1 || record[1] == 0 {
		if err := f.checkStart(record); err != nil {
			return err
		}
		return f.errorf(*line, "%s is not a JSON object; JSON Lines has one whole object on each line, as `jq -c` writes", text.Quote(record))
	}
	if err := f.checkUTF8(record, *line); err != nil {
		return err
	}
	s.Reset(record)
	place := -1
	err = s.Object(func(key []byte) error {
		// Lines mostly repeat one order of keys, which spares the map.
		if place++; place >= len(f.names) || f.names[place] != string(key) {
			var known bool
			if place, known = j.places[string(key)]; !known {
				place = -1
			}
		}
		return member(place, key)
	})
	if err == nil {
		err = s.End()
	}
	if errors.Is(err, text.ErrJSON) {
		return f.errorf(*line, "%v", err)
	}
	return err
}

func (j *jsonLines) survey(ctx context.Context, f *file, c *catalog) error {
	in, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer in.close()
	j.places = map[string]int{}
	var s text.Scanner
	style := f.options.style()
	var objectsWith []int64 // by place
	member := func(place int, key []byte) (err error) {
		if place < 0 {
			if place, err = j.addKey(f, c, string(key)); err != nil {
				return err
			}
			objectsWith = append(objectsWith, 0)
		}
		objectsWith[place]++
		if shape := f.entries[place].shape; shape != nil {
			return shape.AddJSON(&s, style)
		}
		_, err = s.Skip()
		return err
	}
	var line, objects int64
	for {
		if err := j.nextObject(in, &s, &line, member); err != nil {
			return err
		}
		if line == 0 {
			break
		}
		objects++
	}
	for place, count := range objectsWith {
		if count < objects {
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

func (j *jsonLines) rows(f *file, in *lineBuffer, builders []*text.Builder) func() (int64, error) {
	var s text.Scanner
	var line int64
	filledOn := make([]int64, len(builders))
	member := func(place int, key []byte) error {
		switch {
		case place < 0:
			return fault.Input("%s changed while it was being read; run the command again", f.Name)
		case filledOn[place] == line:
			return f.errorf(line, "key %s occurs twice; remove one", text.Quote(key))
		}
		if filledOn[place] = line; builders[place] == nil {
			_, err := s.Skip()
			return err
		}
		if err := builders[place].AppendJSON(&s); err != nil {
			return f.refused(line, place, err, "")
		}
		return nil
	}
	return func() (int64, error) {
		if err := j.nextObject(in, &s, &line, member); err != nil || line == 0 {
			return 0, err
		}
		for place, b := range builders {
			if b != nil && filledOn[place] != line {
				b.AppendAbsent()
			}
		}
		return line, nil
	}
}
