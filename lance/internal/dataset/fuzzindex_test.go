package dataset_test

import (
	"testing"

	"github.com/lakegraft/graft/lance/internal/dataset"
)

func FuzzManifest(f *testing.F) {
	dataset.RunManifestFuzz(f, func(s *dataset.Snapshot) { dataset.List(s) })
}
