package ray

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"

	"github.com/klauspost/compress/flate"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
)

// relaySource is the job's driver.
//
//go:embed relay.py
var relaySource []byte

const submissionFile = "order.bin"

// packages names what a job needs in Ray's package store. The binary is apart, as
// the Python package graft_binary, so that later jobs find it there.
type packages struct{ submission, binary string }

func (a *api) upload(ctx context.Context, binaryPath string, submission *cluster.Submission) (p packages, err error) {
	if binaryPath == "" {
		return p, fault.Input("name the graft binary to run on the cluster, with --ray-binary")
	}
	binary, err := os.ReadFile(binaryPath)
	if err != nil {
		return p, fault.Input("cannot read the binary for the cluster: %w; check --ray-binary", err)
	}
	encoded, err := cluster.Encode(submission)
	if err != nil {
		return p, err
	}
	p.binary, err = a.store(ctx, map[string][]byte{"graft_binary/__init__.py": nil, "graft_binary/graft": binary})
	if err != nil {
		return p, err
	}
	p.submission, err = a.store(ctx, map[string][]byte{"relay.py": relaySource, submissionFile: encoded})
	return p, err
}

// store uploads files as a package that is named after them, unless it is there.
func (a *api) store(ctx context.Context, files map[string][]byte) (uri string, err error) {
	names, digest := slices.Sorted(maps.Keys(files)), sha256.New()
	for _, name := range names {
		digest.Write(files[name])
	}
	name := fmt.Sprintf("_ray_pkg_%x.zip", digest.Sum(nil)[:16])
	err = a.call(ctx, http.MethodGet, "api/packages/gcs/"+name, nil, nil)
	if !isNotFound(err) {
		return "gcs://" + name, err
	}
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	// Ray drops a package ten minutes after its last job, so the binary is packed often. The
	// default compressor would take seconds.
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	for _, name := range names {
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		header.SetMode(0o755)
		w, err := archive.CreateHeader(header)
		if err == nil {
			_, err = w.Write(files[name])
		}
		if err != nil {
			return "", err
		}
	}
	if err := archive.Close(); err != nil {
		return "", err
	}
	return "gcs://" + name, a.call(ctx, http.MethodPut, "api/packages/gcs/"+name, packed.Bytes(), nil)
}
