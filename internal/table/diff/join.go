package diff

import (
	"cmp"
	"context"
	"hash/maphash"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/arrays/text"
)

// join pairs the rows of one part. Of the rows that share a key, equal ones cancel
// out first, so that a mere move never shows. The others are paired in order.
type join struct {
	*differ
	batches [2][][]arrow.Array
	old     []*column.Chunks // by column
	states  [][]state        // of the old rows, by batch
}

// state links an old row into the list of those of its key.
type state struct {
	// next is the following row of the key, and free, in the key's first row, the
	// first that may be unpaired.
	next, free column.Pick
	paired     bool
}

var (
	none = column.Pick{Chunk: math.MaxUint32}
	// cancelled stands for the partner of a new row that has not changed.
	cancelled = column.Pick{Chunk: math.MaxUint32, Row: 1}
)

func (j *join) state(p column.Pick) *state { return &j.states[p.Chunk][p.Row] }

func (j *join) run(ctx context.Context, emit sink) error {
	for c, compared := range j.columns {
		arrays := make([]arrow.Array, len(j.batches[before]))
		for b, batch := range j.batches[before] {
			arrays[b] = batch[c]
		}
		j.old = append(j.old, column.NewChunks(compared.plain.Type, arrays))
	}
	firsts, err := j.match(ctx)
	if err != nil {
		return err
	}
	j.link(firsts[before])
	j.cancelRepeats(firsts)
	for b, batch := range j.batches[after] {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := j.pair(batch, firsts[after][b], emit); err != nil {
			return err
		}
	}
	for b, batch := range j.batches[before] {
		var left []uint32
		for row, s := range j.states[b] {
			if !s.paired {
				left = append(left, uint32(row))
			}
		}
		if err := emitRows(batch, left, j.deletes, emit); err != nil {
			return err
		}
	}
	return nil
}

// match returns, for every row of both sides, the first old row of its key, or none.
func (j *join) match(ctx context.Context) (firsts [2][][]column.Pick, err error) {
	runs := make([]keys.Run, len(j.batches[before]))
	for b, batch := range j.batches[before] {
		runs[b].Block = uint32(b)
		runs[b].Batch, err = j.encoder()(batch)
		if err != nil { // an encoder reuses its memory
			return firsts, err
		}
	}
	known, err := keys.Build(ctx, keys.First, runs, 1)
	if err != nil {
		return firsts, err
	}
	var hits []keys.Hit
	probe := func(side int, encoded *keys.Batch) {
		first := slices.Repeat([]column.Pick{none}, len(encoded.Hashes))
		hits, _ = known.Probe(encoded, keys.Cursor{}, hits[:0], len(first)+1, nil)
		for _, hit := range hits {
			first[hit.Row] = hit.Position
		}
		firsts[side] = append(firsts[side], first)
	}
	for b := 0; b < len(runs) && ctx.Err() == nil; b++ {
		probe(before, &runs[b].Batch)
	}
	encode := j.encoder()
	for _, batch := range j.batches[after] {
		encoded, err := encode(batch)
		if err = cmp.Or(ctx.Err(), err); err != nil {
			return firsts, err
		}
		probe(after, &encoded)
	}
	return firsts, ctx.Err()
}

func (j *join) link(firsts [][]column.Pick) {
	for _, first := range firsts {
		j.states = append(j.states, slices.Repeat([]state{{next: none, free: none}}, len(first)))
	}
	for b, first := range slices.Backward(firsts) {
		for row, head := range slices.Backward(first) {
			j.states[b][row].next, j.state(head).free = j.state(head).free, column.Pick{Chunk: uint32(b), Row: uint32(row)}
		}
	}
}

