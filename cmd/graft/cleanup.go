package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/table"
)

func newCleanupCommand(term *terminal) *cobra.Command {
	var options table.CleanupOptions
	command := &cobra.Command{
		Use:   "cleanup TABLE",
		Short: "Remove old versions and the files that nothing needs",
		Long: `Remove old versions, and the files that no remaining version needs.

The newest version stays, and all that tags and branches need. A file of no
version may belong to a running writer, so it stays until --grace has passed,
whatever --older-than is. A shallow clone elsewhere is not seen: tag the version
that it was made from. Each branch is cleaned up on its own, with --branch.

A Paimon table also keeps what its consumers have yet to read and, unless
--older-than is given, the snapshots that its retention options ask for.

An AGE is a number and a unit: 0s, 90m, 12h, 7d, 2w.`,
		Example: `  graft cleanup users.lance --dry-run
  graft cleanup users.lance --older-than 1h

  # All that can go, when nothing else is writing
  graft cleanup users.lance --older-than 0s --grace 0s`,
		Args: arguments(1, 1),
		RunE: term.writing(func(ctx context.Context, args []string) error {
			t, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			result, err := t.Cleanup(ctx, options)
			if err != nil {
				return err
			}
			return term.result(struct {
				table.CleanupResult
				DryRun bool `json:"dry_run"`
			}{result, options.DryRun}, describeCleanup(result, options.DryRun))
		}),
	}
	f := command.Flags()
	f.SortFlags = false
	f.Func("older-than", "remove the versions of at least this `AGE` (default 7d)", setAge(&options.OlderThan))
	f.Func("grace", "remove the files of no version from this `AGE` on (default 7d)", setAge(&options.Grace))
	f.BoolVar(&options.DryRun, "dry-run", false, "list what would be removed, and remove nothing")
	return command
}

// setAge stores no time as a negative age, since the library's zero is the default.
func setAge(age *time.Duration) func(string) error {
	return func(text string) error {
		parsed, err := time.ParseDuration(text)
		for unit, length := range map[string]time.Duration{"d": 24 * time.Hour, "w": 7 * 24 * time.Hour} {
			digits, has := strings.CutSuffix(text, unit)
			if n, bad := strconv.ParseFloat(digits, 64); has && bad == nil && n >= 0 && n*float64(length) < math.MaxInt64 {
				parsed, err = time.Duration(n*float64(length)), nil
			}
		}
		if err != nil || parsed < 0 {
			return errors.New("it must be an age such as 0s, 90m, 12h, 7d or 2w")
		}
		*age = cmp.Or(parsed, -1)
		return nil
	}
}

func describeCleanup(r table.CleanupResult, dryRun bool) string {
	var lines []string
	verb := "Removed"
	if dryRun {
		for _, version := range r.Versions {
			lines = append(lines, fmt.Sprintf("version %d", version))
		}
		verb, lines = "Would remove", append(lines, r.Files...)
	}
	lines = append(lines, fmt.Sprintf("%s %s and %s (%s)", verb, count(len(r.Versions), "version", "versions"), count(len(r.Files), "file", "files"), size.Format(r.Bytes)))
	for _, note := range r.Notes {
		lines = append(lines, "  "+note)
	}
	for _, name := range r.Tags {
		lines = append(lines, fmt.Sprintf("  tag %q still holds old data", name))
	}
	for _, name := range r.Branches {
		lines = append(lines, fmt.Sprintf("  branch %q still holds old data", name))
	}
	if r.YoungFiles > 0 {
		lines = append(lines, "  kept "+count(r.YoungFiles, "file", "files")+" of no version, younger than --grace")
	}
	return strings.Join(lines, "\n")
}
