package s3

import (
	"crypto/md5"
	"encoding/base64"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// encryption is how the store is asked to encrypt. The zero value leaves it to the bucket.
type encryption struct {
	// These go with the request that starts an object.
	kind      types.ServerSideEncryption
	kmsKeyID  *string
	bucketKey *bool
	// A key of the customer's own goes with every request for an object's bytes.
	customerAlgorithm, customerKey, customerKeyMD5 *string
}

// customerKeyBytes is the size of a key for AES-256.
const customerKeyBytes = 32

// parseEncryption refuses a key that would not be used, since the data would then be
// stored under another without a word.
func parseEncryption(s settings) (e encryption, err error) {
	usesKMS := s.Encryption == "aws:kms" || s.Encryption == "aws:kms:dsse"
	switch {
	case s.KMSKeyID != "" && !usesKMS:
		return e, badSetting("server_side_encryption", "must be aws:kms or aws:kms:dsse when a KMS key is given")
	case s.CustomerKey != "" && s.Encryption != "sse-c":
		return e, badSetting("server_side_encryption", "must be sse-c when a customer key is given")
	case s.Encryption == "":
	case s.Encryption == "sse-c":
		key, err := base64.StdEncoding.DecodeString(s.CustomerKey)
		if err != nil || len(key) != customerKeyBytes {
			return e, badSetting("sse_customer_key_base64", "must be 32 bytes in base64 for sse-c")
		}
		digest := md5.Sum(key)
		e.customerAlgorithm = aws.String("AES256")
		e.customerKey = aws.String(base64.StdEncoding.EncodeToString(key))
		e.customerKeyMD5 = aws.String(base64.StdEncoding.EncodeToString(digest[:]))
	case usesKMS || s.Encryption == "AES256":
		e.kind = types.ServerSideEncryption(s.Encryption)
		e.kmsKeyID = unlessEmpty(s.KMSKeyID)
		if s.BucketKey != "" {
			e.bucketKey = aws.Bool(isTrue(s.BucketKey))
		}
	default:
		return e, badSetting("server_side_encryption", "is none of AES256, aws:kms, aws:kms:dsse and sse-c")
	}
	return e, nil
}

// unlessEmpty is the SDK's form of a parameter that may be left out.
func unlessEmpty(value string) *string {
	if value == "" {
		return nil
	}
	return &value
}
