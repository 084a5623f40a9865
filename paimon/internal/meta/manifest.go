package meta

// The kinds of entry.
const (
	Add    = 0
	Remove = 1
)

// Stats are a row of minima, a row of maxima, and counts of NULLs.
type Stats struct {
	Low   []byte    `avro:"_MIN_VALUES"`
	High  []byte    `avro:"_MAX_VALUES"`
	Nulls *[]*int64 `avro:"_NULL_COUNTS"`
}

func statsRecord(name string) string {
	return record("record"+name, "_MIN_VALUES:bytes", "_MAX_VALUES:bytes", "_NULL_COUNTS:?"+arrayOf(`["null","long"]`))
}

// Manifest is an item of a manifest list.
type Manifest struct {
	Version    int32     `avro:"_VERSION"`
	Name       string    `avro:"_FILE_NAME"`
	Size       int64     `avro:"_FILE_SIZE"`
	Added      int64     `avro:"_NUM_ADDED_FILES"`
	Removed    int64     `avro:"_NUM_DELETED_FILES"`
	Partitions Stats     `avro:"_PARTITION_STATS"`
	SchemaID   int64     `avro:"_SCHEMA_ID"`
	MinBucket  *int32    `avro:"_MIN_BUCKET"`
	MaxBucket  *int32    `avro:"_MAX_BUCKET"`
	MinLevel   *int32    `avro:"_MIN_LEVEL"`
	MaxLevel   *int32    `avro:"_MAX_LEVEL"`
	MinRowID   *int64    `avro:"_MIN_ROW_ID"`
	MaxRowID   *int64    `avro:"_MAX_ROW_ID"`
	Buckets    *int32    `avro:"_TOTAL_BUCKETS"`
	ExtraFiles *[]string `avro:"_EXTRA_FILES"`
}

// Lists are the files that hold Manifests.
var Lists = container[Manifest](record("ManifestFileMeta",
	"_VERSION:int", "_FILE_NAME:string", "_FILE_SIZE:long", "_NUM_ADDED_FILES:long", "_NUM_DELETED_FILES:long",
	"_PARTITION_STATS:"+statsRecord("_PARTITION_STATS"), "_SCHEMA_ID:long", "_MIN_BUCKET:?int", "_MAX_BUCKET:?int",
	"_MIN_LEVEL:?int", "_MAX_LEVEL:?int", "_MIN_ROW_ID:?long", "_MAX_ROW_ID:?long", "_TOTAL_BUCKETS:?int", "_EXTRA_FILES:?"+arrayOf(`"string"`)))

// Entry adds a data file to the table, or removes one.
type Entry struct {
	Version   int32  `avro:"_VERSION"`
	Kind      int32  `avro:"_KIND"`
	Partition []byte `avro:"_PARTITION"`
	Bucket    int32  `avro:"_BUCKET"`
	Buckets   int32  `avro:"_TOTAL_BUCKETS"`
	File      File   `avro:"_FILE"`
}

// File describes a data file.
type File struct {
	Name        string   `avro:"_FILE_NAME"`
	Size        int64    `avro:"_FILE_SIZE"`
	Rows        int64    `avro:"_ROW_COUNT"`
	MinKey      []byte   `avro:"_MIN_KEY"`
	MaxKey      []byte   `avro:"_MAX_KEY"`
	KeyStats    Stats    `avro:"_KEY_STATS"`
	Stats       Stats    `avro:"_VALUE_STATS"`
	MinSequence int64    `avro:"_MIN_SEQUENCE_NUMBER"`
	MaxSequence int64    `avro:"_MAX_SEQUENCE_NUMBER"`
	SchemaID    int64    `avro:"_SCHEMA_ID"`
	Level       int32    `avro:"_LEVEL"`
	ExtraFiles  []string `avro:"_EXTRA_FILES"`
	Created     *int64   `avro:"_CREATION_TIME"`
	DeletedRows *int64   `avro:"_DELETE_ROW_COUNT"`
	Index       *[]byte  `avro:"_EMBEDDED_FILE_INDEX"`
	Source      *int32   `avro:"_FILE_SOURCE"`
	// StatsColumns and Columns are nil for all of the file's, and all of its schema's.
	StatsColumns    *[]string `avro:"_VALUE_STATS_COLS"`
	ExternalPath    *string   `avro:"_EXTERNAL_PATH"`
	FirstRowID      *int64    `avro:"_FIRST_ROW_ID"`
	Columns         *[]string `avro:"_WRITE_COLS"`
	ColumnSequences *[]int64  `avro:"_WRITE_COLS_SEQUENCES"`
}

