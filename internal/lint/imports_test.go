package lint

import (
	"cmp"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	. "github.com/lakegraft/graft/internal/table/tabletest"
)

const module = "github.com/lakegraft/graft"

// allowedImports gives every package what it may import of graft. The list runs from the
// lowest layer up, and a package can name only those before it. "x/*" is every package in
// the folder x. The prefix internal/ is left out, and a format's own internal/ too.
//
// Every package outside base/ may also import base/*.
const allowedImports = `
base/lazy:
base/fault: base/lazy
base/cache:
base/poison:
base/release:
base/names: base/fault
base/size: base/fault
base/pool: base/fault base/size

arrays/class:
arrays/column:
arrays/text: arrays/column
arrays/cast: arrays/class arrays/column arrays/text
arrays/keys: arrays/class arrays/column

sql:
sql/expr: arrays/* sql

rest:

store:
store/local: store
store/option:
store/object: store store/option
store/s3: store store/option store/object
store/azure: store store/option store/object
store/gcs: store store/option store/object
store/resolve: store store/option store/local store/s3 store/azure store/gcs
store/layout: store store/resolve
store/exchange: arrays/column store

blob: arrays/* sql/expr store store/resolve

feed: arrays/column store blob
feed/rejects: arrays/* store store/exchange feed blob
feed/rank: arrays/* store/exchange
feed/project: arrays/* sql sql/expr store/exchange feed feed/rank blob

fileformat/arrowipc: arrays/* store
fileformat/parquet: arrays/* store store/exchange feed fileformat/arrowipc blob
fileformat/textfile: arrays/* store feed
fileformat/output: arrays/* fileformat/arrowipc fileformat/parquet
fileformat/files: arrays/* rest store store/exchange store/layout store/resolve feed fileformat/* blob

work: store store/exchange

table: arrays/column rest store store/exchange blob work
table/commit: store store/layout table
table/prefetch: store table
table/tablebase: store store/option store/resolve table
table/upkeep: table
table/ledger: store table table/commit
table/scan: arrays/* sql sql/expr store feed table table/prefetch blob
table/diff: arrays/* store/exchange table table/scan blob

registry: rest store store/layout store/resolve feed table table/scan table/tablebase

merge/plan: arrays/* sql sql/expr feed table blob
merge/task: arrays/* sql sql/expr store store/exchange feed table table/prefetch work merge/plan blob
merge/load: arrays/column store store/exchange feed feed/project table table/commit work merge/plan blob
merge: arrays/* sql sql/expr store store/exchange feed table table/commit table/prefetch table/scan work merge/plan merge/task blob
merge/backfill: arrays/* sql sql/expr store store/layout feed fileformat/arrowipc fileformat/output table table/commit table/scan merge merge/plan blob
merge/follow: arrays/* store feed feed/project fileformat/arrowipc fileformat/files table table/ledger merge/plan

cluster: rest store store/exchange store/layout store/resolve table table/commit table/tablebase registry work
cluster/portable: arrays/column store store/resolve feed fileformat/files table table/tablebase registry cluster
cluster/loadjob: rest store store/resolve feed feed/project fileformat/files table table/commit registry work merge/load cluster cluster/portable blob
cluster/mergejob: sql store store/exchange feed feed/project fileformat/files table table/commit work merge merge/plan merge/task cluster cluster/portable blob

lance/pb:
lance/fastlanes:
lance/bloom:
lance/analyzer:
lance/fsst: arrays/column
lance/jsonb: arrays/text
lance/rowid: lance/pb
lance/schema: lance/pb blob
lance/file: store lance/pb lance/schema
lance/decode: arrays/column store lance/pb lance/fastlanes lance/fsst lance/jsonb lance/schema lance/file
lance/encode: arrays/column lance/pb lance/fastlanes lance/fsst lance/jsonb lance/schema lance/file
lance/indexfile: store lance/schema lance/file lance/decode lance/encode
lance/scalar: arrays/* store store/exchange table lance/rowid lance/bloom lance/analyzer lance/decode lance/indexfile
lance/fulltext: arrays/column store store/exchange lance/analyzer lance/decode lance/indexfile
lance/vector: arrays/column store store/exchange lance/pb lance/schema lance/file lance/decode lance/encode lance/indexfile
lance/dataset: arrays/* store store/layout fileformat/arrowipc table table/commit table/tablebase table/scan lance/pb lance/rowid lance/schema lance/file lance/decode lance/encode lance/bloom lance/jsonb blob
lance/index: arrays/* store work cluster table table/prefetch table/scan lance/pb lance/rowid lance/schema lance/file lance/analyzer lance/indexfile lance/scalar lance/fulltext lance/vector lance/dataset
lance/upkeep: arrays/* store store/layout table table/commit table/scan lance/pb lance/rowid lance/schema lance/encode lance/dataset lance/index
lance/namespace: arrays/column store store/resolve table table/commit table/tablebase table/scan lance/dataset
lance/restcatalog: rest store store/option store/resolve table table/tablebase lance/dataset
lance: rest arrays/column feed fileformat/files table table/commit table/tablebase table/scan registry merge/plan merge/load work cluster cluster/loadjob lance/file lance/dataset lance/index lance/upkeep lance/namespace lance/restcatalog

paimon/meta:
paimon/blobfile:
paimon/schema: arrays/* fileformat/parquet table blob
paimon/row: arrays/column paimon/schema
paimon/lsm: arrays/column
paimon/bucket: arrays/column paimon/row paimon/schema
paimon/catalog: rest store store/option store/resolve table table/tablebase paimon/meta
paimon/dataset: arrays/* rest store store/exchange store/layout store/resolve fileformat/parquet table table/commit table/tablebase table/prefetch table/scan work cluster paimon/* blob
paimon: rest store store/layout store/resolve feed table table/commit table/tablebase table/scan registry merge/load work cluster/loadjob paimon/schema paimon/catalog paimon/dataset

graft: arrays/keys sql store feed feed/rejects feed/project table table/diff table/upkeep fileformat/files merge merge/follow merge/plan merge/load work cluster cluster/loadjob cluster/mergejob blob
source: store feed fileformat/textfile fileformat/files registry lance paimon
ray: work cluster
cmd/graft: arrays/column sql rest store/resolve feed feed/project fileformat/arrowipc fileformat/files fileformat/output table table/commit table/tablebase registry merge merge/plan merge/backfill work cluster cluster/loadjob lance paimon graft source ray blob

rest/lancetest:
store/storetest: store store/layout
rest/paimontest: store store/resolve
rest/paimontest/serve: rest/paimontest
store/objecttest: store store/object store/resolve
lance/indexfile/indexfiletest: store lance/file lance/indexfile
table/tabletest: store store/local store/storetest table table/tablebase registry lance paimon graft source
cluster/clustertest: store work cluster source
table/conformance:
lint:
bench/relay:
`

