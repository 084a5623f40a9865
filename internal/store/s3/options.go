package s3

import (
	"maps"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
)

// settings override the AWS configuration and environment, which fill in whatever
// is left empty.
type settings struct {
	Endpoint, Region, Profile                  string
	AccessKeyID, SecretAccessKey, SessionToken string
	tlsOnly                                    bool
}

// String keeps the credentials out of anything that prints the settings.
func (settings) String() string { return "S3 settings" }

// GoString is String.
func (s settings) GoString() string { return s.String() }

// parseOptions reads storage options in Lance's spellings. It refuses any other,
// which might have asked for another place or for encryption. No message has a value.
func parseOptions(options map[string]string) (s settings, err error) {
	var allowHTTP string
	fields := map[string]*string{
		"endpoint": &s.Endpoint, "endpoint_url": &s.Endpoint, "region": &s.Region, "profile": &s.Profile, "allow_http": &allowHTTP,
		"access_key_id": &s.AccessKeyID, "secret_access_key": &s.SecretAccessKey, "session_token": &s.SessionToken, "token": &s.SessionToken,
	}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		field := fields[strings.TrimPrefix(strings.ToLower(key), "aws_")]
		switch {
		case field == nil:
			return s, fault.Unsupported("graft does not know the storage option %q; it knows %s, each also with the prefix aws_", key, strings.Join(slices.Sorted(maps.Keys(fields)), ", "))
		case options[key] == "": // most likely an unset variable, and the default may be another store or account
			return s, fault.Input("the storage option %q is empty; give it a value, or leave it out", key)
		case *field != "" && *field != options[key]:
			return s, fault.Input("the storage option %q is given twice, in different spellings; leave one out", key)
		}
		*field = options[key]
	}
	if (s.AccessKeyID == "") != (s.SecretAccessKey == "") || s.SessionToken != "" && s.AccessKeyID == "" {
		return s, fault.Input("the storage options have only a part of the credentials; give both access_key_id and secret_access_key")
	}
	s.tlsOnly = allowHTTP != "" && !slices.Contains([]string{"true", "1", "yes", "y", "on"}, strings.ToLower(allowHTTP))
	return s, nil
}
