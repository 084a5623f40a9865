package dataset

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
)

// treeMerge is one pass over records of a bucket, in the order of their keys. It writes new
// rows and the retractions of deleted ones, and copies the files that it replaces. A merge of
// the engine's, an append and a compaction each need some of that.
//
// # Sequence numbers
//
// A writer of Paimon's reads a bucket's highest number once, and counts on from there for as
// long as it is open. Its later records must prevail over graft's, so graft never goes above
// that number. A record gets the number after that of the one that it replaces, and that of a
// new key lies far below. If the replaced record has the highest number itself, no number
// would do. The two are then tied, and the old record is taken out of its file.
type treeMerge struct {
	snapshot *Snapshot
	inputs   []*input
	roles    []role // of each input

	// highest is the bucket's highest sequence number, and fresh that for the next new key.
	highest, fresh int64
	// writesRetractions is for deleted rows, and keepsRetractions for the records that are copied.
	writesRetractions, keepsRetractions bool
	// logsLevel0 says that the changelog gets the changes that are waiting in level 0.
	logsLevel0 bool

	data, changelog *recordOutput
	// copied counts the records that were copied, and retracted the rows that have no successor.
	copied, retracted int64
	old               []record // reused from key to key
}

// role is what a merge does with a file.
type role struct {
	// replaced says that its records are copied, where they prevail.
	replaced bool
	// deleting goes through the rows that the engine has deleted or updated, and nextDeleted is
	// the next of them.
	deleting    roaring.IntIterator
	nextDeleted int64
	// beaten has the records that prevailed until now, and tied those that must leave the file.
	beaten, tied *roaring.Bitmap
}

// addFile adds an input, as one of so many. deleted may be nil.
func (m *treeMerge) addFile(ctx context.Context, g *group, among int, replaced bool, deleted *roaring.Bitmap) error {
	in, err := m.snapshot.newInput(ctx, g, among)
	if err != nil {
		return err
	}
	r := role{replaced: replaced, nextDeleted: math.MaxInt64, beaten: roaring.New(), tied: roaring.New()}
	in.allWanted = replaced
	in.wanted = deleted
	if deleted != nil {
		r.beaten.Or(deleted)
	}
	m.inputs = append(m.inputs, in)
	m.roles = append(m.roles, r)
	return nil
}

// spareSequences avoids reading the sequence numbers of the files that lie far enough below the
// highest. A record that replaces one of theirs then gets the number after the file's last.
// It must come after all files have been added, and before any run.
func (m *treeMerge) spareSequences() {
	// leastRoom is how often such a row can still be updated before it ties.
	const leastRoom = 10_000
	markRoughSequences(m.inputs)
	for i, in := range m.inputs {
		in.roughSequence = in.roughSequence && !m.roles[i].replaced && in.file.anchor.File.MaxSequence < m.highest-leastRoom
	}
}

func (m *treeMerge) addRuns(inputs []*input) {
	m.inputs = append(m.inputs, inputs...)
	m.roles = append(m.roles, make([]role, len(inputs))...)
}

func (r *role) advance() {
	r.nextDeleted = math.MaxInt64
	if r.deleting.HasNext() {
		r.nextDeleted = int64(r.deleting.Next())
	}
}

// deletes says whether the engine has deleted a row. The offsets must ascend from call to call.
func (r *role) deletes(offset uint32) bool {
	for r.nextDeleted < int64(offset) {
		r.advance()
	}
	return r.nextDeleted == int64(offset)
}

