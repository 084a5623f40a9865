package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/lazy"
	"github.com/lakegraft/graft/internal/rest"
	"github.com/lakegraft/graft/internal/store/resolve"
)

// The options that graft follows, in Paimon's spellings.
const (
	optionURI         = "uri"
	optionToken       = "token"
	optionProvider    = "token.provider"
	optionMetastore   = "metastore"
	optionWarehouse   = "warehouse"
	optionPrefix      = "prefix"
	optionDataTokens  = "data-token.enabled"
	optionOSSEndpoint = "dlf.oss-endpoint"

	headerPrefix  = "header."
	defaultPrefix = "table-default."
)

// OriginOptions are those that another process needs to find a table.
var OriginOptions = []string{optionMetastore, optionWarehouse, optionPrefix, optionDataTokens, optionOSSEndpoint}

// placeOptions are those that only Paimon has, that say where to look, and that are no secret.
var placeOptions = append([]string{optionProvider}, OriginOptions...)

// tuning matches the options for the caches, pools and locks of other clients, which are ignored.
// A REST catalog takes no lock.
var tuning = lazy.Regexp(`^((cache|local-cache|io-cache|file-io|lock|http|file-format)[.-].*|catalog-key|client-pool-size|case-sensitive` +
	`|sync-all-properties|(format-table|resolving-file-io|catalog-options-table)\.enabled|table\.type|type)$`)

// options are those of a catalog, from the user or from the server.
type options map[string]string

// withPrefix returns the options that start with a prefix, without it.
func (o options) withPrefix(prefix string) map[string]string {
	found := map[string]string{}
	for key, value := range o {
		if name, has := strings.CutPrefix(key, prefix); has {
			found[name] = value
		}
	}
	return found
}

// storage returns the options of file systems.
func (o options) storage() map[string]string {
	found := map[string]string{}
	for key, value := range o {
		if resolve.HasStorePrefix(key) {
			found[key] = value
		}
	}
	return found
}

// namePaimon says whether the options can only be meant for a catalog of Paimon's.
func (o options) namePaimon() bool {
	return slices.ContainsFunc(placeOptions, func(key string) bool { return o[key] != "" })
}

// checkKnown refuses an option of the user's that graft neither follows nor may ignore.
func (o options) checkKnown() error {
	for _, key := range slices.Sorted(maps.Keys(o)) {
		switch {
		case key == optionURI, key == optionToken, slices.Contains(placeOptions, key), tuning().MatchString(key):
		case strings.HasPrefix(key, headerPrefix), strings.HasPrefix(key, defaultPrefix), resolve.HasStorePrefix(key):
		default:
			return fault.Unsupported("graft does not follow the option %.100q of a Paimon catalog, which might bear on security or location; check its spelling, or leave it out", key)
		}
	}
	return nil
}

// checkValues refuses what graft cannot do of the user's options for the catalog at a URL.
func (o options) checkValues(url string) error {
	switch provider := strings.ToLower(o[optionProvider]); {
	case provider == "dlf":
		return fault.Unsupported("graft does not sign requests as token.provider=dlf asks; use a bearer token, with token.provider=bear")
	case provider != "" && provider != "bear":
		return fault.Input("the catalog option token.provider must be bear, as Paimon spells it, or be left out")
	case provider == "bear" && o[optionToken] == "":
		return fault.Input("token.provider=bear needs a token; give one as GRAFT_CATALOG_TOKEN or as the catalog option token")
	case o[optionMetastore] != "" && !strings.EqualFold(o[optionMetastore], "rest"):
		return fault.Input("a catalog with a URL has the metastore rest, not %.100q; leave that option out", o[optionMetastore])
	case o[optionURI] != "" && !rest.SameURL(o[optionURI], url):
		return fault.Input("the catalog option uri names another catalog than %s; leave it out", url)
	}
	return nil
}

// enabled reads a Boolean option, which is false by default.
func (o options) enabled(key string) (bool, error) {
	value := strings.ToLower(o[key])
	if value != "" && value != "true" && value != "false" {
		return false, fault.Input("the catalog option %s is neither true nor false", key)
	}
	return value == "true", nil
}
