package commit

import (
	"context"
	"errors"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// Reference is a new tag or branch: a file that only one of several writers can store,
// and that keeps a version from being cleaned up.
type Reference struct {
	Store store.Store
	Name  string
	// Data differs from that of any other writer.
	Data []byte
	// What and HowToCheck are as in Put.
	What, HowToCheck string
	// Taken is the error for a name that another writer has.
	Taken error
	// Check fails if the version is gone or about to go. It runs before the file is stored
	// and again afterwards, since only from then on can a cleanup see the file.
	Check table.Check
	// Complete, if set, publishes whatever else the reference needs.
	Complete func(context.Context) error
}

// Create stores the reference. With an error it is not there, unless that error is
// fault.ErrUnknown.
func (r Reference) Create(ctx context.Context) (err error) {
	if err := r.Check(ctx); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// From here on an interrupt must not leave half a reference.
	ctx = context.WithoutCancel(ctx)
	err = Put{
		Data: r.Data, What: r.What, HowToCheck: r.HowToCheck,
		Send:     func() error { return r.Store.PutIfAbsent(ctx, r.Name, r.Data) },
		ReadBack: func() ([]byte, error) { return store.ReadAll(ctx, r.Store, r.Name) },
	}.Once()
	if errors.Is(err, table.ErrLostRace) {
		return r.Taken
	}
	if err != nil {
		return err
	}
	defer func() { err = r.withdraw(ctx, err) }()
	defer fault.Recover(&err)
	if err := r.Check(ctx); err != nil || r.Complete == nil {
		return err
	}
	return r.Complete(ctx)
}

// withdraw removes the file after a failure, and returns the error to report.
func (r Reference) withdraw(ctx context.Context, cause error) error {
	if cause == nil || errors.Is(cause, fault.ErrUnknown) {
		return cause
	}
	if err := r.Store.Delete(ctx, r.Name); err != nil {
		return fault.Unknown("%s could not be finished (%s) nor taken back (%s); drop it, and create it again", r.What, cause.Error(), err.Error())
	}
	return cause
}
