package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/table"
)

func newBranchCommand(term *terminal) *cobra.Command {
	var version versionFlag
	create := &cobra.Command{
		Use:   "create TABLE NAME",
		Short: "Start a branch, without copying data",
		Long:  "Start a branch as a copy of one version, without copying data. Every command then\nworks on it with --branch NAME. Here --branch is the branch to start from.\n\n" + versionHelp,
		Example: `  graft branch create users.lance staging
  graft branch create users.lance fix/prices --version launch
  graft merge users.lance changes.parquet --on id --branch staging`,
		Args: arguments(2, 2),
		RunE: term.writing(term.onBranched(&version, func(ctx context.Context, t table.Branched, number uint64, args []string) error {
			b, err := t.CreateBranch(ctx, args[1], number)
			if err != nil {
				return err
			}
			term.warn(b.Warnings...)
			return term.result(b, fmt.Sprintf("Created branch %s from version %d of %s", b.Name, b.ParentVersion, b.Parent))
		})),
	}
	version.register(create.Flags(), "start from version `V` instead of the newest")
	list := &cobra.Command{
		Use:     "list TABLE",
		Short:   "List the branches beside main",
		Example: "  graft branch list users.lance",
		Args:    arguments(1, 1),
		RunE: term.reading(term.onBranched(&versionFlag{}, func(ctx context.Context, t table.Branched, _ uint64, _ []string) error {
			branches, err := t.Branches(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"BRANCH", "VERSION", "FROM", "CREATED"}}
			for _, b := range branches {
				rows = append(rows, describeBranch(b))
			}
			return term.result(map[string]any{"branches": branches}, columns(rows))
		})),
	}
	drop := newDropCommand(term, "branch", table.Branched.DropBranch)
	drop.Short = "Remove a branch, with its versions and files"
	drop.Long = "Remove a branch, with its versions and the files that it wrote. That cannot be\nundone. Its tags, and the branches that were made from it, must be dropped first."
	drop.Example = "  graft branch drop users.lance staging"
	return newGroup("branch", "Create, list and drop branches", create, list, drop)
}

func describeBranch(b table.Branch) []string {
	newest, from, created := "unfinished", "-", "-"
	if b.Version > 0 {
		newest = strconv.FormatUint(b.Version, 10)
	} else if b.Empty {
		newest = "empty"
	}
	if b.ParentVersion > 0 {
		from = fmt.Sprintf("%s:%d", b.Parent, b.ParentVersion)
	}
	if !b.Created.IsZero() {
		created = b.Created.Format(time.RFC3339)
	}
	return []string{b.Name, newest, from, created}
}
