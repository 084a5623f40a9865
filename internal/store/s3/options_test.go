package s3_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/store"
	. "github.com/lakegraft/graft/internal/store/objecttest"
	"github.com/lakegraft/graft/internal/store/option"
	"github.com/lakegraft/graft/internal/store/resolve"
	"github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

func TestPaimonsSpellings(t *testing.T) {
	fake := S3.Start(t)
	for _, options := range []map[string]string{
		{"fs.s3.accessKeyId": S3Key, "fs.s3.accessKeySecret": S3Secret, "fs.s3.securityToken": "t", "fs.s3.endpoint": fake.URL, "fs.s3.region": "r"},
		{"s3.access-key": S3Key, "s3.secret-key": S3Secret, "s3.endpoint": fake.URL, "s3.path.style.access": "true", "s3.connection.maximum": "9"},
		{"fs.s3a.access.key": S3Key, "fs.s3a.secret.key": S3Secret, "fs.s3a.endpoint": fake.URL, "fs.oss.endpoint": "for another store"},
	} {
		must(t, OpenAt(t, "s3://bucket", options).Replace(ctx, "a", nil))
	}
}

func TestHadoopsTuningIsIgnored(t *testing.T) {
	for _, key := range []string{
		"fs.s3a.committer.name", "fs.s3a.change.detection.mode", "fs.s3a.multiobjectdelete.enable", "fs.s3a.list.version", "fs.s3a.bucket.probe",
		"fs.s3a.directory.marker.retention", "fs.s3a.prefetch.enabled", "fs.s3a.vectored.read.max.merged.size", "fs.s3a.multipart.purge.age",
		"fs.oss.upload.active.blocks", "fs.oss.max.copy.threads", "fs.oss.download.thread.concurrency", "fs.oss.user.agent.extended",
	} {
		must(t, resolve.CheckKnown(map[string]string{key: "1"}))
	}
	for _, key := range []string{"fs.s3a.aws.credentials.provider", "fs.s3a.bucket.lake.endpoint", "fs.s3a.acl.default", "fs.oss.server-side-encryption-key-id"} {
		if resolve.CheckKnown(map[string]string{key: "1"}) == nil {
			t.Errorf("%s is accepted", key)
		}
	}
}

func TestTokenAloneIsForTheKeyInTheEnvironment(t *testing.T) {
	fake := S3.Start(t)
	fake.SetEnvironment(t)
	fake.Inject(func(r *http.Request) bool { return r.Header.Get("X-Amz-Security-Token") != "mine" }, true, S3.Answer(400, "NoToken"))
	must(t, OpenAt(t, "s3://bucket", map[string]string{"session_token": "mine"}).Replace(ctx, "a", nil))
}

// With the table on S3 and the source on OSS, "endpoint" and "access_key_id" could be for either.
func TestOptionWithoutPrefixIsForTheTablesStore(t *testing.T) {
	tables, sources := S3.Start(t), OSS.Start(t)
	sources.SetEnvironment(t)
	stores := resolve.Resolver{Options: tables.Options(), Home: "s3://bucket/t"}
	for _, location := range []string{"s3://bucket", "oss://bucket"} {
		s, err := stores.At(ctx, location)
		must(t, err)
		must(t, s.Replace(ctx, location[:2], nil))
	}
	if got := fmt.Sprint(tables.Keys(), sources.Keys()); got != "[s3] [os]" {
		t.Error(got)
	}
}

func TestVendedCredentialsAreRenewedWhenTheStoreRefusesThem(t *testing.T) {
	for _, service := range []*Service{S3, OSS} {
		fake := service.Start(t)
		grants := 0
		vend := func(context.Context) (option.Grant, error) {
			grants++
			options := fake.Options()
			options["session_token"] = fmt.Sprint("token ", grants)
			return option.Grant{Options: options}, nil
		}
		first, _ := vend(ctx)
		stores := resolve.Resolver{Options: map[string]string{"skip_signature": "true"}, Lease: option.NewLease(first, vend)}
		s, err := stores.At(ctx, service.Origin)
		must(t, err)
		must(t, s.Replace(ctx, "a", nil))
		code := map[*Service]string{S3: "ExpiredToken", OSS: "SecurityTokenExpired"}[service]
		fake.Inject(func(r *http.Request) bool { return r.Header.Get("X-Amz-Security-Token") == "token 1" }, true, service.Answer(403, code))
		_, err = store.ReadAll(ctx, s, "a")
		if err != nil || grants != 2 {
			t.Errorf("%s, after %d grants: %v", service.Name, grants, err)
		}
	}
}

