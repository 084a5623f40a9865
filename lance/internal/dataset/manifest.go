package dataset

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// A manifest file is up to three messages, each after its u32 length, and a
// footer. Integers are little-endian.
//
//	IndexSection   if there are indexes; Manifest.index_section is its offset
//	Transaction    Manifest.transaction_section is its offset
//	Manifest
//	footer         u64 offset of the Manifest, u16 0, u16 2, "LANC"
const (
	manifestFooter = "\x00\x00\x02\x00LANC"
	footerSize     = 8 + len(manifestFooter)
)

// The folders of a table.
const (
	VersionsDir     = "_versions"
	transactionsDir = "_transactions"
	deletionsDir    = "_deletions"
	indicesDir      = "_indices"
	dataDir         = "data"
)

// naming is how a table names its manifests.
type naming uint8

const (
	descending naming = iota // 2^64-1-version in 20 digits, so that the newest sorts first
	plain                    // the version
)

func (n naming) file(version uint64) string {
	if n == plain {
		return fmt.Sprintf("%s/%d.manifest", VersionsDir, version)
	}
	return fmt.Sprintf("%s/%020d.manifest", VersionsDir, math.MaxUint64-version)
}

// parseName gives false for anything but an attached version's manifest.
func parseName(name string) (version uint64, n naming, ok bool) {
	digits, ok := strings.CutSuffix(name, ".manifest")
	version, err := strconv.ParseUint(digits, 10, 64)
	if len(digits) == 20 {
		return math.MaxUint64 - version, descending, ok && err == nil
	}
	return version, plain, ok && err == nil
}

// listVersions returns the versions that a table has, oldest first.
func listVersions(ctx context.Context, s store.Store) (versions []uint64, scheme naming, err error) {
	entries, err := s.List(ctx, VersionsDir)
	if err != nil {
		return nil, 0, err
	}
	return versionsIn(s, entries)
}

// listNewest is listVersions, but may leave out all but the last version. With
// descending names that one is on the first page of a listing.
func listNewest(ctx context.Context, s store.Store) ([]uint64, naming, error) {
	const page = 16
	entries, more, err := s.ListFirst(ctx, VersionsDir, page)
	if err != nil {
		return nil, 0, err
	}
	versions, scheme, err := versionsIn(s, entries)
	if err == nil && more && (len(versions) == 0 || scheme == plain) {
		return listVersions(ctx, s)
	}
	return versions, scheme, err
}

func versionsIn(s store.Store, entries []store.Entry) (versions []uint64, scheme naming, err error) {
	for _, e := range entries {
		version, n, ok := parseName(e.Name)
		if !ok {
			continue
		}
		if len(versions) > 0 && n != scheme {
			return nil, 0, fault.Damaged("%s mixes two ways of naming manifests; finish the migration with Lance's migrate_manifest_paths_v2", s.Path(VersionsDir))
		}
		versions, scheme = append(versions, version), n
	}
	slices.Sort(versions)
	return versions, scheme, nil
}

// manifestFile is the content of one manifest.
type manifestFile struct {
	name     string // for messages
	data     []byte
	manifest *pb.Manifest
	indices  []*pb.IndexMetadata
}

func parseManifest(name string, data []byte) (*manifestFile, error) {
	f := &manifestFile{name: name, data: data, manifest: &pb.Manifest{}}
	if len(data) < footerSize || string(data[len(data)-4:]) != "LANC" {
		return nil, fault.Damaged("%s is cut short or is no manifest; restore it from a backup", name)
	}
	if err := f.section(binary.LittleEndian.Uint64(data[len(data)-footerSize:]), f.manifest); err != nil {
		return nil, err
	}
	if at := f.manifest.IndexSection; at != nil {
		var section pb.IndexSection
		if err := f.section(*at, &section); err != nil {
			return nil, err
		}
		f.indices = section.Indices
	}
	return f, nil
}

func (f *manifestFile) errMisnamed() error {
	return fault.Damaged("%s says that it is version %d; restore it from a backup", f.name, f.manifest.Version)
}

func (f *manifestFile) section(offset uint64, into proto.Message) error {
	body := f.data[:len(f.data)-footerSize]
	if offset < uint64(len(body)) && len(body[offset:]) >= 4 {
		rest, size := body[offset+4:], binary.LittleEndian.Uint32(body[offset:])
		if uint64(size) <= uint64(len(rest)) && proto.Unmarshal(rest[:size], into) == nil {
			return nil
		}
	}
	return fault.Damaged("%s is damaged at offset %d; restore it from a backup", f.name, offset)
}

// encodeManifest lays out a manifest file, and sets the offsets in m.
func encodeManifest(m *pb.Manifest, indices []*pb.IndexMetadata, transaction []byte) (data []byte, err error) {
	add := func(message []byte) *uint64 {
		offset := uint64(len(data))
		if len(message) > math.MaxInt32 {
			err = fault.Unsupported("the manifest would be larger than 2 GiB; compact the table")
		}
		data = append(binary.LittleEndian.AppendUint32(data, uint32(len(message))), message...)
		return &offset
	}
	m.IndexSection = nil
	if len(indices) > 0 {
		section, err := proto.Marshal(&pb.IndexSection{Indices: indices})
		if err != nil {
			return nil, err
		}
		m.IndexSection = add(section)
	}
	// A table that an older Lance writes to keeps the field that it reads.
	m.TransactionSection = add(transaction)
	if m.OldTransactionSection != nil {
		m.OldTransactionSection = m.TransactionSection
	}
	body, marshalErr := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if marshalErr != nil {
		return nil, marshalErr
	}
	offset := add(body)
	return append(binary.LittleEndian.AppendUint64(data, *offset), manifestFooter...), err
}