// Manifests are the files that hold Entries.
var Manifests = container[Entry](record("ManifestEntry",
	"_VERSION:int", "_KIND:int", "_PARTITION:bytes", "_BUCKET:int", "_TOTAL_BUCKETS:int", "_FILE:"+record("DataFileMeta",
		"_FILE_NAME:string", "_FILE_SIZE:long", "_ROW_COUNT:long", "_MIN_KEY:bytes", "_MAX_KEY:bytes",
		"_KEY_STATS:"+statsRecord("_KEY_STATS"), "_VALUE_STATS:"+statsRecord("_VALUE_STATS"),
		"_MIN_SEQUENCE_NUMBER:long", "_MAX_SEQUENCE_NUMBER:long", "_SCHEMA_ID:long", "_LEVEL:int", "_EXTRA_FILES:"+arrayOf(`"string"`),
		`_CREATION_TIME:?{"type":"long","logicalType":"timestamp-millis"}`, "_DELETE_ROW_COUNT:?long", "_EMBEDDED_FILE_INDEX:?bytes",
		"_FILE_SOURCE:?int", "_VALUE_STATS_COLS:?"+arrayOf(`"string"`), "_EXTERNAL_PATH:?string", "_FIRST_ROW_ID:?long",
		"_WRITE_COLS:?"+arrayOf(`"string"`), "_WRITE_COLS_SEQUENCES:?"+arrayOf(`"long"`))))

// DeletionVectors is the type of the index files that hold those.
const DeletionVectors = "DELETION_VECTORS"

// IndexFile is an item of an index manifest.
type IndexFile struct {
	Version      int32        `avro:"_VERSION"`
	Kind         int32        `avro:"_KIND"`
	Partition    []byte       `avro:"_PARTITION"`
	Bucket       int32        `avro:"_BUCKET"`
	Type         string       `avro:"_INDEX_TYPE"`
	Name         string       `avro:"_FILE_NAME"`
	Size         int64        `avro:"_FILE_SIZE"`
	Rows         int64        `avro:"_ROW_COUNT"`
	Vectors      *[]Vector    `avro:"_DELETIONS_VECTORS_RANGES"`
	ExternalPath *string      `avro:"_EXTERNAL_PATH"`
	Global       *GlobalIndex `avro:"_GLOBAL_INDEX"`
}

// Vector is the place in an index file of the deletions of a data file.
type Vector struct {
	DataFile string `avro:"f0"`
	Offset   int32  `avro:"f1"`
	Length   int32  `avro:"f2"`
	Count    *int64 `avro:"_CARDINALITY"`
}

// GlobalIndex says which fields an index file covers, from one row id through another.
type GlobalIndex struct {
	First       int64    `avro:"_ROW_RANGE_START"`
	Last        int64    `avro:"_ROW_RANGE_END"`
	Field       int32    `avro:"_INDEX_FIELD_ID"`
	ExtraFields *[]int32 `avro:"_EXTRA_FIELD_IDS"`
	Meta        *[]byte  `avro:"_INDEX_META"`
	SourceMeta  *[]byte  `avro:"_SOURCE_META"`
}

// IndexManifests are the files that hold IndexFiles.
var IndexManifests = container[IndexFile](record("IndexManifestEntry",
	"_VERSION:int", "_KIND:int", "_PARTITION:bytes", "_BUCKET:int", "_INDEX_TYPE:string", "_FILE_NAME:string", "_FILE_SIZE:long", "_ROW_COUNT:long",
	"_DELETIONS_VECTORS_RANGES:?"+arrayOf(record("DeletionVectorMeta", "f0:string", "f1:int", "f2:int", "_CARDINALITY:?long")),
	"_EXTERNAL_PATH:?string", "_GLOBAL_INDEX:?"+record("GlobalIndexMeta",
		"_ROW_RANGE_START:long", "_ROW_RANGE_END:long", "_INDEX_FIELD_ID:int", "_EXTRA_FIELD_IDS:?"+arrayOf(`"int"`),
		"_INDEX_META:?bytes", "_SOURCE_META:?bytes")))

// Items returns what an optional list holds.
func Items[T any](list *[]T) []T {
	if list == nil {
		return nil
	}
	return *list
}
