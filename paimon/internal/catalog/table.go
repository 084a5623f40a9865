package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/rest"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/option"
	"github.com/lakegraft/graft/internal/store/resolve"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/tablebase"
)

// Name identifies a table, or a branch of one.
type Name struct {
	Database, Table string
	// Branch is empty for the main one.
	Branch string
}

const branchMarker = "$branch_"

// ParseName reads DATABASE.TABLE, which may end in $branch_NAME. It returns false for a name that no table can have.
func ParseName(text string) (n Name, ok bool) {
	n.Database, text, _ = strings.Cut(text, ".")
	n.Table, n.Branch, _ = strings.Cut(text, branchMarker)
	if n.Branch == table.MainBranch {
		n.Branch = ""
	}
	// Any other $ starts the name of a system table.
	isOdd := strings.ContainsAny(n.Database+text, `/\`) || strings.Contains(n.Table+n.Branch, "$") || strings.HasSuffix(text, branchMarker)
	return n, n.Database != "" && n.Database != "sys" && strings.Trim(n.Table, ".") != "" && !isOdd
}

func (n Name) object() string {
	if n.Branch == "" {
		return n.Table
	}
	return n.Table + branchMarker + n.Branch
}

func (n Name) String() string { return n.Database + "." + n.object() }

// Description is what the catalog says of a table.
type Description struct {
	// ID differs from that of any earlier table of the name.
	ID       string
	Path     string
	External bool `json:"isExternal"`
	SchemaID int64
	// Schema has the fields, the keys and the options, as a schema file does.
	Schema json.RawMessage
}

// describe fails with fs.ErrNotExist if there is no such table.
func (c *Catalog) describe(ctx context.Context, name Name) (d Description, _ error) {
	err := c.client.Do(ctx, c.request(http.MethodGet, nil, name.Database, "tables", name.object()), &d)
	if refusalOf(err).lacksTable() {
		return d, c.ErrNoTable(name.String())
	}
	return d, err
}

// ErrNoTable is fs.ErrNotExist.
func (c *Catalog) ErrNoTable(name string) error {
	return fault.Absent("the catalog %s has no table %q; graft tables lists them", c.URL(), name)
}

// check refuses a table that graft must not read. The files would not always show that.
func (c *Catalog) check(name Name, d Description) error {
	var schema struct{ Options map[string]string }
	if json.Unmarshal(d.Schema, &schema) != nil || d.SchemaID < 0 {
		return c.errReply("no schema that graft can read for " + name.String())
	}
	kind := strings.ToLower(strings.TrimSpace(schema.Options["type"]))
	path, isLocal := store.LocalPath(d.Path)
	switch {
	case kind != "" && kind != "table":
		return fault.Unsupported("%s has the type %.100q, and graft works only on Paimon's own tables, of the type table", name, kind)
	case strings.EqualFold(strings.TrimSpace(schema.Options["query-auth.enabled"]), "true"):
		return fault.Unsupported("%s has the option query-auth.enabled, and graft does not apply the catalog's row filters and column masks; use Flink, Spark or pypaimon", name)
	case isLocal && !filepath.IsAbs(path):
		return c.errReply("no absolute path for " + name.String())
	}
	return fault.Wrap("the path of "+name.String(), resolve.Check(d.Path))
}

// Table is a table of the catalog, or a branch of one, at the path where it was first found. It is
// safe for concurrent use.
type Table struct {
	catalog *Catalog
	Name    Name
	// Path is that of the main branch.
	Path string
	// External says that the catalog only knows of the table. Its folder then has the newest
	// snapshot and schema, and the catalog vends no credentials.
	External bool

	// confirmed is the version that the catalog last gave as the newest.
	confirmed atomic.Uint64
	// noSnapshots is set once the catalog has said that it does not implement them.
	noSnapshots atomic.Bool
}

// Open finds the main branch of a table, or fails with fs.ErrNotExist. It also returns the
// settings with which to open the table's path.
func (c *Catalog) Open(ctx context.Context, name Name, settings tablebase.Settings) (*Table, tablebase.Settings, error) {
	name.Branch = ""
	d, err := c.describe(ctx, name)
	if err == nil {
		err = c.check(name, d)
	}
	if err != nil {
		return nil, settings, err
	}
	t := &Table{catalog: c, Name: name, Path: d.Path, External: d.External}
	grant, err := t.grant(ctx)
	if err != nil {
		return nil, settings, err
	}
	settings.Lease = nil
	if len(grant.Options)+len(grant.Defaults) > 0 {
		settings.Lease = option.NewLease(grant, t.grant)
	}
	storage := c.given.storage()
	maps.Copy(storage, settings.Storage)
	settings.Storage = storage
	settings.Entry = t
	// The metastore spares another process the choice of a protocol.
	settings.Origin = rest.Origin{Catalog: c.URL(), Name: name.String(), Options: map[string]string{optionMetastore: "rest"}}
	for key, value := range c.given {
		if slices.Contains(OriginOptions, key) {
			settings.Origin.Options[key] = value
		}
	}
	return t, settings, nil
}

// grant returns the server's options for the table's store, with a new data token if it has those.
func (t *Table) grant(ctx context.Context) (option.Grant, error) {
	c := t.catalog
	grant := option.Grant{Defaults: c.defaults.storage(), Options: c.overrides.storage()}
	if !c.dataTokens || t.External {
		return grant, nil
	}
	var reply struct {
		Token options
		// Paimon's clients read the first, and its specification has the second.
		ExpiresAtMillis, ExpiresAt int64
	}
	if err := t.do(ctx, http.MethodGet, nil, &reply, "token"); err != nil {
		return grant, rejected("getting a data token (data-token.enabled)", err)
	}
	maps.Copy(grant.Options, reply.Token.storage())
	if endpoint := c.merged[optionOSSEndpoint]; endpoint != "" {
		grant.Options["fs.oss.endpoint"] = endpoint
	}
	if ends := cmp.Or(reply.ExpiresAtMillis, reply.ExpiresAt); ends > 0 {
		grant.Ends = time.UnixMilli(ends)
	}
	return grant, nil
}

// Branch returns a branch of the same table, which need not exist.
func (t *Table) Branch(name string) *Table {
	branch := &Table{catalog: t.catalog, Name: t.Name, Path: t.Path, External: t.External}
	branch.Name.Branch = name
	if name == table.MainBranch {
		branch.Name.Branch = ""
	}
	return branch
}

// Describe asks about the table as it is now. It fails with fs.ErrNotExist if it was dropped.
func (t *Table) Describe(ctx context.Context) (Description, error) {
	name := t.Name
	if t.External { // only its folder has its branches
		name.Branch = ""
	}
	d, err := t.catalog.describe(ctx, name)
	if err != nil {
		return d, err
	}
	if d.Path != t.Path || d.External != t.External {
		return d, fault.Conflict("%s was dropped and made again, or has moved, since it was opened; check the table, and open it again", t.Name)
	}
	return d, t.catalog.check(t.Name, d)
}

func (t *Table) request(method string, body any, path ...string) rest.Request {
	return t.catalog.request(method, body, append([]string{t.Name.Database, "tables", t.Name.object()}, path...)...)
}

func (t *Table) do(ctx context.Context, method string, body, reply any, path ...string) error {
	return t.catalog.client.Do(ctx, t.request(method, body, path...), reply)
}
