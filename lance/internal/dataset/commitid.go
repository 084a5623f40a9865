package dataset

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"strconv"
	"strings"

	"github.com/lakegraft/graft/internal/fault"
)

// A commit id is recorded twice. Its text is a property of the transaction. And
// each manifest's table metadata lists the latest ids, oldest first, as
//
//	DIGEST:VERSION DIGEST:VERSION ...
//
// where a digest is the first 16 bytes of the id's SHA-256, in URL-safe base64.
// Every writer carries that list forward, a cleanup leaves it, and a restore
// takes it back along with the rows. The version of a full list's first entry
// has the list before it, for as long as that version is kept.
const (
	commitIDsKey  = "graft.commit_ids"
	keptCommitIDs = 1000
)

func commitDigest(id string) string {
	sum := sha256.Sum256([]byte(id))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// Applied implements table.Snapshot.
func (s *Snapshot) Applied(ctx context.Context, id string) (uint64, error) {
	want := commitDigest(id)
	for f := s.manifestFile; ; {
		entries, oldest := strings.Fields(f.manifest.TableMetadata[commitIDsKey]), f.manifest.Version
		for _, entry := range entries {
			digest, number, _ := strings.Cut(entry, ":")
			version, err := strconv.ParseUint(number, 10, 64)
			if err != nil {
				return 0, fault.Damaged("%s: the table metadata %s is not a list of commits; remove that key", f.name, commitIDsKey)
			}
			if oldest = min(oldest, version); digest == want {
				return version, nil
			}
		}
		if len(entries) < keptCommitIDs || oldest == f.manifest.Version {
			return 0, nil
		}
		var err error
		if f, err = s.readManifest(ctx, oldest); errors.Is(err, fs.ErrNotExist) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
	}
}

func (d *draft) recordCommitID(id string) {
	m := d.manifest
	entries := append(strings.Fields(m.TableMetadata[commitIDsKey]), fmt.Sprintf("%s:%d", commitDigest(id), m.Version))
	metadata := map[string]string{}
	maps.Copy(metadata, m.TableMetadata)
	metadata[commitIDsKey], m.TableMetadata = strings.Join(entries[max(0, len(entries)-keptCommitIDs):], " "), metadata
}