func TestAJobCarriesOptionsButNoSecret(t *testing.T) {
	fake := S3.Start(t)
	fake.Objects["rows.csv"] = []byte("k,v\n1,b\n")
	_, _, err := lance.Create(ctx, "s3://bucket/t", source.FromFilesWith(source.Options{Storage: fake.Options()}, "s3://bucket/rows.csv"),
		lance.CreateOptions{OpenOptions: lance.OpenOptions{Storage: fake.Options()}})
	must(t, err)
	t.Setenv("AWS_ACCESS_KEY_ID", S3Key)
	t.Setenv("AWS_SECRET_ACCESS_KEY", S3Secret)
	t.Setenv("AWS_ENDPOINT_URL", fake.URL+"/elsewhere")
	public := map[string]string{"endpoint": fake.URL, "timeout": "1s"}
	signed := maps.Clone(public)
	signed["oss_endpoint"] = "https://oss.test/?signature=" + S3Secret

	var job []byte
	spec := tabletest.On("k")
	spec.Options.Cluster = cluster.NewHandle(func(ctx context.Context, submission *cluster.Submission) (any, error) {
		job = tabletest.Must(cluster.Encode(submission))(t)
		return clustertest.Submitter(clustertest.Steady, nil)(ctx, submission)
	})
	for _, c := range []struct {
		table, source map[string]string
		want          error
	}{
		{public, public, nil},
		{fake.Options(), public, graft.ErrUnsupported},
		{public, fake.Options(), graft.ErrUnsupported},
		{signed, public, graft.ErrUnsupported},
	} {
		opened, err := lance.OpenWith(ctx, "s3://bucket/t", lance.OpenOptions{Storage: c.table})
		must(t, err)
		_, err = graft.Merge(ctx, opened, source.FromFilesWith(source.Options{Storage: c.source}, "s3://bucket/rows.csv"), spec)
		if !errors.Is(err, c.want) || strings.Contains(fmt.Sprint(err), S3Secret) {
			t.Errorf("want %v, got %v", c.want, err)
		}
	}
	if bytes.Count(job, []byte(fake.URL)) != 2 || bytes.Contains(job, []byte(S3Secret)) {
		t.Errorf("the job is %q", job)
	}
}

func TestRotatedSecretSignsTheNextRequest(t *testing.T) {
	fake := S3.Start(t)
	vend := func(secret string) option.Grant {
		options := fake.Options()
		options["secret_access_key"] = secret
		return option.Grant{Options: options}
	}
	lease := option.NewLease(vend("old"), func(context.Context) (option.Grant, error) { return vend("new"), nil })
	s, err := resolve.Resolver{Lease: lease}.At(ctx, "s3://bucket")
	must(t, err)
	fake.Inject(func(r *http.Request) bool { return !isSignedWith(t, r, "new") }, true, S3.Answer(403, "SignatureDoesNotMatch"))
	must(t, s.Delete(ctx, "a"))
}

// isSignedWith signs a request again, as a store does.
func isSignedWith(t *testing.T, r *http.Request, secret string) bool {
	signature := r.Header.Get("Authorization")
	again, err := http.NewRequestWithContext(ctx, r.Method, "http://"+r.Host+r.RequestURI, http.NoBody)
	must(t, err)
	for name, values := range r.Header {
		if strings.Contains(signature, strings.ToLower(name)) {
			again.Header[name] = values
		}
	}
	at, err := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	must(t, err)
	keys := aws.Credentials{AccessKeyID: S3Key, SecretAccessKey: secret}
	must(t, v4.NewSigner().SignHTTP(ctx, keys, again, r.Header.Get("X-Amz-Content-Sha256"), "s3", "us-east-1", at))
	return again.Header.Get("Authorization") == signature
}
