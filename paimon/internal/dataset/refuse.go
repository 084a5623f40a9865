package dataset

import (
	"bytes"
	"cmp"
	"io/fs"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/fileformat/parquet"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/row"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// The options that more than one place reads.
const (
	optionTracking    = "row-tracking.enabled"
	optionEvolution   = "data-evolution.enabled"
	optionVectors     = "deletion-vectors.enabled"
	optionDataDir     = "data-file.path-directory"
	optionIndexAction = "global-index.column-update-action"
)

// checkKind refuses a table that graft can neither read nor write. It sets the merge engine of
// a primary-key table, so every snapshot needs it before formGroups.
func (s *Snapshot) checkKind() error {
	d, path := s.schema, s.store.Path("")
	switch dataDir := d.Option(optionDataDir, "."); {
	case (d.TracksRows() || d.Kind() == schema.DataEvolution) && d.Buckets != schema.NoBuckets:
		return fault.Unsupported("%s has the option bucket = %d, and a table with %s or %s can have no buckets", path, d.Buckets, optionTracking, optionEvolution)
	case d.Kind() == schema.DataEvolution && !d.TracksRows():
		return fault.Unsupported("%s has the option %s without %s; set both to true, or both to false", path, optionEvolution, optionTracking)
	case d.Version > 3 || s.head.Version > 3:
		return fault.Unsupported("%s has metadata of version %d, and graft knows those up to 3", path, max(d.Version, s.head.Version))
	case !d.Is("type", "table", "table") || !d.Is("branch", s.branchName(), s.branchName()) || d.Enabled("query-auth.enabled"):
		return fault.Unsupported("%s sets one of the options type, branch and query-auth.enabled, which graft does not support", path)
	case !fs.ValidPath(strings.TrimSuffix(dataDir, "/")) || strings.Contains(dataDir, ":"):
		return fault.Unsupported("the option %s of %s leads out of the table's folder, which graft does not support", optionDataDir, path)
	}
	for _, c := range d.Partition {
		if f := d.Fields[c]; !row.Supports(f.Type) {
			return fault.Unsupported("%s is partitioned by the %s column %q, which graft does not support", path, f.Type.Name, f.Name)
		}
	}
	return s.checkKeyed()
}

// checkColumn refuses a column that graft can neither read nor write.
func (s *Snapshot) checkColumn(c int) error {
	f := s.schema.Fields[c]
	var why string
	switch layout := "fields." + f.Name + ".map.storage-layout"; {
	case f.Type.Arrow == nil && f.Type.Children == nil:
		why = "has the type " + f.Type.Name
	case f.Type.Arrow == nil:
		why = "holds a type such as GEOMETRY"
	case f.Type.Holds("BLOB"):
		return s.checkBlobColumn(f)
	case s.dedicatedFields[f.ID] || s.schema.Storage(f) == schema.InVectorFiles:
		why = "is kept in files of its own (vector.file.format)"
	case !s.schema.Is(layout, "default", "default"):
		why = "has the option " + layout
	default:
		return nil
	}
	return fault.Unsupported("column %q %s, which graft can neither read nor write; scan or update the other columns, and insert rows with Paimon", f.Name, why)
}

// CheckRead refuses, before any row is read, a column that cannot be.
func (s *Snapshot) CheckRead(columns []int) (err error) {
	for i := 0; i < len(columns) && err == nil; i++ {
		if columns[i] >= 0 {
			err = s.checkColumn(columns[i])
		}
	}
	return err
}

func (s *Snapshot) codec() (parquet.Codec, error) {
	name := strings.ToLower(s.schema.Option("file.compression", "zstd"))
	codec, ok := parquet.CodecNamed(name, int(s.schema.Number("file.compression.zstd-level", 1)))
	if !ok {
		return codec, fault.Unsupported("graft cannot write with file.compression = %s; set that option to zstd, snappy, lz4, gzip or none", name)
	}
	return codec, nil
}

// CheckWrite implements table.Snapshot.
func (s *Snapshot) CheckWrite(columns []int) error {
	if len(columns) == 0 {
		return s.checkWriteFiles(nil)
	}
	return cmp.Or(s.checkKeyedChange(), s.checkWriteFiles(columns))
}

// checkWriteFiles refuses a table to which graft can commit nothing, or no data file with some columns.
func (s *Snapshot) checkWriteFiles(columns []int) error {
	d := s.schema
	switch unknown := cmp.Or(s.manifests.unknown, s.indexes.unknown); {
	case !d.Is("file.format", "parquet", "parquet"):
		return fault.Unsupported("the table has the option file.format = %s, and graft reads and writes only parquet; set that option, and compact the table with Paimon", d.Options["file.format"])
	case !d.Is("metadata.iceberg.storage", "disabled", "disabled"):
		return fault.Unsupported("the table has the option metadata.iceberg.storage, and a commit of graft's would leave its Iceberg metadata behind; write it with Paimon")
	case strings.ContainsAny(d.Options["data-file.prefix"], `/\`):
		return fault.Unsupported("the table's option data-file.prefix names a folder, which graft does not support; use %s for that", optionDataDir)
	case unknown != "":
		return errUnknownField(unknown)
	case len(columns) == 0:
		return nil
	}
	for _, c := range d.Partition {
		if f := d.Fields[c]; !row.HasPortableFolder(d, f.Type) {
			return fault.Unsupported("graft cannot write to partitions by the %s column %q, whose folders each JVM names in its own way; partition by another type", f.Type.Name, f.Name)
		}
	}
	_, err := s.codec()
	return cmp.Or(s.CheckRead(columns), err, s.checkAppendWrite())
}

const optionStrictTimestamps = "partition.timestamp-format.strict"

func (s *Snapshot) checksNewPartitions() bool {
	d := s.schema
	return d.Enabled(optionStrictTimestamps) && len(d.Partition) > 0 && d.Options["partition.timestamp-formatter"]+d.Options["partition.timestamp-pattern"] != ""
}

// checkNewPartition refuses to start a partition whose value Paimon's writers would hold against
// a pattern of Java's.
func (s *Snapshot) checkNewPartition(partition []byte) error {
	if !s.checksNewPartitions() || s.excerpt != nil && slices.Contains(s.excerpt.Partitions, string(partition)) {
		return nil
	}
	if slices.ContainsFunc(s.entries.items, func(e *meta.Entry) bool { return bytes.Equal(e.Partition, partition) }) {
		return nil
	}
	return fault.Unsupported("a row would start a partition, and graft cannot check its value as the option %s asks; write the partition's first row with Paimon, or set that option to false", optionStrictTimestamps)
}

func errUnknownField(name string) error {
	return fault.Unsupported("the table's manifests have the field %s, which graft does not know and would lose; write it with Paimon, or a newer graft", name)
}

var _ table.Guarded = (*Snapshot)(nil)

// CheckReplace implements table.Guarded.
func (s *Snapshot) CheckReplace(fragment uint64, columns []int) error {
	g, err := s.group(fragment)
	if err == nil {
		_, err = s.staleIndexes(g, columns)
	}
	return err
}

// staleIndexes returns the names of the global index files that have to go when
// columns of a group get new values, if the table lets them go.
func (s *Snapshot) staleIndexes(g *group, columns []int) (stale []string, _ error) {
	drop := s.schema.Is(optionIndexAction, "DROP_PARTITION_INDEX", "")
	for _, index := range s.indexes.items {
		global := index.Global
		if global == nil || s.schema.Is(optionIndexAction, "IGNORE", "") {
			continue
		}
		overlaps := g.overlaps(global)
		for _, c := range s.storedColumns(columns) {
			switch f := s.schema.Fields[c]; {
			case int32(f.ID) != global.Field && !slices.Contains(meta.Items(global.ExtraFields), int32(f.ID)):
			case drop && (overlaps || string(index.Partition) == string(g.anchor.Partition)):
				stale = append(stale, index.Name)
			case overlaps:
				return nil, fault.Unsupported("an update of column %q would leave its global %s index stale; leave the column out of SET, drop the index, or set the table option %s to DROP_PARTITION_INDEX",
					f.Name, index.Type, optionIndexAction)
			}
		}
	}
	return stale, nil
}

// storedColumns leaves out the partition keys, which an update cannot change.
func (s *Snapshot) storedColumns(columns []int) []int {
	return slices.DeleteFunc(slices.Clone(columns), func(c int) bool { return slices.Contains(s.schema.Partition, c) })
}
