package schema

import (
	"encoding/json"
	"errors"
	"maps"
)

// AsDescribed returns a stored schema as a catalog describes it. The catalog's fields, keys and
// options count, as they do for Paimon. It does not give the highest field id, which the file has.
func (s *Schema) AsDescribed(description []byte, tableID string) (*Schema, error) {
	var file, described map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal(s.Text, &file), json.Unmarshal(description, &described)); err != nil {
		return nil, err
	}
	for _, key := range []string{"fields", "partitionKeys", "primaryKeys", "options"} {
		file[key] = described[key]
	}
	file["tableId"], _ = json.Marshal(tableID) // a string
	text, err := json.Marshal(file)
	if err != nil {
		return nil, err
	}
	merged, err := Parse(text)
	if err != nil {
		return nil, err
	}
	merged.Stored = s.Stored
	return merged, nil
}

// TextWithout returns Text without some options.
func (s *Schema) TextWithout(omit func(option string) bool) ([]byte, error) {
	options := maps.Clone(s.Options)
	maps.DeleteFunc(options, func(option, _ string) bool { return omit(option) })
	var file map[string]json.RawMessage
	if err := json.Unmarshal(s.Text, &file); err != nil {
		return nil, err
	}
	file["options"], _ = json.Marshal(options) // of strings
	return json.Marshal(file)
}

// TypeTexts returns the JSON of each field's type.
func (s *Schema) TypeTexts() ([]json.RawMessage, error) {
	var file struct {
		Fields []struct{ Type json.RawMessage }
	}
	err := json.Unmarshal(s.Text, &file)
	texts := make([]json.RawMessage, len(file.Fields))
	for i, f := range file.Fields {
		texts[i] = f.Type
	}
	return texts, err
}
