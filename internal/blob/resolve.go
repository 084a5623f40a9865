package blob

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
)

// resolver follows the references of one array.
type resolver struct {
	*Rules
	ctx     context.Context
	open    Opener
	last    *Object
	objects map[string]*Object // by the key of the folder and the name
	// ingested has the objects whose sizes are yet to be found.
	ingested []*Object
}

// Values returns the blobs of an array that has been conformed, or read from the table itself.
// It finds the size of each payload, but reads none.
func (r *Rules) Values(ctx context.Context, blobs arrow.Array, open Opener) (_ []Value, err error) {
	s := &resolver{Rules: r, ctx: ctx, open: open, objects: map[string]*Object{}}
	v := viewOf(blobs)
	values := make([]Value, v.Len())
	for row := range values {
		switch {
		case v.IsNull(row):
		case v.hasURI(row):
			values[row], err = r.external(v, row)
		case r.Marker.starts(v.data.Value(row)):
			values[row], err = s.follow(v.data.Value(row))
		default:
			values[row] = Value{Kind: InMemory, Data: v.data.Value(row)}
		}
		if err != nil {
			return nil, err
		}
	}
	if len(s.ingested) == 0 {
		return values, nil
	}
	if err := pool.Each(ctx, store.Requests(), s.ingested, s.measure); err != nil {
		return nil, err
	}
	for i := range values {
		if err := values[i].fitToObject(); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (r *Rules) external(v view, row int) (Value, error) {
	u, refusal := parseURI(v.uris.Value(row))
	if refusal != "" {
		return Value{}, fault.Input("the URI %.300q %s; correct it", shownURI(v.uris.Value(row)), refusal)
	}
	value := Value{Kind: External}
	value.Base, value.URI = r.baseOf(u)
	value.Position, value.Size = v.rangeAt(row)
	return value, nil
}

func (s *resolver) follow(encoded []byte) (v Value, err error) {
	ref, err := parseReference(encoded)
	if err != nil {
		return v, err
	}
	if ref.kind == zeroedKind {
		return Value{Kind: Zeroed}, nil
	}
	v = Value{Kind: Stored, Range: Range{Position: ref.position, Size: ref.size}}
	if ref.kind == externalKind {
		v.Kind = External
		v.URI = string(ref.name)
		v.Base = ref.base
		return v, nil
	}
	if s.last == nil || s.last.Name != string(ref.name) || !bytes.Equal(s.last.Folder.key, ref.store) {
		s.last, err = s.object(ref)
	}
	v.Object = s.last
	return v, err
}

func (s *resolver) object(ref reference) (_ *Object, err error) {
	key := string(ref.store) + "\x00" + string(ref.name)
	if o := s.objects[key]; o != nil {
		return o, nil
	}
	o := &Object{Folder: &Folder{key: ref.store}, Name: string(ref.name), ingested: ref.kind == ingestedKind}
	s.objects[key] = o
	if o.ingested {
		s.ingested = append(s.ingested, o)
		o.Folder.store, err = s.open(s.ctx, s.IngestFrom)
	} else if known, ok := s.stores.Load(string(ref.store)); ok {
		o.Folder.store = known.(store.Store)
	} else { // another process of a cluster has read the source
		_, location, _ := bytes.Cut(ref.store, []byte{0})
		o.Folder.store, err = s.open(s.ctx, string(location))
	}
	return o, err
}

// measure finds the size of an object that is to be ingested.
func (s *resolver) measure(ctx context.Context, o *Object) (err error) {
	if !store.IsRemote(o.Folder.store) {
		if err := checkLocalFile(o, s.IngestFrom); err != nil {
			return err
		}
	}
	info, err := o.Folder.store.Stat(ctx, o.Name)
	if err == nil && info.Dir {
		return fault.Input("%s is a folder; correct the URI in the source", o.Path())
	}
	o.size = info.Size
	return o.explain(err)
}

// checkLocalFile refuses a link that leads out of the folder, and a pipe or a device.
func checkLocalFile(o *Object, folder string) error {
	target, err := filepath.EvalSymlinks(o.Path())
	if err != nil {
		return o.explain(err)
	}
	if relative, err := filepath.Rel(store.RealPath(folder), target); err != nil || !filepath.IsLocal(relative) {
		return fault.Input("%s is a link to a file outside %s; give --ingest-blobs a folder that holds both", o.Path(), folder)
	}
	info, err := os.Stat(target)
	if err == nil && !info.Mode().IsRegular() {
		return fault.Input("%s is not a regular file; correct the URI in the source", o.Path())
	}
	return o.explain(err)
}

// fitToObject settles the range of an ingested value, once its object has been measured.
func (v *Value) fitToObject() error {
	if v.Kind != Stored || !v.Object.ingested {
		return nil
	}
	if v.Size == wholeObject {
		v.Size = v.Object.size
	}
	if end := v.Position + v.Size; end > v.Object.size {
		return fault.Input("%s has %d bytes, but the source asks for those up to %d; correct its position and size", v.Object.Path(), v.Object.size, end)
	}
	if v.Size == 0 {
		*v = Value{Kind: InMemory}
	}
	return nil
}
