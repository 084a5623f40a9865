package main

import (
	"context"
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/base/release"
)

func newVersionCommand(term *terminal) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Show graft's version",
		Args:  arguments(0, 0),
		RunE: term.reading(func(context.Context, []string) error {
			platform := runtime.GOOS + "/" + runtime.GOARCH
			fields := map[string]string{"version": release.Version, "go": runtime.Version(), "platform": platform}
			return term.result(fields, fmt.Sprintf("graft %s (%s, %s)", release.Version, runtime.Version(), platform))
		}),
	}
}
