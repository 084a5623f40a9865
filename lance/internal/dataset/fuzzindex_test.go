package dataset_test

import (
	"testing"

	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/index"
)

func FuzzManifest(f *testing.F) {
	dataset.RunManifestFuzz(f, func(s *dataset.Snapshot) {
		for _, name := range index.Names(s) {
			index.Describe(s, name)
		}
	})
}
