package s3

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/lakegraft/graft/internal/base/fault"
)

// request is one call of the S3 API, which is tried until it gets an answer.
type request struct {
	method, key string
	query       url.Values
	header      http.Header
	body        []byte
	receive     receiver

	tries   int
	inDoubt bool // a try that failed may yet have taken effect
}

// receiver reads a successful response. If it fails, the request is tried again.
type receiver func(*http.Response) error

// maxDocument bounds an XML response. A full page of the longest keys is smaller.
const maxDocument = 16 << 20

// document receives XML.
func document[T any](into *T) receiver {
	return func(response *http.Response) error {
		*into = *new(T)
		data, err := io.ReadAll(io.LimitReader(response.Body, maxDocument))
		if err != nil {
			return err
		}
		return xml.Unmarshal(data, into)
	}
}

// refusal is an error response.
type refusal struct {
	Code, Message string
	status        int
	bucket        string
	moved         bool // it told the bucket's real region
	cut           bool // its body broke off
}

func (r *refusal) Error() string {
	switch {
	case r.Code == "NoSuchBucket":
		return fmt.Sprintf("there is no bucket %s; check its name and the endpoint", r.bucket)
	case r.Code == "NoSuchKey":
		return "no such object"
	case r.Code == "InvalidAccessKeyId" || r.Code == "SignatureDoesNotMatch" || r.Code == "ExpiredToken" || r.Code == "InvalidToken":
		return fmt.Sprintf("the store rejects the credentials (%s); check the access key, secret and session token", r.Code)
	case r.Is(fs.ErrPermission):
		return "access is denied; check the permissions of the credentials on this bucket"
	}
	return fmt.Sprintf("the store answered %d %.300q", r.status, strings.Trim(r.Code+": "+r.Message, ": "))
}

func (r *refusal) Is(target error) bool {
	switch target {
	case fs.ErrNotExist:
		return r.Code == "NoSuchKey"
	case fs.ErrPermission:
		return r.status == http.StatusForbidden && r.Code != "RequestTimeTooSkewed"
	case fault.ErrInput:
		return r.Code == "NoSuchBucket"
	}
	return false
}

func (r *refusal) passing() bool {
	switch r.status {
	case http.StatusConflict, http.StatusTooManyRequests, http.StatusRequestTimeout:
		return true
	case http.StatusNotImplemented:
		return false
	}
	return r.moved || r.cut || r.status >= 500 || r.Code == "RequestTimeout" || r.Code == "IncompleteBody"
}

func hasStatus(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

// patience is how long a request goes on being tried, once it has had three tries.
const patience = time.Minute

var errStalled = errors.New("it stopped responding")

// do sends a request. Its error is an *fs.PathError, or that of the context.
func (b *bucket) do(ctx context.Context, r *request) error {
	for start := time.Now(); ; {
		r.tries++
		again, err := b.try(ctx, r)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !again || r.tries >= b.tries || r.tries > 2 && time.Since(start) > patience:
			op := "write"
			if r.method == http.MethodGet {
				op = "read"
			}
			return &fs.PathError{Op: op, Path: "s3://" + b.name + "/" + r.key + r.query.Get("prefix"), Err: err}
		}
		pause := b.pause << min(r.tries-1, 7)
		select {
		case <-time.After(pause/2 + rand.N(pause/2+1)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// try sends a request once, and says whether a failure may pass.
func (b *bucket) try(ctx context.Context, r *request) (again bool, err error) {
	keys, err := b.credentials.Retrieve(ctx)
	if err != nil { // the cause can quote what a credential process printed
		return false, fault.Input("no AWS credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or log in again")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	region := b.signingRegion()
	signed, err := b.sign(ctx, r, keys, region)
	if err != nil {
		return false, err
	}
	watchdog := time.AfterFunc(b.stall, func() { cancel(errStalled) })
	defer watchdog.Stop()
	watch := func(body io.Reader) io.ReadCloser { return io.NopCloser(watched{body, watchdog, b.stall}) }
	if len(r.body) > 0 {
		signed.Body = watch(bytes.NewReader(r.body))
	}
	response, err := b.transport.RoundTrip(signed)
	if err != nil {
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		failed, ok := errors.AsType[*net.OpError](err)
		if unsent := untrusted || ok && failed.Op == "dial"; !unsent {
			r.inDoubt = true
		}
		return !untrusted, fmt.Errorf("cannot reach %s (%s); check the endpoint and the network", signed.URL.Host, err.Error())
	}
	defer response.Body.Close()
	body := watch(response.Body)
	if response.StatusCode/100 != 2 {
		failure := b.refusal(response, body, keys, region)
		r.inDoubt = r.inDoubt || failure.status >= 500 && failure.status != http.StatusNotImplemented
		return failure.passing(), failure
	}
	if r.receive == nil {
		return false, nil
	}
	watchedResponse := *response
	watchedResponse.Body = body
	if err := r.receive(&watchedResponse); err != nil {
		r.inDoubt = true
		// Not wrapped: a decoder would take io.ErrUnexpectedEOF for a short file.
		return true, fmt.Errorf("%s sent a broken response (%s); try again", signed.URL.Host, err.Error())
	}
	return false, nil
}

func (b *bucket) sign(ctx context.Context, r *request, keys aws.Credentials, region string) (*http.Request, error) {
	address := b.address(r.key)
	address.RawPath, address.RawQuery = httpbinding.EscapePath(address.Path, false), r.query.Encode()
	signed := (&http.Request{Method: r.method, URL: &address, Header: http.Header{}, ContentLength: int64(len(r.body))}).WithContext(ctx)
	maps.Copy(signed.Header, r.header)
	digest := "UNSIGNED-PAYLOAD" // TLS protects it
	if address.Scheme == "http" || len(r.body) == 0 {
		sum := sha256.Sum256(r.body)
		digest = hex.EncodeToString(sum[:])
	}
	signed.Header.Set("X-Amz-Content-Sha256", digest)
	return signed, b.signer.SignHTTP(ctx, keys, signed, digest, "s3", region, time.Now())
}

func (b *bucket) refusal(response *http.Response, body io.Reader, keys aws.Credentials, signedFor string) *refusal {
	r := &refusal{status: response.StatusCode, bucket: b.name}
	data, err := io.ReadAll(io.LimitReader(body, maxDocument))
	r.cut = err != nil
	if !r.cut {
		_ = xml.Unmarshal(data, r) // a proxy's page leaves just the status
	}
	for _, secret := range []string{keys.SessionToken, keys.SecretAccessKey, keys.AccessKeyID} {
		if secret != "" {
			r.Message = strings.ReplaceAll(r.Message, secret, "...")
		}
	}
	misdirected := r.status/100 == 3 || r.status == http.StatusBadRequest
	if region := response.Header.Get("X-Amz-Bucket-Region"); misdirected && region != signedFor && madeOf(region, "-") {
		b.moved.Store(&region)
		r.moved = true
	}
	return r
}

// madeOf reports whether a name is not empty and has only ASCII letters, digits
// and the given marks.
func madeOf(name, marks string) bool {
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"+marks) == ""
}

// watched puts off a timer for as long as bytes move.
type watched struct {
	io.Reader
	timer *time.Timer
	after time.Duration
}

func (w watched) Read(p []byte) (int, error) {
	w.timer.Reset(w.after)
	return w.Reader.Read(p)
}
