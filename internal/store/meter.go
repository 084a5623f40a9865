package store

import (
	"context"
	"sync/atomic"
)

// Meter counts the bytes that pass through the stores it wraps.
type Meter struct{ Read, Written atomic.Int64 }

// Wrap returns s, metered.
func (m *Meter) Wrap(s Store) Store { return metered{s, m} }

type metered struct {
	Store
	meter *Meter
}

func (s metered) Open(ctx context.Context, name string, size int64) (File, error) {
	f, err := s.Store.Open(ctx, name, size)
	if err != nil {
		return nil, err
	}
	if remote, ok := f.(Remote); ok {
		return meteredRemote{meteredFile{f, s.meter}, remote}, nil
	}
	return meteredFile{f, s.meter}, nil
}

func (s metered) Create(ctx context.Context, name string) (Writer, error) {
	w, err := s.Store.Create(ctx, name)
	if err != nil {
		return nil, err
	}
	return meteredWriter{w, s.meter}, nil
}

func (s metered) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	s.meter.Written.Add(int64(len(data)))
	return s.Store.PutIfAbsent(ctx, name, data)
}

type meteredFile struct {
	File
	meter *Meter
}

type meteredRemote struct {
	meteredFile
	Remote
}

func (f meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	f.meter.Read.Add(int64(n))
	return n, err
}

type meteredWriter struct {
	Writer
	meter *Meter
}

func (w meteredWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.meter.Written.Add(int64(n))
	return n, err
}