// cancelRepeats cancels the equal rows of the keys that either side has twice.
func (j *join) cancelRepeats(firsts [2][][]column.Pick) {
	met := make([][]uint8, len(j.states)) // new rows by key, counted up to 2
	for b, states := range j.states {
		met[b] = make([]uint8, len(states))
	}
	for _, first := range firsts[after] {
		for _, head := range first {
			if head != none {
				met[head.Chunk][head.Row] = min(met[head.Chunk][head.Row]+1, 2)
			}
		}
	}
	seed, waiting := maphash.MakeSeed(), map[uint64][]column.Pick{} // old rows, by the hash of their text
	for side, batches := range j.batches {
		for b, batch := range batches {
			hash := rowHasher(seed, batch)
			for row, head := range firsts[side][b] {
				if head == none || met[head.Chunk][head.Row] < 2 && j.state(head).next == none {
					continue
				}
				h := hash(row)
				if side == before {
					waiting[h] = append(waiting[h], column.Pick{Chunk: uint32(b), Row: uint32(row)})
					continue
				}
				equal := func(p column.Pick) bool {
					return column.IdenticalRows(j.batches[before][p.Chunk], int(p.Row), batch, row)
				}
				if i := slices.IndexFunc(waiting[h], equal); i >= 0 {
					list := waiting[h]
					j.state(list[i]).paired, firsts[after][b][row] = true, cancelled
					list[i], waiting[h] = list[0], list[1:]
				}
			}
		}
	}
}

func rowHasher(seed maphash.Seed, batch []arrow.Array) func(row int) uint64 {
	var formats []text.Formatter
	var buffer []byte
	return func(row int) uint64 {
		for _, a := range batch[len(formats):] {
			formats = append(formats, text.FormatJSON(a))
		}
		buffer = buffer[:0]
		for _, format := range formats {
			buffer = append(format(buffer, row), ',')
		}
		return maphash.Bytes(seed, buffer)
	}
}

// pair emits the updates and the inserts of a batch of new rows.
func (j *join) pair(batch []arrow.Array, firsts []column.Pick, emit sink) error {
	var inserted, matched []uint32
	var partners []column.Pick
	for row, head := range firsts {
		if head == cancelled {
			continue
		}
		if partner := j.claim(head); partner == none {
			inserted = append(inserted, uint32(row))
		} else {
			matched, partners = append(matched, uint32(row)), append(partners, partner)
		}
	}
	if err := j.compare(batch, matched, partners, emit); err != nil {
		return err
	}
	return emitRows(batch, inserted, j.inserts, emit)
}

// claim takes the next unpaired old row of a key, or returns none.
func (j *join) claim(head column.Pick) column.Pick {
	if head == none {
		return none
	}
	key := j.state(head)
	for key.free != none && j.state(key.free).paired {
		key.free = j.state(key.free).next
	}
	if key.free != none {
		j.state(key.free).paired = true
	}
	return key.free
}

// compare emits those of rows that differ from their partners.
func (j *join) compare(batch []arrow.Array, rows []uint32, partners []column.Pick, emit sink) error {
	// pair returns the new columns of some rows, and then the old ones.
	pair := func(from, to int) ([]arrow.Array, error) {
		both, err := column.TakeAll(batch, rows[from:to])
		for c := 0; err == nil && c < len(batch); c++ {
			var old arrow.Array
			old, err = j.old[c].Gather(partners[from:to])
			both = append(both, old)
		}
		return both, err
	}
	return column.InBatches(len(rows), len(rows), pair, func(both []arrow.Array) error {
		return j.emitUpdates(both, emit)
	})
}

// emitUpdates emits the rows in which the first half of some columns differs from the second.
func (j *join) emitUpdates(both []arrow.Array, emit sink) error {
	columns := len(both) / 2
	differs := make([]bool, both[0].Len())
	for c := range columns {
		column.MarkDifferent(both[columns+c], both[c], differs)
	}
	var updated []uint32
	for row, yes := range differs {
		if yes {
			updated = append(updated, uint32(row))
		}
	}
	updates := func(both []arrow.Array) []arrow.Array {
		return j.result("update", both[columns:], both[:columns])
	}
	return emitRows(both, updated, updates, emit)
}

func emitRows(batch []arrow.Array, rows []uint32, layout func([]arrow.Array) []arrow.Array, emit sink) error {
	if len(rows) == 0 {
		return nil
	}
	taken, err := column.TakeAll(batch, rows)
	if err != nil {
		return err
	}
	return emit(layout(taken))
}
