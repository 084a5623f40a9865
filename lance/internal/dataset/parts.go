package dataset

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// A staged part that is handed to a user gets a header and a checksum, so that it is
// committed only whole, and only on the version that it was made for:
//
//	"GRP1"
//	16 bytes   of the SHA-256 of the read version's manifest
//	Staged
//	u32        CRC-32 of all the above, little-endian
const (
	partMagic      = "GRP1"
	partHeaderSize = len(partMagic) + 16
)

// PartCodec encodes and decodes the parts that are staged against one snapshot.
type PartCodec struct {
	snapshot *Snapshot
	header   []byte
}

// PartCodec returns the codec for parts that are staged against s.
func (s *Snapshot) PartCodec() PartCodec {
	sum := sha256.Sum256(s.data)
	return PartCodec{s, append([]byte(partMagic), sum[:]...)[:partHeaderSize]}
}

// Encode returns the form of a part that users hold.
func (c PartCodec) Encode(staged table.Staged) []byte {
	data := slices.Concat(c.header, staged)
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// Decode is the reverse of Encode.
func (c PartCodec) Decode(data []byte) (table.Staged, error) {
	end := len(data) - crc32.Size
	if end < partHeaderSize || !bytes.HasPrefix(data, []byte(partMagic)) || binary.LittleEndian.Uint32(data[end:]) != crc32.ChecksumIEEE(data[:end]) {
		return nil, fault.Input("these bytes are not a staged change of a Lance table, or were damaged on their way")
	}
	part, _, err := parseStaged(data[partHeaderSize:end])
	switch s := c.snapshot; {
	case err != nil:
		return nil, err
	case part.ReadVersion != s.Version():
		return nil, fault.Input("it was staged against version %d, and this transaction read version %d; begin all of them at one version", part.ReadVersion, s.Version())
	case !bytes.HasPrefix(data, c.header):
		return nil, fault.Input("it was staged for another table than %s", s.Store.Path(""))
	}
	return data[partHeaderSize:end], nil
}

// CommitParts commits what was staged against s. It rebases over other writers who
// have left alone the rows that the parts change and the fragments whose columns
// they replace.
func (s *Snapshot) CommitParts(ctx context.Context, staged []table.Staged) (uint64, error) {
	if err := s.checkUncommitted(ctx, staged, s.Version()); err != nil {
		return 0, err
	}
	files := s.StagedFiles(staged)
	err := pool.Each(ctx, store.Requests(), files, func(ctx context.Context, name string) error {
		_, err := s.Store.Stat(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			return fault.Input("%s is missing: its part was discarded, cleaned up or committed, or was staged in a copy of the table", s.Store.Path(name))
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	out, err := commit.Operation[*Snapshot]{
		Table:    s.Table,
		Borrowed: files,
		Stale:    fault.Conflict("since version %d another writer has changed the table's columns, or rows or fragments that this transaction changes; stage it again", s.Version()),
		Holds: func(ctx context.Context, older, newer *Snapshot) (bool, error) {
			if err := s.checkUncommitted(ctx, staged, older.Version()); err != nil {
				return false, err
			}
			return newer.stillFits(ctx, older, staged)
		},
		Draft: func(ctx context.Context, head *Snapshot, written *table.Pending) (table.Draft, error) {
			return head.Draft(ctx, table.Change{Staged: staged}, written)
		},
	}.Run(ctx, s)
	return out.Version, err
}

// DiscardParts removes the files of parts, unless any of them has been committed.
func (s *Snapshot) DiscardParts(ctx context.Context, staged []table.Staged) error {
	err := s.checkUncommitted(ctx, staged, s.Version())
	if err == nil {
		commit.Discard(ctx, s.Store, s.StagedFiles(staged), nil)
	}
	return err
}

// checkUncommitted fails if a version after a given one has a file of the parts.
func (s *Snapshot) checkUncommitted(ctx context.Context, staged []table.Staged, after uint64) error {
	names := map[string]bool{}
	for _, name := range s.StagedFiles(staged) {
		names[name] = true
	}
	versions, err := s.Table.Log().Versions(ctx)
	if err != nil {
		return err
	}
	first, _ := slices.BinarySearch(versions, after+1)
	for _, version := range versions[first:] {
		f, err := s.readManifest(ctx, version)
		switch gone := errors.Is(err, fs.ErrNotExist); {
		case gone && version == versions[len(versions)-1]: // its successor is not listed
			return s.checkUncommitted(ctx, staged, version)
		case gone:
			continue
		case err != nil:
			return err
		}
		for _, fragment := range f.Manifest.Fragments {
			if d := fragment.DeletionFile; d != nil && names[deletionPath(fragment.Id, d)] ||
				slices.ContainsFunc(fragment.Files, func(data *pb.DataFile) bool { return names[DataDir+"/"+data.Path] }) {
				return fault.Input("these parts, or some of them, are already committed in version %d", version)
			}
		}
	}
	return nil
}

// stillFits says whether parts that could be committed on older can be committed on s:
// no writer in between has touched the rows or the columns that they change.
func (s *Snapshot) stillFits(ctx context.Context, older *Snapshot, staged []table.Staged) (bool, error) {
	changes, err := s.Since(ctx, older)
	if err != nil || changes.Incompatible {
		return false, err
	}
	for _, data := range staged {
		part, _, err := parseStaged(data)
		if err != nil {
			return false, err
		}
		id := part.GetDeletion().GetFragment()
		if part.GetRows() != nil {
			continue
		} else if c := part.GetColumns(); c != nil {
			id = c.Fragment
		}
		rewritten := changes.Rewritten[id]
		if s.ByID[id] == nil || part.GetColumns() != nil && len(rewritten) > 0 {
			return false, nil
		}
		if len(rewritten) == 0 && !slices.Contains(changes.NewDeletions, id) {
			continue
		}
		var offsets *roaring.Bitmap
		if c := part.GetColumns(); c == nil {
			offsets, err = s.deletedBy(ctx, s.ByID[id], part.GetDeletion())
		} else if len(c.Offsets) == 0 { // too many to record, so any may be gone
			return false, nil
		} else {
			offsets, err = stagedOffsets(s.ByID[id], c.Offsets)
		}
		if err != nil {
			return false, err
		}
		if change, err := table.CompareRows(ctx, older, s, id, offsets, rewritten); err != nil || change != table.RowsUnchanged {
			return false, err
		}
	}
	return true, nil
}