// run makes the pass. Either writer may be nil.
func (m *treeMerge) run(data, changelog *treeWriter, memory int64) error {
	for i, in := range m.inputs {
		if in.wanted != nil {
			m.roles[i].deleting.Initialize(in.wanted)
			m.roles[i].advance()
		}
	}
	m.data = newRecordOutput(m.inputs, max(min(memory/8, 4<<20), m.snapshot.blockBytes(memory)), memory)
	m.changelog = new(*m.data)
	if data != nil {
		defer data.abort()
		m.data.write = data.write
	}
	if changelog != nil {
		defer changelog.abort()
		m.changelog.write = changelog.write
		m.changelog.skipped[kindUpdateBefore] = m.snapshot.schema.Enabled(optionProducer + ".ignore-update-before")
		m.changelog.skipped[kindDelete] = m.snapshot.schema.Enabled(optionProducer + ".ignore-delete")
	}
	defer func() {
		for _, in := range m.inputs {
			in.close()
		}
	}()
	pause := func() error { return cmp.Or(m.data.flushIfFull(), m.changelog.flushIfFull()) }
	visitor := keyVisitor{alone: m.alone, together: m.together, pause: pause}
	visitor.allKinds = slices.ContainsFunc(m.roles, func(r role) bool { return r.replaced })
	visitor.readsValues = func(in *input) bool { return in.allWanted || in.wanted != nil && changelog != nil }
	if err := mergeByKey(m.inputs, visitor); err != nil {
		return err
	}
	if err := cmp.Or(m.data.flush(), m.changelog.flush()); err != nil {
		return err
	}
	for _, w := range []*treeWriter{data, changelog} {
		if w != nil {
			if err := w.endFile(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *treeMerge) alone(in *input, from, to int) error {
	r := &m.roles[in.index]
	var only [1]record
	for at := from; at < to; at++ {
		if !in.allWanted && !r.deletes(record{in, at}.offset()) {
			continue
		}
		if !in.loaded {
			if err := in.load(r.replaced); err != nil {
				return err
			}
		}
		only[0] = record{in, at}
		if err := m.together(only[:]); err != nil {
			return err
		}
	}
	return nil
}

// together handles all records of one key.
func (m *treeMerge) together(records []record) error {
	var written record
	m.old = m.old[:0]
	for _, r := range records {
		switch {
		case r.run != nil && written.input != nil:
			return refuse(r, m.snapshot.errRepeatedKey)
		case r.run != nil:
			written = r
		case !r.isLeftOut():
			m.old = append(m.old, r)
		}
	}
	if len(m.old) == 0 {
		if written.input != nil {
			m.write(written, m.nextFresh(), kindInsert)
		}
		return nil
	}
	current := prevailing(&m.snapshot.engine, m.old)
	role := &m.roles[current.index]
	deleted := role.deletes(current.offset())
	switch {
	case written.input == nil && !deleted:
		m.copy(current)
		return nil
	case written.input == nil:
		sequence := m.sequenceAbove(current, current)
		m.retracted++
		m.changelog.add(current, sequence, kindDelete)
		if m.writesRetractions {
			m.data.add(current, sequence, kindDelete)
		}
		return nil
	case !deleted && !current.retracts():
		return refuse(written, m.snapshot.errKeyTaken)
	case compareFields(written, current) < 0:
		return refuse(written, m.snapshot.errOlderRow)
	}
	sequence := m.sequenceAbove(current, written)
	if current.retracts() {
		role.beaten.Add(current.offset())
		m.write(written, sequence, kindInsert)
		return nil
	}
	m.changelog.add(current, sequence, kindUpdateBefore)
	m.write(written, sequence, kindUpdateAfter)
	return nil
}

func (m *treeMerge) write(r record, sequence int64, kind int8) {
	m.data.add(r, sequence, kind)
	m.changelog.add(r, sequence, kind)
}

func (m *treeMerge) nextFresh() int64 {
	m.fresh++
	return m.fresh - 1
}

// sequenceAbove returns a number with which the values of a record prevail over all of m.old.
func (m *treeMerge) sequenceAbove(current, values record) int64 {
	if sequence := current.sequence(); sequence < m.highest {
		return sequence + 1
	}
	sequence := m.nextFresh()
	for _, r := range m.old {
		switch {
		case compareFields(r, values) < 0:
		case r.sequence() >= m.highest:
			m.roles[r.index].tied.Add(r.offset())
		default:
			sequence = max(sequence, r.sequence()+1)
		}
	}
	return sequence
}

// copy handles a key that the engine has not changed.
func (m *treeMerge) copy(current record) {
	if !m.roles[current.index].replaced {
		return
	}
	if m.logsLevel0 {
		m.logLevel0(current)
	}
	if m.keepsRetractions || !current.retracts() {
		m.data.add(current, current.sequence(), current.kind())
		m.copied++
	}
}

// logLevel0 writes the changelog of a key whose records in level 0 move up. Streaming readers
// know its record in the lowest of the other levels.
func (m *treeMerge) logLevel0(current record) {
	if current.file.level() > 0 {
		return
	}
	var known record
	for _, r := range m.old {
		if r.file.level() > 0 && (known.input == nil || r.file.level() < known.file.level()) {
			known = r
		}
	}
	switch wasRow := known.input != nil && !known.retracts(); {
	case wasRow && current.retracts():
		m.changelog.add(known, current.sequence(), kindDelete)
	case wasRow:
		m.changelog.add(known, current.sequence(), kindUpdateBefore)
		m.changelog.add(current, current.sequence(), kindUpdateAfter)
	case !current.retracts():
		m.changelog.add(current, current.sequence(), kindInsert)
	}
}

// refuse returns the error that a function makes of a record's values.
func refuse(r record, explain func(columns []arrow.Array, row int) error) error {
	columns, err := valuesOf(r)
	if err != nil {
		return err
	}
	return explain(columns, 0)
}

func (s *Snapshot) errKeyTaken(columns []arrow.Array, i int) error {
	return fault.Input("a row would be written with the primary key %s, which another row of the table has and keeps; to replace that row, merge on the primary key", s.describeKey(columns, i))
}

func (s *Snapshot) errOlderRow(columns []arrow.Array, i int) error {
	first := s.schema.Fields[s.engine.Sequence[0]].Name
	comparison := map[bool]string{false: ">=", true: "<="}[s.engine.Descending]
	return fault.Input("the row with the primary key %s is older, by the table's sequence.field (%s), than the row or the delete that the table has for that key, so no reader would see it; leave it out, as with WHEN MATCHED AND s.%s %s t.%s",
		s.describeKey(columns, i), s.schema.Options["sequence.field"], first, comparison, first)
}
