package upkeep

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/encode"
	"github.com/lakegraft/graft/lance/internal/index"
	"github.com/lakegraft/graft/lance/internal/pb"
)

func init() { index.RegisterTask(copyTask{}) }

// copyTask copies the live rows of a group to one new fragment.
type copyTask struct {
	Fragments []table.Fragment
	// advance reports rows that are copied. It is not sent to another process.
	advance func(rows int64)
}

type copyResult struct {
	// Fragment is an encoded pb.DataFragment without an id, and Files are its data file and sidecars.
	Fragment []byte
	Files    []string
	// Deleted has the offsets that were left out of each old fragment.
	Deleted []*roaring.Bitmap
}

// Run implements index.Task.
func (t copyTask) Run(ctx context.Context, b *index.Builder) (result copyResult, err error) {
	old := make([]*pb.DataFragment, len(t.Fragments))
	for i, f := range t.Fragments {
		old[i] = b.Head.ByID[f.ID]
	}
	result.Deleted, err = b.Head.ReadDeletionsOfEach(ctx, old)
	if err != nil {
		return result, err
	}
	if t.advance == nil {
		t.advance = func(int64) {}
	}
	limits := table.Limits{Bytes: min(encode.DefaultBufferBytes, b.Memory/4/int64(index.Cores()))}
	fragment, files, err := b.Head.CopyFragments(ctx, t.Fragments, limits, b.Written, t.advance)
	if err != nil {
		return result, err
	}
	result.Files = files
	result.Fragment, err = proto.Marshal(fragment)
	return result, err
}
