package s3

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"

	"github.com/lakegraft/graft/internal/base/fault"
)

// refusal is an error response.
type refusal struct {
	status        int
	code, message string
	bucket        string
}

// newRefusal takes the store's own words from an error of the SDK, less any secrets that
// the store repeats. A proxy's page leaves just the status.
func newRefusal(status int, bucket string, err error, secrets ...string) *refusal {
	r := &refusal{status: status, bucket: bucket}
	answer, ok := errors.AsType[smithy.APIError](err)
	if ok {
		r.code = answer.ErrorCode()
		r.message = answer.ErrorMessage()
	}
	for _, secret := range secrets {
		if secret != "" {
			r.message = strings.ReplaceAll(r.message, secret, "...")
		}
	}
	return r
}

func (r *refusal) Error() string {
	// Room for the user, the action, the resource and the policy, which AWS names in a denial.
	answer := fmt.Sprintf("the store answered %d %.600q", r.status, strings.Trim(r.code+": "+r.message, ": "))
	switch {
	case r.code == "NoSuchBucket":
		return fmt.Sprintf("there is no bucket %s; check its name and the endpoint", r.bucket)
	case r.code == "NoSuchKey":
		return "no such object"
	case r.rejectsCredentials():
		return fmt.Sprintf("%s, so it rejects the credentials; check the access key, secret and session token", answer)
	case r.Is(fs.ErrPermission):
		return fmt.Sprintf("%s, so access is denied; check the permissions of the credentials on this bucket", answer)
	}
	return answer
}

func (r *refusal) Is(target error) bool {
	switch target {
	case fs.ErrNotExist:
		return r.code == "NoSuchKey"
	case fs.ErrPermission:
		return r.status == http.StatusForbidden && r.code != "RequestTimeTooSkewed"
	case fault.ErrInput:
		return r.code == "NoSuchBucket"
	}
	return false
}

func (r *refusal) rejectsCredentials() bool {
	return r.mayHaveExpired() || r.code == "SignatureDoesNotMatch"
}

// mayHaveExpired has the ways in which stores answer temporary credentials that have ended.
// MinIO forgets their access key.
func (r *refusal) mayHaveExpired() bool {
	switch r.code {
	case "ExpiredToken", "TokenRefreshRequired", "InvalidToken", "InvalidTokenId", "InvalidAccessKeyId":
		return true
	}
	return false
}

// rejectsChecksums reports a store that does not know the header, unlike one that found it wrong.
func (r *refusal) rejectsChecksums() bool {
	isUnknown := r.status == http.StatusNotImplemented || r.code == "InvalidArgument"
	return isUnknown && strings.Contains(strings.ToLower(r.message), "checksum")
}

func (r *refusal) throttles() bool {
	_, known := retry.DefaultThrottleErrorCodes[strings.TrimPrefix(r.code, "KMS.")]
	return known || r.status == http.StatusServiceUnavailable || r.status == http.StatusTooManyRequests
}

// failedInside reports that the store may have done part or all of the request.
func (r *refusal) failedInside() bool {
	return r.status >= 500 && r.status != http.StatusNotImplemented
}

// passing reports that the same request may succeed later.
func (r *refusal) passing() bool {
	return r.failedInside() || r.throttles() || r.status == http.StatusConflict || r.status == http.StatusRequestTimeout ||
		r.code == "RequestTimeout" || r.code == "IncompleteBody" || r.code == "BadDigest" || r.code == "XAmzContentChecksumMismatch"
}

func hasStatus(err error, status int) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.status == status
}

func isThrottled(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.throttles()
}

// isDenied reports a policy that forbids the request, to credentials that are valid.
func isDenied(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && r.Is(fs.ErrPermission) && !r.rejectsCredentials()
}
