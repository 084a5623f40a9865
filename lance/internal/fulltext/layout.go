package fulltext

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/lance/internal/analyzer"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/indexfile"
)

// Version is a version of the format.
type Version int32

// The versions that this package reads and writes.
const (
	V1 Version = 1
	V2 Version = 2
)

// Spec is what all segments of an index share.
type Spec struct {
	Version Version
	// Params are the analyzer's settings in JSON. They need not be ones that package
	// analyzer has, unless there is text to analyze.
	Params    []byte
	Positions bool
}

// NewSpec returns the spec of a new index.
func NewSpec(version Version, settings analyzer.Settings) Spec {
	return Spec{version, settings.JSON(), settings.Positions}
}

// joins says whether segments of two specs can become one. Their versions may differ, since
// every list is decoded on the way.
func (s Spec) joins(other Spec) bool {
	// Releases spell equal settings differently. Those that the analyzer refuses are still parsed.
	ours, _ := analyzer.ParseSettings(s.Params)
	theirs, _ := analyzer.ParseSettings(other.Params)
	return bytes.Equal(ours.JSON(), theirs.JSON())
}

// MetadataFile is the one file that every segment has.
const MetadataFile = "metadata.lance"

func partitionFile(partition uint64, part string) string {
	return fmt.Sprintf("part_%d_%s.lance", partition, part)
}

// The keys of the schema metadata.
const (
	paramsKey         = "params"
	partitionsKey     = "partitions"
	termsFormatKey    = "token_set_format"
	versionKey        = "format_version"
	blockSizeKey      = "posting_block_size"
	lastBlockKey      = "posting_tail_codec"
	positionsCodecKey = "positions_codec"
	positionsKey      = "positions_layout"
)

// metadata returns the entries that name the format, in metadata.lance and in each file of lists.
func (s Spec) metadata() map[string]string {
	entries := map[string]string{versionKey: strconv.Itoa(int(s.Version)), blockSizeKey: strconv.Itoa(blockLen), lastBlockKey: "fixed32_v1"}
	if s.Version == V2 {
		entries[lastBlockKey] = "varint_delta_v1"
	}
	if s.Version == V2 && s.Positions {
		entries[positionsKey] = "shared_stream_v2"
		entries[positionsCodecKey] = "packed_delta_v1"
	}
	return entries
}

// versionOf returns the version that a file's metadata names. Early releases name none.
func versionOf(f *decode.File) Version {
	if indexfile.Text(f, lastBlockKey) == "varint_delta_v1" {
		return V2
	}
	return V1
}

// check refuses a file whose metadata names another format.
func (s Spec) check(f *decode.File) error {
	if versionOf(f) != s.Version {
		return f.Reader.Unsupported("another version than the rest of its full-text index")
	}
	for key, want := range s.metadata() {
		// Without its key, the codec of positions would be an earlier one.
		if found := indexfile.Text(f, key); found != want && (found != "" || key == positionsCodecKey) {
			return f.Reader.Unsupported(fmt.Sprintf("a full-text index with the %s %q", key, found))
		}
	}
	return nil
}

// ReadSpec returns the spec of a segment, even if its partitions cannot be read.
func ReadSpec(open indexfile.Opener) (Spec, error) {
	spec, _, err := readMetadata(open)
	return spec, err
}

func readMetadata(open indexfile.Opener) (spec Spec, partitions []uint64, err error) {
	f, err := indexfile.Open(open, MetadataFile)
	if err != nil {
		return spec, nil, err
	}
	spec = Spec{Version: versionOf(f), Params: f.Schema.Metadata[paramsKey]}
	var params struct {
		Positions bool `json:"with_position"`
	}
	if cmp.Or(json.Unmarshal(spec.Params, &params), json.Unmarshal(f.Schema.Metadata[partitionsKey], &partitions)) != nil {
		return spec, nil, f.Damaged("its settings or its list of partitions cannot be read")
	}
	spec.Positions = params.Positions
	if indexfile.Text(f, termsFormatKey) != "fst" {
		return spec, nil, f.Reader.Unsupported("the terms of a full-text index of version 0")
	}
	return spec, partitions, spec.check(f)
}

// The columns of the files.
const (
	rowIDColumn        = "_rowid"
	termCountColumn    = "_num_tokens"
	termsColumn        = "_token_fst_bytes"
	postingsColumn     = "_posting"
	listLengthColumn   = "_length"
	positionsV1Column  = "_position"
	positionsColumn    = "_compressed_position"
	blockOffsetsColumn = "_position_block_offset"
)

var (
	uint32Type   = arrow.PrimitiveTypes.Uint32
	uint64Type   = arrow.PrimitiveTypes.Uint64
	binaryType   = arrow.BinaryTypes.LargeBinary
	binariesType = arrow.ListOfField(arrow.Field{Name: "item", Type: binaryType, Nullable: true, Metadata: indexfile.Uncompressed})

	metadataSchema = arrow.NewSchema([]arrow.Field{{Name: "deleted_fragments", Type: arrow.BinaryTypes.Binary}}, nil)
	docsSchema     = arrow.NewSchema([]arrow.Field{{Name: rowIDColumn, Type: uint64Type}, {Name: termCountColumn, Type: uint32Type}}, nil)
	termsSchema    = arrow.NewSchema([]arrow.Field{
		{Name: termsColumn, Type: binaryType, Metadata: indexfile.Uncompressed},
		{Name: "_token_next_id", Type: uint32Type}, {Name: "_token_total_length", Type: uint64Type},
	}, nil)
)

// listsSchema returns the columns of a file of posting lists. Lance reads one of either
// version with or without impacts.
func (s Spec) listsSchema(impacts bool) *arrow.Schema {
	fields := []arrow.Field{
		{Name: postingsColumn, Type: binariesType}, {Name: "_max_score", Type: arrow.PrimitiveTypes.Float32}, {Name: listLengthColumn, Type: uint32Type},
	}
	if impacts {
		fields = append(fields, arrow.Field{Name: "_impacts", Type: binariesType})
	}
	switch {
	case !s.Positions:
	case s.Version == V1:
		fields = append(fields, arrow.Field{Name: positionsV1Column, Type: arrow.ListOf(binariesType)})
	default:
		fields = append(fields, arrow.Field{Name: positionsColumn, Type: binaryType, Metadata: indexfile.Uncompressed}, arrow.Field{Name: blockOffsetsColumn, Type: arrow.ListOf(uint32Type)})
	}
	return arrow.NewSchema(fields, nil)
}
