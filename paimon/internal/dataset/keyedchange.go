package dataset

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/paimon/internal/meta"
)

// changeTrees adds the results of the jobs of a primary-key table. The commit is an APPEND even if
// it removes files, since streaming readers pass over any other.
func (d *draft) changeTrees(ctx context.Context, all []staged) error {
	s := d.base
	if err := d.checkNoJobMissesRecords(ctx); err != nil {
		return err
	}
	for _, work := range all {
		d.written = append(d.written, work.paths()...)
		for _, id := range work.Keyed.Removed {
			g, err := s.group(id)
			if err != nil {
				return err
			}
			if s.entries.unknown != "" {
				return errUnknownField(s.entries.unknown)
			}
			d.removeFile(g.anchor.Entry)
		}
		for i := range work.Files {
			if work.Files[i].Entry.File.SchemaID != s.schema.ID {
				return errSchemaChanged
			}
			d.delta = append(d.delta, &work.Files[i].Entry)
		}
		for i := range work.Keyed.Changelog {
			d.changelog = append(d.changelog, &work.Keyed.Changelog[i].Entry)
		}
		for _, index := range work.Keyed.Hashes {
			if old := s.tree(treeID{index.Entry.Partition, index.Entry.Bucket}).hashes; old != nil {
				d.dropped[old.Name] = true
			}
			d.indexes = append(d.indexes, index.Entry)
		}
		if work.Keyed.Vectors != nil {
			if err := d.replaceVectors(work.Keyed.Vectors); err != nil {
				return err
			}
		}
	}
	return d.checkNoAssigningJob(ctx)
}

func (d *draft) replaceVectors(vectors *treeVectors) error {
	s := d.base
	if old := s.tree(vectors.Tree).vectors; old != nil {
		d.dropped[old.Name] = true
	}
	p, err := s.newPartitionVectors(vectors.Tree.Partition, vectors.Tree.Bucket)
	if err != nil {
		return err
	}
	for name, encoded := range vectors.ByFile {
		p.byFile[name] = roaring.New()
		if err := p.byFile[name].UnmarshalBinary(encoded); err != nil {
			return err
		}
	}
	return d.addVectors(p)
}

// putChangelog makes the manifests of the changelog, if the commit has one.
func (d *draft) putChangelog() error {
	if len(d.changelog) == 0 {
		return nil
	}
	manifests, err := d.putManifests(d.changelog)
	if err != nil {
		return err
	}
	for _, e := range d.changelog {
		d.next.ChangelogRecords += e.File.Rows
	}
	d.next.Changelog, d.next.ChangelogSize, err = addManifestFile(d, meta.Lists, "manifest-list-", manifests)
	return err
}
