package diff

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// sink takes a batch of equally long columns.
type sink func([]arrow.Array) error

// part is what both sides have of some keys.
type part [2][]exchange.Ref

const (
	// bytesPerRow is what a join needs for a row, beside its values.
	bytesPerRow = keys.BytesPerKey + 48
	maxParts    = 4096
)

func (d *differ) run(ctx context.Context, emit sink) (err error) {
	defer fault.Recover(&err)
	found, err := d.suspects(ctx)
	if err != nil {
		return err
	}
	switch { // nothing to pair
	case len(found[before]) == 0:
		return d.read(ctx, after, found[after], func(rows []arrow.Array) error { return emit(d.inserts(rows)) })
	case len(found[after]) == 0:
		return d.read(ctx, before, found[before], func(rows []arrow.Array) error { return emit(d.deletes(rows)) })
	}
	// A quarter each for what waits and for the part being joined; the rest is for
	// readers and garbage.
	room := max(d.Memory/4, 1)
	waiting := exchange.NewLocal(room, d.TempDir)
	defer waiting.Close()
	var whole part
	var bytes int64
	for side := range d.sides {
		err := d.read(ctx, side, found[side], func(rows []arrow.Array) error {
			ref, err := waiting.Put(ctx, rows)
			whole[side], bytes = append(whole[side], ref), bytes+ref.Bytes+bytesPerRow*int64(ref.Rows)
			return err
		})
		if err != nil {
			return err
		}
	}
	parts := []part{whole}
	if bytes > room {
		parts, err = d.split(ctx, waiting, whole, int(min(1+bytes/room, maxParts)))
		if err != nil {
			return err
		}
	}
	for _, p := range parts {
		j := &join{differ: d}
		for side, refs := range p {
			for _, ref := range refs {
				rows, err := waiting.Get(ctx, ref)
				if err != nil {
					return err
				}
				j.batches[side] = append(j.batches[side], rows)
			}
			waiting.Drop(refs...)
		}
		if err := j.run(ctx, emit); err != nil {
			return err
		}
	}
	return nil
}

// split cuts a part into n by the hash of the key.
func (d *differ) split(ctx context.Context, waiting exchange.Exchange, whole part, n int) ([]part, error) {
	parts, encode := make([]part, n), d.encoder()
	for side, refs := range whole {
		for _, ref := range refs {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			batch, err := waiting.Get(ctx, ref)
			if err != nil {
				return nil, err
			}
			waiting.Drop(ref)
			encoded, err := encode(batch)
			if err != nil {
				return nil, err
			}
			members := make([][]uint32, n)
			for row, hash := range encoded.Hashes {
				p := keys.Partition(hash, n)
				members[p] = append(members[p], uint32(row))
			}
			for p, rows := range members {
				if len(rows) == 0 {
					continue
				}
				piece, err := column.TakeAll(batch, rows)
				if err == nil {
					ref, err = waiting.Put(ctx, piece)
				}
				if err != nil {
					return nil, err
				}
				parts[p][side] = append(parts[p][side], ref)
			}
		}
	}
	return parts, nil
}

// encoder returns a function whose keys last until its next call. NULL equals NULL.
func (d *differ) encoder() func(batch []arrow.Array) (keys.Batch, error) {
	var parts []keys.Part
	for _, c := range d.columns {
		if c.key {
			parts = append(parts, keys.Part{Type: c.plain.Type, NullSafe: c.index[after] >= 0})
		}
	}
	encoder := keys.NewEncoder(parts, 0)
	return func(batch []arrow.Array) (keys.Batch, error) {
		var key []arrow.Array
		for i, c := range d.columns {
			if c.key {
				key = append(key, batch[i])
			}
		}
		return encoder.Encode(key)
	}
}
