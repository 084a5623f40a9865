package meta

import (
	"encoding/json"
	"errors"
)

// Snapshot is a snapshot file, or a tag's copy of one.
type Snapshot struct {
	Version          int               `json:"version"`
	UUID             string            `json:"uuid,omitempty"`
	ID               uint64            `json:"id"`
	SchemaID         int64             `json:"schemaId"`
	Base             string            `json:"baseManifestList"`
	BaseSize         int64             `json:"baseManifestListSize,omitempty"`
	Delta            string            `json:"deltaManifestList"`
	DeltaSize        int64             `json:"deltaManifestListSize,omitempty"`
	Changelog        string            `json:"changelogManifestList,omitempty"`
	ChangelogSize    int64             `json:"changelogManifestListSize,omitempty"`
	IndexManifest    string            `json:"indexManifest,omitempty"`
	CommitUser       string            `json:"commitUser"`
	CommitIdentifier int64             `json:"commitIdentifier"`
	CommitKind       string            `json:"commitKind"`
	TimeMillis       int64             `json:"timeMillis"`
	TotalRecords     int64             `json:"totalRecordCount"`
	DeltaRecords     int64             `json:"deltaRecordCount"`
	ChangelogRecords int64             `json:"changelogRecordCount,omitempty"`
	Watermark        *int64            `json:"watermark,omitempty"`
	Statistics       string            `json:"statistics,omitempty"`
	Properties       map[string]string `json:"properties,omitempty"`
	NextRowID        int64             `json:"nextRowId"`
	Operation        string            `json:"operation,omitempty"`
}

// ParseSnapshot reads a snapshot file.
func ParseSnapshot(text []byte) (s Snapshot, err error) {
	if err = json.Unmarshal(text, &s); err == nil && (s.ID == 0 || s.Base == "" || s.Delta == "" || s.NextRowID < 0) {
		err = errors.New("it lacks an id or a manifest list")
	}
	return s, err
}
