package dataset

import (
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// blobColumn reads a BLOB column of a group, by value or by reference.
type blobColumn struct {
	*blobLocator
	field       schema.Field
	rows        int64
	byReference bool
}

func (r *reader) openBlobs(f schema.Field, byReference bool) (*blobColumn, error) {
	if d, at := r.group.fileWith(f.ID); at >= 0 {
		return nil, fault.Unsupported("%s has descriptors for the BLOB column %q, which graft cannot read; use the other columns", d.File.Name, f.Name)
	}
	return &blobColumn{r.snapshot.newBlobLocator(r.ctx, r.group, r.group.blobFiles(f.ID)), f, r.group.rows, byReference}, nil
}

func (c *blobColumn) read(start int64, n, limit int) (arrow.Array, error) {
	return c.take(consecutive(start, n), c.rows, limit)
}

func (c *blobColumn) take(offsets []uint32, _ int64, limit int) (arrow.Array, error) {
	values, _, err := c.locate(offsets)
	if err != nil {
		return nil, err
	}
	reading := blob.Reading{Access: c.snapshot.blobRules().Access, ByReference: c.byReference}
	if len(offsets) > 1 {
		reading.BatchBytes = int64(limit)
	}
	blobs, err := reading.Array(c.ctx, c.field.Arrow(), values)
	return blobs, fault.Wrap(fmt.Sprintf("%s, column %q", c.snapshot.store.Path(""), c.field.Name), err)
}

// bytes also counts the payloads that have been replaced.
func (c *blobColumn) bytes() (bytes int64) {
	const referenceBytes = 256
	for _, d := range c.files {
		bytes += d.File.Size
	}
	if c.byReference {
		return min(bytes, referenceBytes*c.rows)
	}
	return bytes
}

// needs is empty, since package blob reads ahead by itself.
func (c *blobColumn) needs(store.Selection) []store.Need { return nil }

func (c *blobColumn) close() {}

// blobOpenings lists the reads of the indexes of a column's blob files.
func (r *reader) blobOpenings(f schema.Field) (needs []store.Need) {
	for _, d := range r.group.blobFiles(f.ID) {
		needs = append(needs, store.Need{Bytes: store.OpeningBytes(d.File.Size), Find: func() { _, _ = r.snapshot.openBlobFile(r.ctx, d) }})
	}
	return needs
}

// verifyBlobFiles holds each record of the blob files that start in a group against its checksum.
func (s *Snapshot) verifyBlobFiles(ctx context.Context, g *group, f *table.Findings) error {
	for _, d := range g.blobs {
		if d.first() < g.first {
			continue
		}
		if err := f.Note(s.verifyBlobFile(ctx, d)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Snapshot) verifyBlobFile(ctx context.Context, d dataFile) error {
	f, err := s.openBlobFile(ctx, d)
	if err != nil {
		return err
	}
	file, where, err := s.openData(ctx, d.Entry)
	if err != nil {
		return err
	}
	defer file.Close()
	return (&openFile{where: where}).explain(f.Check(untilDone{ctx, io.NewSectionReader(file, 0, d.File.Size)}))
}

// untilDone is a reader that fails once its context has ended.
type untilDone struct {
	ctx context.Context
	io.Reader
}

func (r untilDone) Read(data []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(data)
}
