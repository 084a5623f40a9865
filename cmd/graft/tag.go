package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/table"
)

func newTagCommand(term *terminal) *cobra.Command {
	var version versionFlag
	create := &cobra.Command{
		Use:   "create TABLE NAME",
		Short: "Name a version",
		Long:  "Name a version. The name serves wherever a version is taken, and no cleanup\nremoves the version while the tag exists.\n\n" + versionHelp,
		Example: `  graft tag create users.lance launch
  graft tag create users.lance training-2025-03 --version 12`,
		Args: arguments(2, 2),
		RunE: term.writing(term.onBranched(&version, func(ctx context.Context, t table.Branched, number uint64, args []string) error {
			tag, err := t.CreateTag(ctx, args[1], number)
			if err != nil {
				return err
			}
			return term.result(tag, fmt.Sprintf("Created tag %s at version %d of %s", tag.Name, tag.Version, tag.Branch))
		})),
	}
	version.register(create.Flags(), "tag version `V` instead of the newest")
	list := &cobra.Command{
		Use:     "list TABLE",
		Short:   "List the tags of all branches",
		Example: "  graft tag list users.lance",
		Args:    arguments(1, 1),
		RunE: term.reading(term.onBranched(&versionFlag{}, func(ctx context.Context, t table.Branched, _ uint64, _ []string) error {
			tags, err := t.Tags(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"TAG", "BRANCH", "VERSION", "CREATED"}}
			for _, tag := range tags {
				created := "-"
				if !tag.Created.IsZero() {
					created = tag.Created.Format(time.RFC3339)
				}
				rows = append(rows, []string{tag.Name, tag.Branch, strconv.FormatUint(tag.Version, 10), created})
			}
			return term.result(map[string]any{"tags": tags}, columns(rows))
		})),
	}
	drop := newDropCommand(term, "tag", table.Branched.DropTag)
	drop.Short = "Remove a tag"
	drop.Long = "Remove a tag. Its version stays until a cleanup removes it."
	drop.Example = "  graft tag drop users.lance launch"
	return newGroup("tag", "Create, list and drop the names of versions", create, list, drop)
}

// newDropCommand drops a tag or a branch.
func newDropCommand(term *terminal, kind string, drop func(table.Branched, context.Context, string) error) *cobra.Command {
	return &cobra.Command{
		Use:  "drop TABLE NAME",
		Args: arguments(2, 2),
		RunE: term.writing(term.onBranched(&versionFlag{}, func(ctx context.Context, t table.Branched, _ uint64, args []string) error {
			if err := drop(t, ctx, args[1]); err != nil {
				return err
			}
			return term.result(map[string]any{"name": args[1], "dropped": true}, fmt.Sprintf("Dropped %s %s", kind, args[1]))
		})),
	}
}
