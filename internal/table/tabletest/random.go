package tabletest

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
)

// Record is a row of RecordColumns. A value is nil, an int or a string.
type Record [5]any

// RecordColumns is the columns of random rows, for SchemaOf.
const RecordColumns = "k:int64,name:string,n:int64,note:string,ts:int64"

const (
	ColK = iota
	ColName
	ColN
	ColNote
	ColTS
)

// Dice makes random rows and choices.
type Dice struct{ *rand.Rand }

// Pick returns one of the options.
func Pick[T any](d Dice, options ...T) T { return options[d.IntN(len(options))] }

// Records makes n rows, with about so many different keys.
func (d Dice) Records(n, keys int) []Record {
	orNull := func(value any) any { return Pick(d, value, value, value, value, value, value, value, nil) }
	records := make([]Record, n)
	for i := range records {
		name := strings.Repeat("é", d.IntN(2)*20) + fmt.Sprint(d.IntN(keys/2+1))
		records[i] = Record{orNull(d.IntN(keys)), orNull(name), orNull(d.IntN(10)), orNull(Pick(d, "a", "b", "")), orNull(d.IntN(6))}
	}
	return records
}

func (d Dice) Source(t *testing.T, records []Record) graft.Source {
	return SourceOf(t, SchemaOf(RecordColumns), d.Batches(t, records)...)
}

// Batches cuts records into batches of random sizes, empty ones too.
func (d Dice) Batches(t *testing.T, records []Record) (batches []arrow.RecordBatch) {
	schema := SchemaOf(RecordColumns)
	for len(records) > 0 {
		rows := make([]string, min(len(records), Pick(d, 0, 1, 7, 40, 1000)))
		for i := range rows {
			rows[i] = string(Must(json.Marshal(records[i]))(t))
		}
		batches, records = append(batches, BatchOf(t, schema, rows...)), records[len(rows):]
	}
	return batches
}

// Upkeep may index one of some columns of a Lance table, update its indexes or compact it.
func (d Dice) Upkeep(f Fixture, columns ...string) {
	switch ctx := context.Background(); d.IntN(8) {
	case 0, 1:
		Must(f.CreateIndex(ctx, Pick(d, columns...), lance.IndexOptions{Type: Pick(d, "btree", "bitmap"), Replace: true}))(f.T)
	case 2:
		Must(f.OptimizeIndexes(ctx, lance.OptimizeOptions{Mode: Pick(d, "append", "merge")}))(f.T)
	case 3:
		Must(f.Compact(ctx, lance.CompactOptions{}))(f.T)
	}
}

// Sample returns all of some cases, or with -short the last of every so many.
func Sample[T any](all []T, every int) (some []T) {
	if !testing.Short() {
		return all
	}
	for part := range slices.Chunk(all, every) {
		some = append(some, part[len(part)-1])
	}
	return some
}

// Seeds returns the seeds below n, or with -short a sample of them.
func Seeds(n uint64) (all []uint64) {
	for seed := range n {
		all = append(all, seed)
	}
	return Sample(all, 8)
}