// confined names, for some libraries, the one package that may import them.
var confined = map[string]string{
	"github.com/aws/":      "store/s3",
	"github.com/Azure/":    "store/azure",
	"cloud.google.com/":    "store/gcs",
	"github.com/spf13/":    "cmd/graft",
	"github.com/twmb/avro": "paimon/meta",
}

// shortName is the name that allowedImports has for a package of graft.
func shortName(path string) (name string, own bool) {
	rest, own := strings.CutPrefix(path, module)
	return cmp.Or(strings.TrimPrefix(strings.Replace(rest, "/internal/", "/", 1), "/"), "graft"), own
}

// parseAllowed expands allowedImports.
func parseAllowed(t *testing.T) map[string][]string {
	allowed := map[string][]string{}
	for line := range strings.Lines(allowedImports) {
		name, patterns, ok := strings.Cut(line, ":")
		if !ok {
			continue
		}
		if !strings.HasPrefix(name, "base/") {
			patterns += " base/*"
		}
		var imports []string
		for pattern := range strings.FieldsSeq(patterns) {
			before := len(imports)
			for lower := range allowed {
				if Must(path.Match(pattern, lower))(t) {
					imports = append(imports, lower)
				}
			}
			if len(imports) == before {
				t.Errorf("%s names %s, which is no package before it", name, pattern)
			}
		}
		allowed[name] = imports
	}
	return allowed
}

func TestImportRules(t *testing.T) {
	allowed := parseAllowed(t)
	listing := Must(exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"/...").Output())(t)
	for line := range strings.Lines(string(listing)) {
		paths := strings.Fields(line)
		name, _ := shortName(paths[0])
		imports, listed := allowed[name]
		if !listed {
			t.Errorf("%s is not in allowedImports", name)
		}
		delete(allowed, name)
		for _, imported := range paths[1:] {
			if short, own := shortName(imported); own && !slices.Contains(imports, short) {
				t.Errorf("%s may not import %s", name, short)
			}
			for library, owner := range confined {
				if strings.HasPrefix(imported, library) && name != owner {
					t.Errorf("%s imports %s, which is for %s alone", name, imported, owner)
				}
			}
		}
	}
	for name := range allowed {
		t.Errorf("allowedImports has %s, which is no package", name)
	}
}
