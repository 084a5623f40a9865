package table

import "encoding/json"

// The keys of the properties that a format stores with a version.
const (
	commitIDProperty = "graft.commit_id"
	mergeProperty    = "graft.merge"
)

// MergeRecord is what a table's history keeps of a merge.
type MergeRecord struct {
	Matched    int64 `json:"num_matched"`
	Updated    int64 `json:"num_updated"`
	Deleted    int64 `json:"num_deleted"`
	Inserted   int64 `json:"num_inserted"`
	Unchanged  int64 `json:"num_unchanged"`
	Duplicates int64 `json:"num_duplicates"`
	// On and Clauses have a ? for each string and number, so that no value of a
	// row is among them. What is too long ends in "...".
	On      string   `json:"on"`
	Clauses []string `json:"clauses"`
}

// Properties returns what a format stores with the version, or nil.
func (c Change) Properties() map[string]string {
	if c.CommitID == "" && c.Merge == nil {
		return nil
	}
	properties := map[string]string{}
	if c.CommitID != "" {
		properties[commitIDProperty] = c.CommitID
	}
	if c.Merge != nil {
		text, _ := json.Marshal(c.Merge) // numbers and strings always encode
		properties[mergeProperty] = string(text)
	}
	return properties
}

// Recorded is the reverse of Change.Properties. A record that is missing or
// cannot be read is nil.
func Recorded(properties map[string]string) (commitID string, merge *MergeRecord) {
	if json.Unmarshal([]byte(properties[mergeProperty]), &merge) != nil {
		merge = nil
	}
	return properties[commitIDProperty], merge
}
