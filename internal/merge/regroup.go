package merge

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// If each of R tasks reads a piece from each of W earlier ones, a cluster makes W × R requests.
// Where that is very many, a round of RegroupTasks comes between them. The readers are cut into
// bands, and each band's pieces into tiles that fit a task:
//
//	            readers
//	         band 0   band 1
//	writers  0 0 0    2 2 2     A writer stores its pieces by reader, so a tile reads
//	         0 0 0    2 2 2     one range of each of its writers.
//	         1 1 1    3 3 3     It stores them by reader too, so a reader reads one range
//	         1 1 1    3 3 3     of each tile of its band.
//
// With b bands and K tiles that makes W × b + R × K / b requests, for one more copy of the pieces.

// defaultRegroupAbove is about three seconds' worth of the reads that S3 serves under one prefix.
// Fewer do not pay for a further round.
const defaultRegroupAbove = 16 << 10

// regroupInputs regroups what some tasks gather from an earlier round, if that pays.
func (c *coordinator) regroupInputs(ctx context.Context, j *task.Job, tasks []task.Task) error {
	if !c.Distributed {
		return nil
	}
	var readers [][]*exchange.Ref
	for _, t := range tasks {
		if gatherer, ok := t.(task.Gatherer); ok {
			readers = append(readers, gatherer.Gathered())
		}
	}
	return c.regroup(ctx, j, readers)
}

// regroupLists does the same for lists whose segments were written by different tasks.
func (c *coordinator) regroupLists(ctx context.Context, j *task.Job, lists []task.PairList) error {
	if !c.Distributed {
		return nil
	}
	readers := make([][]*exchange.Ref, len(lists))
	for i, list := range lists {
		for k := range list.Segments {
			readers[i] = append(readers[i], &list.Segments[k].Ref)
		}
	}
	return c.regroup(ctx, j, readers)
}

// regroup replaces the pieces of each reader by copies that are adjacent, if there are many, and
// if that at least halves the requests.
func (c *coordinator) regroup(ctx context.Context, j *task.Job, readers [][]*exchange.Ref) error {
	pieces := slices.Concat(readers...)
	if len(pieces) <= c.RegroupAbove {
		return nil
	}
	tiles := c.cutTiles(j, readers)
	before, after := 0, 0
	for _, own := range readers {
		before += exchange.CountRequests(valuesOf(own), j.ReadAheadBytes())
	}
	for _, t := range tiles {
		after += j.CountRequests(&t.RegroupTask) + t.readsAfterwards(j)
	}
	if before <= c.RegroupAbove || 2*after > before {
		return nil
	}
	tasks := make([]task.Task, len(tiles))
	for i, t := range tiles {
		tasks[i] = &t.RegroupTask
	}
	results, err := c.run(ctx, j, "regrouping", tasks)
	for i, r := range results {
		for k, ref := range r.Routed {
			*pieces[tiles[i].Ranks[k]] = ref
		}
	}
	return err
}

// tile is a task whose ranks count the pieces of all readers, one reader after another.
type tile struct {
	task.RegroupTask
	// readerBytes has the size of each reader's pieces in it.
	readerBytes map[int]int64
}

// readsAfterwards estimates the requests that the readers make for the tile's copies.
func (t *tile) readsAfterwards(j *task.Job) (requests int) {
	for _, bytes := range t.readerBytes {
		requests += int(1 + bytes/exchange.RequestBytes(j.ReadAheadBytes()))
	}
	return requests
}

// wantedPiece is a piece of one reader.
type wantedPiece struct {
	exchange.Ref
	reader, rank int
	// progress is how far through its pieces the reader is then, from 0 to 1.
	progress float64
}

// cutTiles makes at least as many tiles as memory demands, and enough to keep some workers busy.
func (c *coordinator) cutTiles(j *task.Job, readers [][]*exchange.Ref) (tiles []*tile) {
	const plenty = 64 // of tiles, each of which adds requests
	var bytes int64
	writers := 0
	for _, own := range readers {
		writers = max(writers, len(own))
		for _, ref := range own {
			bytes += ref.Bytes
		}
	}
	count := max(1+bytes/j.TaskBytes, int64(min(c.Workers, plenty)))
	bands := int(math.Round(math.Sqrt(float64(len(readers)) * float64(count) / float64(writers))))
	bands = max(1, min(bands, len(readers), int(count)))
	rank := 0
	for band := range bands {
		var pieces []wantedPiece
		for reader := len(readers) * band / bands; reader < len(readers)*(band+1)/bands; reader++ {
			for i, ref := range readers[reader] {
				pieces = append(pieces, wantedPiece{*ref, reader, rank, float64(i) / float64(len(readers[reader]))})
				rank++
			}
		}
		sortByWriter(pieces)
		tiles = append(tiles, cutBand(pieces, min(j.TaskBytes, bytes/count*9/8))...)
	}
	return tiles
}

// sortByWriter brings together the pieces that one task has stored side by side, and puts these
// runs in the order in which they are read. That is not the order of their objects, whose names
// are random, and each of which can hold the output of several tasks.
func sortByWriter(pieces []wantedPiece) {
	slices.SortFunc(pieces, func(a, b wantedPiece) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Offset, b.Offset))
	})
	for i := 1; i < len(pieces); i++ {
		previous, p := &pieces[i-1], &pieces[i]
		if p.Object == previous.Object && p.Offset == previous.Offset+previous.Bytes && p.reader >= previous.reader {
			p.progress = previous.progress
		}
	}
	slices.SortStableFunc(pieces, func(a, b wantedPiece) int { return cmp.Compare(a.progress, b.progress) })
}

// cutBand cuts pieces into tiles of at most so many bytes, or else of one piece.
func cutBand(pieces []wantedPiece, most int64) (tiles []*tile) {
	var filled int64
	for i, p := range pieces {
		if i == 0 || filled+p.Bytes > most {
			tiles = append(tiles, &tile{readerBytes: map[int]int64{}})
			filled = 0
		}
		last := tiles[len(tiles)-1]
		last.Pieces = append(last.Pieces, p.Ref)
		last.Ranks = append(last.Ranks, p.rank)
		last.readerBytes[p.reader] += p.Bytes
		filled += p.Bytes
	}
	return tiles
}

func valuesOf(pointers []*exchange.Ref) []exchange.Ref {
	refs := make([]exchange.Ref, len(pointers))
	for i, ref := range pointers {
		refs[i] = *ref
	}
	return refs
}
