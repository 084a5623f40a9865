package meta

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// Links is what a cleanup must know of a snapshot file beside its Snapshot.
type Links struct {
	// Changelog is the manifest list of its changelog files, if it has any.
	Changelog string
	// Unknown is a key that this package does not know, and whose value may name files.
	Unknown string
}

// snapshotKeys are those that Paimon has written up to 2.1, in snapshots and in tags.
var snapshotKeys = strings.Fields(`
	version uuid id schemaId baseManifestList baseManifestListSize deltaManifestList deltaManifestListSize
	changelogManifestList changelogManifestListSize indexManifest commitUser writerVersion commitIdentifier
	commitKind timeMillis logOffsets totalRecordCount deltaRecordCount changelogRecordCount watermark
	statistics properties nextRowId operation tagCreateTime tagTimeRetained`)

// ParseLinks reads a snapshot file.
func ParseLinks(text []byte) (links Links, err error) {
	var values map[string]any
	if err := json.Unmarshal(text, &values); err != nil {
		return links, err
	}
	links.Changelog, _ = values["changelogManifestList"].(string)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		switch values[key].(type) {
		case nil, bool, float64: // which name no file
		default:
			if !slices.Contains(snapshotKeys, key) {
				links.Unknown = key
			}
		}
	}
	return links, nil
}
