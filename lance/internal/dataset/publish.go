package dataset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// draft is the version after base, before it is published. Its manifest and
// indices share their elements with base: replace those, never change them.
type draft struct {
	base *Snapshot
	// origin is the version that the draft began as a copy of: base, unless it is a restore.
	origin   *Snapshot
	manifest *pb.Manifest
	indices  []*pb.IndexMetadata
	commitID string
	// written names the files that were made for this version.
	written []string
	// confirm, if set, is a last check, made once a cleanup can see the transaction.
	confirm func(context.Context) error
}

// newDraft carries everything over, except what describes one version alone.
// That may be true of a field that graft does not know, so like Lance it drops
// those: a field that a writer must keep comes with a feature flag.
func (s *Snapshot) newDraft() *draft {
	m := shallowCopy(s.manifest)
	m.Fragments = slices.Clone(m.Fragments)
	m.Version, m.VersionAuxData, m.Tag, m.TransactionFile = s.Version()+1, 0, "", ""
	for _, f := range m.Fragments {
		if m.MaxFragmentId == nil || uint64(*m.MaxFragmentId) < f.Id {
			m.MaxFragmentId = new(uint32(f.Id))
		}
	}
	return &draft{base: s, origin: s, manifest: m, indices: slices.Clone(s.indices)}
}

func shallowCopy(from *pb.Manifest) *pb.Manifest {
	m := &pb.Manifest{}
	from.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		m.ProtoReflect().Set(field, value)
		return true
	})
	return m
}

func (d *draft) nextFragmentID() (uint64, error) {
	id := uint32(0)
	if last := d.manifest.MaxFragmentId; last != nil {
		if *last >= math.MaxUint32-1 {
			return 0, fault.Unsupported("the table has used up its fragment ids; copy it to a new table")
		}
		id = *last + 1
	}
	d.manifest.MaxFragmentId = &id
	return uint64(id), nil
}

// publish makes the draft the table's newest version, or fails with
// table.ErrLostRace. Only after fault.ErrUnknown can a failure have committed.
func (d *draft) publish(ctx context.Context, t *pb.Transaction) (uint64, error) {
	if err := d.updateCommitIDs(ctx); err != nil {
		return 0, err
	}
	s, m, now := d.base, d.manifest, time.Now()
	t.ReadVersion, t.Uuid = s.Version(), uuid.NewString()
	transaction, err := proto.MarshalOptions{Deterministic: true}.Marshal(t)
	if err != nil {
		return 0, err
	}
	record := fmt.Sprintf("%d-%s.txn", t.ReadVersion, t.Uuid)
	if m.WriterFeatureFlags&flagNoTxnFiles == 0 {
		m.TransactionFile = record
	}
	m.Timestamp = &pb.Instant{Seconds: now.Unix(), Nanos: int32(now.Nanosecond())}
	m.WriterVersion = s.nextWriter()
	refreshFlags(m)
	data, err := encodeManifest(m, d.indices, transaction)
	if err != nil {
		return 0, err
	}
	// The next name can also be free because a cleanup has removed that version.
	// The record, written before the check, keeps one from doing so afterwards.
	record = transactionsDir + "/" + record
	if err = store.WriteAll(ctx, s.store, record, transaction); err == nil {
		err = d.checkBase(ctx)
	}
	if err == nil && d.confirm != nil {
		err = d.confirm(ctx)
	}
	if err == nil {
		err = ctx.Err()
	}
	// From here on an interrupt must not leave the outcome in doubt.
	ctx = context.WithoutCancel(ctx)
	if err == nil {
		err = s.putManifest(ctx, data, t.Uuid)
	}
	if (err != nil || m.TransactionFile == "") && !errors.Is(err, fault.ErrUnknown) {
		_ = s.store.Delete(ctx, record)
	}
	if err != nil {
		return 0, err
	}
	_ = updateHint(ctx, s.store, m.Version)
	return m.Version, nil
}

// hintFile gives Lance a version from which to look for the newest.
const hintFile = VersionsDir + "/latest_version_hint.json"

// updateHint points the hint at a version. On S3 it removes the hint instead: Lance
// never updates one there, and expires no version above it.
func updateHint(ctx context.Context, root store.Store, version uint64) error {
	if isRemote(root) {
		return root.Delete(ctx, hintFile)
	}
	return root.Replace(ctx, hintFile, fmt.Appendf(nil, `{"version":%d}`, version))
}

func isRemote(root store.Store) bool { return strings.Contains(root.Path(""), "://") }

// checkBase makes sure that the base is still the table's newest version, and that
// the new files are still there. Its requests all run at once, because any wait here
// gives other writers time to commit first.
func (d *draft) checkBase(ctx context.Context) error {
	s := d.base
	written := d.written
	if isRemote(s.store) {
		// Whatever removes files takes the earliest ones too.
		written = written[:min(len(written), requestsAtOnce)]
	}
	checks := []func(context.Context) error{s.checkNewest, s.checkSameTable}
	for _, name := range written {
		checks = append(checks, func(ctx context.Context) error { return s.checkWritten(ctx, name) })
	}
	// A lost race can explain the failure of a later check, and so must come first.
	failures := make([]error, len(checks))
	err := pool.Run(ctx, 2+requestsAtOnce, len(checks), func(ctx context.Context, _, i int) error {
		failures[i] = checks[i](ctx)
		return nil
	})
	return cmp.Or(err, cmp.Or(failures...))
}

func (s *Snapshot) checkSameTable(ctx context.Context) error {
	if s.Version() == 0 {
		return nil
	}
	same, err := s.inFolder(ctx, s)
	if err == nil && !same {
		return table.ErrLostRace
	}
	return err
}

func (s *Snapshot) checkNewest(ctx context.Context) error {
	versions, _, err := listNewest(ctx, s.store)
	switch {
	case err != nil:
		return err
	case len(versions) == 0 && s.Version() > 0:
		return fault.Conflict("%s was removed while graft was changing it", s.store.Path(""))
	case len(versions) > 0 && versions[len(versions)-1] != s.Version():
		return s.lostRace()
	}
	return nil
}

func (s *Snapshot) lostRace() error {
	if s.Version() == 0 {
		return errExists(s.store)
	}
	return table.ErrLostRace
}

func (s *Snapshot) putManifest(ctx context.Context, data []byte, id string) error {
	err := table.PutVersion(ctx, s.store, s.naming.file(s.Version()+1), data, s.Version()+1, id)
	if errors.Is(err, table.ErrLostRace) {
		return s.lostRace()
	}
	return err
}
