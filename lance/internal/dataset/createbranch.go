package dataset

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// CreateBranch implements table.Branched. Lance stores the branch's first manifest and then
// its reference. graft goes the other way: two creates from different versions would both
// store a manifest, and the branch of the winner might then end in that of the loser.
func (t *Table) CreateBranch(ctx context.Context, name string, version uint64) (table.Branch, error) {
	if err := checkNewBranchName(name); err != nil {
		return table.Branch{}, err
	}
	main, parent, err := t.Main(ctx)
	if err != nil {
		return table.Branch{}, err
	}
	origin, err := t.At(ctx, version)
	if err == nil {
		err = origin.checkBranchable(parent)
	}
	if err != nil {
		return table.Branch{}, err
	}
	branch, err := main.branchAt(ctx, name)
	if err != nil {
		return table.Branch{}, err
	}
	root := main.Store()
	ref, err := origin.newBranchFile(ctx, root)
	if err != nil {
		return table.Branch{}, err
	}
	data, err := json.MarshalIndent(ref, "", "  ")
	if err != nil {
		return table.Branch{}, err
	}
	taken := fault.Input("%s already has a branch %q; choose another name, or drop that branch first", root.Path(""), name)
	err = commit.Reference{
		Store: root, Name: refFile(branchesDir, name), Data: data,
		What: fmt.Sprintf("branch %q", name), HowToCheck: "graft branch list shows whether it is there", Taken: taken,
		Check:    func(ctx context.Context) error { return t.checkStays(ctx, origin.Head()) },
		Complete: func(ctx context.Context) error { return origin.publishClone(ctx, branch) },
	}.Create(ctx)
	if err != nil {
		return table.Branch{}, err
	}
	created := ref.describe(name)
	created.Version = origin.Version()
	if !store.IsRemote(root) && origin.SharedWithLanceBefore(lanceResolvesBases) {
		warning := fmt.Sprintf("a Lance before %d wrote this table, and its cleanup removes the branch's files unless it opens the table as %s", lanceResolvesBases, absolute(origin.Store))
		created.Warnings = []string{warning}
	}
	return created, nil
}

func (s *Snapshot) checkBranchable(branch string) error {
	if err := s.Table.checkInPlace(s.manifestFile, branch); err != nil {
		return err
	}
	for _, f := range s.Manifest.Fragments {
		// No base can be given for such a file.
		if f.ExternalRowIds != nil || f.ExternalCreatedAtVersions != nil || f.ExternalLastUpdatedAtVersions != nil {
			return fault.Unsupported("fragment %d of %s keeps its row ids or versions in a file, which a branch cannot share; compact the table first", f.Id, s.Store.Path(""))
		}
	}
	return s.CheckWrite(nil)
}

// newBranchFile returns the reference of a branch that starts at s. root is main's store.
func (s *Snapshot) newBranchFile(ctx context.Context, root store.Store) (*branchFile, error) {
	f := &branchFile{
		ParentBranch: storedBranch(s.branch()), ParentVersion: s.Version(),
		CreateAt: time.Now().Unix(), ManifestSize: len(s.data), Metadata: map[string]string{},
	}
	if f.ParentBranch != nil {
		var parent branchFile
		err := readRef(ctx, root, refFile(branchesDir, s.branch()), &parent, &parent.ParentVersion)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, errNoBranch(root, s.branch())
		}
		if err != nil {
			return nil, err
		}
		if len(parent.Identifier.VersionMapping) == 0 {
			// Lance's cleanup would not know the new branch for a descendant.
			return nil, fault.Unsupported("the branch %q was made by an early Lance, which recorded no identifier for it; make its branches with Lance", s.branch())
		}
		f.Identifier = parent.Identifier
	}
	id := uuid.New()
	f.Identifier.VersionMapping = append(f.Identifier.VersionMapping, [2]any{s.Version(), hex.EncodeToString(id[:])})
	return f, nil
}

// publishClone makes s the first version of a branch, under the number that it has.
func (s *Snapshot) publishClone(ctx context.Context, branch *Table) (err error) {
	var written table.Pending
	var needed []string
	defer func() { commit.Discard(ctx, branch.Store(), written.Take(needed), err) }()
	inUse := fault.Input("%s holds versions already: another writer is making or dropping this branch, or was killed while it did; remove what is left with graft branch drop", branch.Store().Path(""))
	if err := branch.checkEmpty(ctx, inUse); err != nil {
		return err
	}
	d, clone := s.draftClone(branch.branch)
	draft, err := d.finishIn(ctx, branch.Store(), &pb.Transaction{Operation: &pb.Transaction_Clone{Clone: clone}}, &written)
	if err == nil {
		err = commit.CheckAll(ctx, draft.Checks...)
	}
	if err == nil {
		err = commit.Publish(ctx, branch.Log(), table.Head{Version: s.Version() - 1, Name: s.file}, draft)
	}
	if errors.Is(err, table.ErrLostRace) {
		return inUse
	}
	if err != nil {
		return err
	}
	needed = draft.Files
	if draft.After != nil {
		draft.After(ctx)
	}
	return nil
}

// checkEmpty returns inUse if the branch has a version, or the announcement of a drop that
// may yet remove one.
func (t *Table) checkEmpty(ctx context.Context, inUse error) error {
	entries, err := t.Store().List(ctx, VersionsDir)
	if slices.ContainsFunc(entries, func(e store.Entry) bool { return IsAttached(e.Name) || isAnnouncement(e.Name) }) {
		return inUse
	}
	return err
}

// draftClone copies s for a branch. The files that s has in its own folder get a new base.
func (s *Snapshot) draftClone(branch string) (*Draft, *pb.Clone) {
	base := &pb.BasePath{Name: storedBranch(s.branch()), IsDatasetRoot: true, Path: absolute(s.Store)}
	for _, other := range s.Manifest.BasePaths {
		base.Id = max(base.Id, other.Id+1)
	}
	inherit := func(id **uint32) {
		if *id == nil {
			*id = &base.Id
		}
	}
	d := s.NewDraft()
	m := d.Manifest
	m.Version = s.Version()
	m.Branch = &branch
	m.BasePaths = append(slices.Clone(m.BasePaths), base)
	m.ReaderFeatureFlags |= flagBasePaths
	m.WriterFeatureFlags |= flagBasePaths
	for i, shared := range m.Fragments {
		f := proto.CloneOf(shared)
		for _, data := range f.Files {
			inherit(&data.BaseId)
		}
		if f.DeletionFile != nil {
			inherit(&f.DeletionFile.BaseId)
		}
		m.Fragments[i] = f
	}
	for i, shared := range d.Segments {
		d.Segments[i] = proto.CloneOf(shared)
		inherit(&d.Segments[i].BaseId)
	}
	return d, &pb.Clone{IsShallow: true, RefName: base.Name, RefVersion: s.Version(), RefPath: base.Path, BranchName: &branch}
}
