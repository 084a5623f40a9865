package s3

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/smithy-go/logging"

	"github.com/lakegraft/graft/internal/base/fault"
)

// s3Client is what all stores with the same options share. The AWS SDK finds the
// settings and signs. The requests are sent here, because a commit must know
// whether any try of one may have reached the store.
type s3Client struct {
	endpoint    *url.URL // nil for AWS itself
	region      string
	credentials aws.CredentialsProvider
	signer      *v4.Signer
	transport   http.RoundTripper

	tries int           // of one request
	pause time.Duration // before the second try; it doubles
	stall time.Duration // without a byte sent or received, after which a try is given up

	buckets sync.Map // of *bucket, by name
}

// bucket is what a process has learned about one.
type bucket struct {
	*s3Client
	name        string
	moved       atomic.Pointer[string] // its region, if that is not the configured one
	conditional atomic.Bool            // it has been seen to honour If-None-Match
}

var s3Clients struct {
	sync.Mutex
	byOptions map[settings]*s3Client
}

// maxClients bounds the clients that are kept, one for each set of options.
const maxClients = 16

func openBucket(ctx context.Context, name string, options settings) (_ *bucket, err error) {
	s3Clients.Lock()
	defer s3Clients.Unlock()
	c := s3Clients.byOptions[options]
	if c == nil {
		c, err = newS3Client(ctx, options)
		if err != nil {
			return nil, err
		}
		if len(s3Clients.byOptions)%maxClients == 0 {
			s3Clients.byOptions = map[settings]*s3Client{}
		}
		s3Clients.byOptions[options] = c
	}
	b, _ := c.buckets.LoadOrStore(name, &bucket{s3Client: c, name: name})
	return b.(*bucket), nil
}

func newS3Client(ctx context.Context, o settings) (*s3Client, error) {
	overrides := []func(*config.LoadOptions) error{
		config.WithRegion(o.Region), config.WithSharedConfigProfile(o.Profile),
		config.WithHTTPClient(awshttp.NewBuildableClient()), config.WithLogger(logging.Nop{}),
	}
	if o.AccessKeyID != "" || o.SecretAccessKey != "" {
		overrides = append(overrides, config.WithCredentialsProvider(credentials.NewStaticCredentialsProvider(o.AccessKeyID, o.SecretAccessKey, o.SessionToken)))
	}
	loaded, err := config.LoadDefaultConfig(ctx, overrides...)
	if err != nil {
		return nil, fault.Input("the AWS configuration cannot be used: %v", err)
	}
	transport := loaded.HTTPClient.(*awshttp.BuildableClient).GetTransport() // it has AWS_CA_BUNDLE and the proxy
	transport.DisableCompression, transport.MaxIdleConnsPerHost = true, 64
	c := &s3Client{
		region: cmp.Or(loaded.Region, "us-east-1"), credentials: loaded.Credentials, transport: transport,
		signer: v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true }),
		tries:  cmp.Or(loaded.RetryMaxAttempts, 8), pause: 40 * time.Millisecond, stall: 30 * time.Second,
	}
	if endpoint := cmp.Or(o.Endpoint, configuredEndpoint(ctx, loaded)); endpoint != "" {
		c.endpoint, err = parseEndpoint(endpoint)
	}
	if c.endpoint != nil && c.endpoint.Scheme == "http" && o.tlsOnly {
		return nil, fault.Input("the S3 endpoint starts with http://, which the storage option allow_http forbids; use https://")
	}
	return c, err
}

// configuredEndpoint prefers the environment to the profile, and in each the
// setting for S3 to that for all services. AWS_ENDPOINT is Lance's spelling.
func configuredEndpoint(ctx context.Context, loaded aws.Config) string {
	if ignore, _, _ := config.GetIgnoreConfiguredEndpoints(ctx, loaded.ConfigSources); ignore {
		return ""
	}
	endpoint := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), os.Getenv("AWS_ENDPOINT"))
	for _, source := range loaded.ConfigSources {
		if profile, ok := source.(config.SharedConfig); ok {
			forS3, _, _ := profile.GetServiceBaseEndpoint(ctx, "S3")
			endpoint = cmp.Or(endpoint, forS3, profile.BaseEndpoint)
		}
	}
	return endpoint
}

// parseEndpoint never repeats its argument, which may hold a password.
func parseEndpoint(endpoint string) (*url.URL, error) {
	if strings.Contains(endpoint, "@") {
		return nil, fault.Input("the S3 endpoint has a user or password in it; give those as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.RawQuery != "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fault.Input("the S3 endpoint is not of the form https://HOST[:PORT]; check AWS_ENDPOINT_URL")
	}
	return u, nil
}

func (b *bucket) signingRegion() string {
	if moved := b.moved.Load(); moved != nil {
		return *moved
	}
	return b.region
}

// address puts the bucket in the host name on AWS, and in the path elsewhere. A
// name with a dot would not fit AWS's certificate.
func (b *bucket) address(key string) url.URL {
	if b.endpoint != nil {
		return url.URL{Scheme: b.endpoint.Scheme, Host: b.endpoint.Host, Path: strings.TrimRight(b.endpoint.Path, "/") + "/" + b.name + "/" + key}
	}
	host := "s3." + b.signingRegion() + ".amazonaws.com"
	if strings.HasPrefix(b.signingRegion(), "cn-") {
		host += ".cn"
	}
	if strings.Contains(b.name, ".") {
		return url.URL{Scheme: "https", Host: host, Path: "/" + b.name + "/" + key}
	}
	return url.URL{Scheme: "https", Host: b.name + "." + host, Path: "/" + key}
}
