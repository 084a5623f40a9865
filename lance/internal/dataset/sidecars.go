package dataset

import (
	"cmp"
	"context"
	"io"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table/commit"
)

const (
	// mostSidecars bounds those of one data file, all of whose names a commit holds.
	mostSidecars = 1 << 22
	// mostClosingSidecars bounds those that are complete but not yet durable.
	mostClosingSidecars = 8
)

// sidecars writes the sidecars of one data file. Their ids count from 1 without a gap, so
// their number names them all.
type sidecars struct {
	ctx      context.Context
	store    store.Store
	dataFile string
	count    uint32

	dedicated store.Writer // while its payload is being written
	pack      store.Writer
	packID    uint32
	packBytes int64
	// Closing mostly waits for the storage, so it goes on beside the next payloads.
	closing []*closingSidecar
}

type closingSidecar struct {
	done sync.WaitGroup
	err  error
}

func (s *sidecars) create() (store.Writer, error) {
	if s.count == mostSidecars {
		return nil, fault.Unsupported("a data file cannot have more than %d blobs in files of their own; lower --max-rows-per-file", mostSidecars)
	}
	s.count++ // first, since even a failure may leave its folder
	out, err := s.store.Create(s.ctx, DataDir+"/"+sidecarName(s.dataFile, s.count))
	if err != nil {
		return nil, err
	}
	return out, nil
}

func (s *sidecars) startDedicated() (id uint32, out io.Writer, err error) {
	s.dedicated, err = s.create()
	return s.count, s.dedicated, err
}

func (s *sidecars) endDedicated() error { return s.startClosing(&s.dedicated) }

// addToPack returns the place for a payload of some size, in a pack of at most limit bytes.
func (s *sidecars) addToPack(size, limit int64) (id uint32, position int64, out io.Writer, err error) {
	if s.packBytes+size > limit {
		if err := s.startClosing(&s.pack); err != nil {
			return 0, 0, nil, err
		}
	}
	if s.pack == nil {
		s.pack, err = s.create()
		s.packID = s.count
		s.packBytes = 0
	}
	position = s.packBytes
	s.packBytes += size
	return s.packID, position, s.pack, err
}

// startClosing takes over a writer, if there is one. An error stems from an earlier one.
func (s *sidecars) startClosing(writer *store.Writer) error {
	out := *writer
	if out == nil {
		return nil
	}
	*writer = nil
	file := &closingSidecar{}
	file.done.Go(func() {
		defer out.Abort()
		defer fault.Recover(&file.err)
		file.err = out.Close()
	})
	s.closing = append(s.closing, file)
	return s.await(mostClosingSidecars - 1)
}

// await returns once at most so many are still being closed.
func (s *sidecars) await(most int) (err error) {
	for len(s.closing) > most {
		s.closing[0].done.Wait()
		err = cmp.Or(err, s.closing[0].err)
		s.closing = s.closing[1:]
	}
	return err
}

// finish makes all sidecars durable. It runs beside, which may be slow too, meanwhile.
func (s *sidecars) finish(beside func() error) error {
	if err := s.startClosing(&s.pack); err != nil {
		return err
	}
	return cmp.Or(beside(), s.await(0))
}

// abort removes all sidecars, even those that are durable.
func (s *sidecars) abort() {
	for _, open := range []store.Writer{s.dedicated, s.pack} {
		if open != nil {
			open.Abort()
		}
	}
	_ = s.await(0)
	commit.Discard(s.ctx, s.store, filesOfData(s.dataFile, s.count)[1:], nil)
	*s = sidecars{ctx: s.ctx, store: s.store, dataFile: s.dataFile}
}
