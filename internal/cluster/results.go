package cluster

import (
	"context"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/work"
)

// saveResults keeps a copy, in the folder, of the results of a bundle that has put files
// in the table. Ray drops the output of a task that is cancelled as it ends, and the
// coordinator would not know what to remove.
func (b *bundle) saveResults(ctx context.Context, folder store.Store, results []work.Result) error {
	if len(work.FilesOf(results)) == 0 {
		return nil
	}
	data, err := Encode(output{Results: results})
	if err != nil {
		return err
	}
	return folder.Replace(ctx, b.ResultFile, data)
}

// savedResults returns nothing if none can be read. A cleanup finds any files then.
func (b *bundle) savedResults(ctx context.Context, folder store.Store) output {
	var out output
	if data, err := store.ReadAll(context.WithoutCancel(ctx), folder, b.ResultFile); err != nil || Decode(data, &out) != nil {
		return output{}
	}
	return out
}
