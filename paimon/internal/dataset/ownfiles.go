package dataset

import (
	"path"
	"regexp"
	"strings"

	"github.com/lakegraft/graft/internal/base/lazy"
	"github.com/lakegraft/graft/internal/store/layout"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// ownFiles tells a table's own files by their places and names. A cleanup removes no others.
type ownFiles struct {
	// places matches the folders of data, indexes, manifests and statistics.
	places *regexp.Regexp
	// names matches the paths that writers make there.
	names *regexp.Regexp
}

const uuidPattern = `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`

// scratchFiles matches what writers keep only for the span of a merge or a commit.
var scratchFiles = lazy.Regexp(`^(branch/branch-[^/]+/)?(` + layout.ExchangeDir + `/.*|` +
	`(snapshot|schema|tag|changelog)/\.([A-Z2-7]{26}|[^/]+\.` + uuidPattern + `)\.tmp)$`)

func newOwnFiles(d *schema.Schema) ownFiles {
	bucket := ""
	if above := path.Clean(d.Option(optionDataDir, ".")); above != "." {
		bucket = regexp.QuoteMeta(above) + "/"
	}
	bucket += strings.Repeat(`[^/]+=[^/]*/`, len(d.Partition)) + `bucket-(\d+|postpone)`

	id := `(` + nameMarker + `)?` + uuidPattern
	index := `(index-` + id + `-\d+|[\w-]+-global-index-` + id + `\.index)`
	prefix := `(data-|changelog-|` + regexp.QuoteMeta(d.Option("data-file.prefix", "data-")) + `|` + regexp.QuoteMeta(d.Option("changelog-file.prefix", "changelog-")) + `)`
	// A postponed file also names its writer. The blob packs of primary-key tables, which end in
	// .managed.blob, are named in data files and not in manifests. They must not match.
	data := prefix + `(-u-[^/]*-w-)?` + id + `-\d+(\.vector)?(\.(zstd|zst|snappy|lz4|lzo|gz|gzip|zlib|none))?` +
		`\.(parquet|orc|avro|blob|video|lance|vortex|csv|json)(\.index)?`
	manifest := `((manifest|manifest-list|index-manifest)-` + id + `(-\d+|-changelog)*(\.avro\.sidecar)?|snapshot-\d+-` + id + `\.reassign-plan)`
	return ownFiles{
		places: regexp.MustCompile(`^(manifest|index|statistics|` + bucket + `)$`),
		names:  regexp.MustCompile(`^(manifest/` + manifest + `|index/` + index + `|statistics/stat-` + id + `-\d+|` + bucket + `/(` + data + `|` + index + `))$`),
	}
}

func (f ownFiles) isInPlace(name string) bool { return f.places.MatchString(path.Dir(name)) }
