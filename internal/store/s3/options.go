package s3

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
)

// settings override the AWS configuration and environment, which fill in whatever
// is left empty.
type settings struct {
	Endpoint, Region, Profile, AllowHTTP       string
	AccessKeyID, SecretAccessKey, SessionToken string

	// The AWS SDK has no variables for these, so they come from Lance's.
	VirtualHosted, SkipSignature, RequestPayer   string
	Encryption, KMSKeyID, BucketKey, CustomerKey string
}

// String keeps the credentials out of anything that prints the settings.
func (settings) String() string { return "S3 settings" }

// GoString is String.
func (s settings) GoString() string { return s.String() }

// lanceFields has the settings that are also variables, in upper case after "AWS_".
func (s *settings) lanceFields() map[string]*string {
	return map[string]*string{
		"virtual_hosted_style_request": &s.VirtualHosted,
		"skip_signature":               &s.SkipSignature,
		"request_payer":                &s.RequestPayer,
		"server_side_encryption":       &s.Encryption,
		"sse_kms_key_id":               &s.KMSKeyID,
		"sse_bucket_key_enabled":       &s.BucketKey,
		"sse_customer_key_base64":      &s.CustomerKey,
	}
}

// parseOptions reads storage options in Lance's spellings. It refuses any other,
// which might have asked for another place. No message has a value.
func parseOptions(options map[string]string) (s settings, err error) {
	fields := map[string]*string{
		"endpoint": &s.Endpoint, "endpoint_url": &s.Endpoint, "region": &s.Region, "profile": &s.Profile, "allow_http": &s.AllowHTTP,
		"access_key_id": &s.AccessKeyID, "secret_access_key": &s.SecretAccessKey, "session_token": &s.SessionToken, "token": &s.SessionToken,
	}
	maps.Copy(fields, s.lanceFields())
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
	if s.AccessKeyID != "" && s.SkipSignature == "" {
		s.SkipSignature = "false" // credentials among the options outrank the environment
	}
	for name, field := range s.lanceFields() {
		if *field == "" {
			*field = os.Getenv("AWS_" + strings.ToUpper(name))
		}
	}
	return s, s.checkBooleans()
}

func (s settings) checkBooleans() error {
	for _, setting := range [][2]string{
		{"virtual_hosted_style_request", s.VirtualHosted},
		{"skip_signature", s.SkipSignature},
		{"request_payer", strings.TrimPrefix(strings.ToLower(s.RequestPayer), "requester")},
		{"sse_bucket_key_enabled", s.BucketKey},
	} {
		name, value := setting[0], setting[1]
		if value != "" && !isTrue(value) && !isFalse(value) {
			return badSetting(name, "is neither true nor false")
		}
	}
	return nil
}

func (s settings) requesterPays() bool {
	return isTrue(s.RequestPayer) || strings.EqualFold(s.RequestPayer, "requester")
}

// badSetting names both places that one of the lanceFields can come from.
func badSetting(name, problem string) error {
	return fault.Input("AWS_%s, or the storage option %s, %s", strings.ToUpper(name), name, problem)
}

func isTrue(value string) bool {
	return slices.Contains([]string{"true", "1", "yes", "y", "on"}, strings.ToLower(value))
}

func isFalse(value string) bool {
	return slices.Contains([]string{"false", "0", "no", "n", "off"}, strings.ToLower(value))
}
