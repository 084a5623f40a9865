package schema

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/blob"
)

// Storage is the kind of file in which a column is kept.
type Storage uint8

// The kinds of storage. Only a table with data evolution has any but the first.
const (
	InDataFiles Storage = iota
	InBlobFiles
	InVideoFiles
	InVectorFiles
)

// The options that list BLOB columns.
const (
	optionBlobs       = "blob-field"
	optionDescriptors = "blob-descriptor-field"
	optionViews       = "blob-view-field"
	optionVideos      = "video-frame-field"
)

// blobMetadata marks a field as one that package blob streams.
var blobMetadata = arrow.NewMetadata([]string{blob.MetadataKey}, []string{"true"})

// Holds says whether a type has a name such as BLOB, or any type in it.
func (t *Type) Holds(name string) bool {
	return t.Name == name || slices.ContainsFunc(t.Children, func(f Field) bool { return f.Type.Holds(name) })
}

// listed returns the names in an option that separates them by commas.
func listed(option string) (names []string) {
	for name := range strings.SplitSeq(option, ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

// BlobOption returns the option by which a BLOB column holds something other than payloads:
// descriptors, views or frames of video. Without one it returns "".
func (s *Schema) BlobOption(f Field) string {
	descriptors := optionDescriptors
	if _, isSet := s.Options[descriptors]; !isSet {
		descriptors = "blob.stored-descriptor-fields" // its former name
	}
	for _, option := range []string{descriptors, optionViews, optionVideos} {
		if slices.Contains(listed(s.Options[option]), f.Name) {
			return option
		}
	}
	return ""
}

// Storage says where a column is kept.
func (s *Schema) Storage(f Field) Storage {
	switch {
	case f.Type.Name == "VECTOR" && s.Option("vector.file.format", "") != "":
		return InVectorFiles
	case !f.Type.Holds("BLOB") || s.Kind() != DataEvolution:
		return InDataFiles
	}
	switch s.BlobOption(f) {
	case "":
		return InBlobFiles
	case optionVideos:
		return InVideoFiles
	}
	return InDataFiles
}

// placeColumns sets Ordinary, and marks the BLOB columns that stream.
func (s *Schema) placeColumns() {
	for _, f := range s.Fields {
		storage := s.Storage(f)
		f.Type.Streams = f.Type.Name == "BLOB" && storage == InBlobFiles
		if storage == InDataFiles {
			s.Ordinary = append(s.Ordinary, f)
		}
	}
}

// markBlobs returns the columns of a new table, or its further ones, with the mark of a blob on
// exactly those that become BLOB columns. Only data evolution has such columns, and none in a
// struct. Other blobs get the types in which they are read.
func markBlobs(fields []arrow.Field, s *Schema) []arrow.Field {
	fields = slices.Clone(fields)
	for i, f := range fields {
		asked := slices.Contains(listed(s.Options[optionBlobs]), f.Name) && isBytes(f.Type)
		fields[i].Metadata = arrow.Metadata{}
		if s.Kind() == DataEvolution && (asked || blob.Version(f) > 0) {
			fields[i].Type = arrow.BinaryTypes.LargeBinary
			fields[i].Metadata = blobMetadata
		}
	}
	return fields
}

func isBytes(t arrow.DataType) bool { return scalarNames[t.ID()] == "BYTES" }

// checkBlobs refuses the BLOB columns and options for which Paimon would reject a new table.
func (s *Schema) checkBlobs() error {
	const optionNested = "data-evolution.nested-field.enabled"
	if s.Kind() != DataEvolution && (s.Options[optionBlobs] != "" || s.Enabled(optionNested)) {
		return fault.Input("the table options %s and %s need data-evolution.enabled; leave them out", optionBlobs, optionNested)
	}
	for _, name := range listed(s.Options[optionBlobs]) {
		if c := s.Named(name); c < 0 || !s.Fields[c].Type.Streams {
			return fault.Input("the table option %s must name binary columns, and %q is none", optionBlobs, name)
		}
	}
	if len(s.Ordinary) == 0 {
		return fault.Input("a Paimon table needs a column that is no blob; add one with --select")
	}
	return nil
}
