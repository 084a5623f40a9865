package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/table"
)

func newVerifyCommand(term *terminal) *cobra.Command {
	options := table.VerifyOptions{Progress: term.progress}
	var version versionFlag
	command := &cobra.Command{
		Use:   "verify TABLE",
		Short: "Check that a table is whole",
		Long: `Read all of a table and check its files, deletions, row ids and indexes. Every
problem is listed, and the exit code is then 1.`,
		Example: `  graft verify users.lance
  graft verify users.lance --version 12 --json`,
		Args: arguments(1, 1),
		RunE: term.reading(func(ctx context.Context, args []string) error {
			t, number, err := term.openVersion(ctx, args[0], version.ref)
			if err != nil {
				return err
			}
			options.Version = number
			r, err := t.Verify(ctx, options)
			var lines []string
			for _, what := range r.Unchecked {
				lines = append(lines, "not checked: "+what)
			}
			for _, problem := range r.Problems {
				lines = append(lines, "problem: "+problem)
			}
			fields := map[string]any{"ok": err == nil, "version": r.Version, "problems": r.Problems, "unchecked": r.Unchecked}
			switch {
			case err == nil:
				return term.result(fields, strings.Join(append(lines, fmt.Sprintf("Version %d is whole", r.Version)), "\n"))
			case len(r.Problems) == 0:
			case term.json:
				return detailed{err, fields}
			default:
				_ = term.result(nil, strings.Join(lines, "\n")) // the damage matters more
			}
			return err
		}),
	}
	version.register(command.Flags(), "check version `V` instead of the newest")
	return command
}
