package table

import (
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
)

// CommitIDs lists the latest commit ids up to some version, oldest first, as
//
//	DIGEST:VERSION DIGEST:VERSION ...
//
// where a digest is the first 16 bytes of the id's SHA-256, in URL-safe base64.
// The version of a full list's first entry has the list before it, for as long as
// that version is kept.
type CommitIDs string

// CommitIDsKey is the name under which a format stores CommitIDs.
const CommitIDsKey = "graft.commit_ids"

// KeptCommitIDs is the length of a full list.
const KeptCommitIDs = 1000

func commitDigest(id string) string {
	sum := sha256.Sum256([]byte(id))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// With returns the list with a further id.
func (l CommitIDs) With(id string, version uint64) CommitIDs {
	entries := append(strings.Fields(string(l)), fmt.Sprintf("%s:%d", commitDigest(id), version))
	return CommitIDs(strings.Join(entries[max(0, len(entries)-KeptCommitIDs):], " "))
}

// Find returns the version of an id, or 0, given that l belongs to the version of.
// listOf returns an older version's list, or fs.ErrNotExist.
func (l CommitIDs) Find(id string, of uint64, listOf func(version uint64) (CommitIDs, error)) (uint64, error) {
	for want := commitDigest(id); ; {
		entries, oldest := strings.Fields(string(l)), of
		for _, entry := range entries {
			digest, number, _ := strings.Cut(entry, ":")
			version, err := strconv.ParseUint(number, 10, 64)
			if err != nil {
				return 0, fault.Damaged("in version %d, %s is not a list of commits; remove that key", of, CommitIDsKey)
			}
			oldest = min(oldest, version)
			if digest == want {
				return version, nil
			}
		}
		if len(entries) < KeptCommitIDs || oldest == of {
			return 0, nil
		}
		var err error
		l, err = listOf(oldest)
		if errors.Is(err, fs.ErrNotExist) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		of = oldest
	}
}
