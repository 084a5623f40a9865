package dataset

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lakegraft/graft/internal/base/fault"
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

// finish encodes the manifest, and stores the record of the transaction.
func (d *draft) finish(ctx context.Context, t *pb.Transaction, written *table.Pending) (table.Draft, error) {
	if err := d.base.CheckWrite(nil); err != nil {
		return table.Draft{}, err
	}
	if err := d.updateCommitIDs(ctx); err != nil {
		return table.Draft{}, err
	}
	s, m, now := d.base, d.manifest, time.Now()
	t.ReadVersion, t.Uuid = s.Version(), uuid.NewString()
	transaction, err := proto.MarshalOptions{Deterministic: true}.Marshal(t)
	if err != nil {
		return table.Draft{}, err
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
		return table.Draft{}, err
	}
	record = transactionsDir + "/" + record
	written.Add(record)
	if err := store.WriteAll(ctx, s.store, record, transaction); err != nil {
		return table.Draft{}, err
	}

	next := table.Draft{Data: data, ID: t.Uuid, Files: d.written, Probes: d.written}
	if m.TransactionFile != "" {
		next.Files = append([]string{record}, d.written...)
	}
	if store.IsRemote(s.store) {
		// Whatever removes files takes the earliest ones too.
		next.Probes = d.written[:min(len(d.written), requestsAtOnce)]
	}
	if s.Version() == 0 {
		next.Checks = []table.Check{s.checkNoPaimon}
		next.Explain = s.explainCreate
	}
	next.After = func(ctx context.Context) { _ = updateHint(ctx, s.store, m.Version) }
	return next, nil
}

// draftReservation makes a version that only takes fragment ids, with which it fills ids.
func (s *Snapshot) draftReservation(ctx context.Context, ids []uint64, written *table.Pending) (_ table.Draft, err error) {
	d := s.newDraft()
	for i := range ids {
		ids[i], err = d.nextFragmentID()
		if err != nil {
			return table.Draft{}, err
		}
	}
	return d.finish(ctx, &pb.Transaction{Operation: &pb.Transaction_ReserveFragments{ReserveFragments: &pb.ReserveFragments{NumFragments: uint32(len(ids))}}}, written)
}
