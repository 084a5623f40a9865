package dataset

import (
	"context"
	"maps"

	"github.com/lakegraft/graft/internal/table"
)

// A commit id is recorded twice. Its text is a property of the transaction. And
// each manifest's table metadata has the table.CommitIDs. Every writer carries
// that list forward, a cleanup leaves it, and a restore takes it back along with
// the rows.

// Applied implements table.Snapshot.
func (s *Snapshot) Applied(ctx context.Context, id string) (uint64, error) {
	return table.CommitIDs(s.manifest.TableMetadata[table.CommitIDsKey]).Find(id, s.Version(), func(version uint64) (table.CommitIDs, error) {
		f, err := s.readManifest(ctx, version)
		if err != nil {
			return "", err
		}
		return table.CommitIDs(f.manifest.TableMetadata[table.CommitIDsKey]), nil
	})
}

func (d *draft) recordCommitID(id string) {
	m, metadata := d.manifest, map[string]string{}
	maps.Copy(metadata, m.TableMetadata)
	metadata[table.CommitIDsKey], m.TableMetadata = string(table.CommitIDs(metadata[table.CommitIDsKey]).With(id, m.Version)), metadata
}
