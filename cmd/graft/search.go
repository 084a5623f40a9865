package main

import (
	"context"
	"io"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance"
)

func newSearchCommand(term *terminal) *cobra.Command {
	options := lance.SearchOptions{K: 10, Probes: 20, Refine: 10, Warn: func(message string) { term.warn(message) }}
	var near string
	var format formatFlag
	var version versionFlag
	command := &cobra.Command{
		Use:   "search TABLE --near VECTOR",
		Short: "Print the rows whose vectors are nearest to one",
		Long: `Print the rows whose vectors are nearest to one, with their _distance. An index
chooses among the rows that it covers, and all other rows are measured.`,
		Example: `  graft search docs.lance --column embedding --near 0.1,0.7,0.2 -k 5 --columns id,title
  graft search docs.lance --near - --where "lang = 'en'" < query.json`,
		Args: arguments(1, 1),
		RunE: term.reading(func(ctx context.Context, args []string) error {
			vector, err := parseVector(near, term.stdin)
			if err != nil {
				return err
			}
			opened, number, err := term.openVersion(ctx, args[0], version.ref)
			if err != nil {
				return err
			}
			options.Version = number
			table, ok := opened.(*lance.Table)
			if !ok {
				return fault.Unsupported("search is for Lance tables, and %s is Paimon's", args[0])
			}
			rows, err := table.Search(ctx, vector, options)
			if err != nil {
				return err
			}
			return term.printRows(ctx, rows, format.choose(term), false)
		}),
	}
	f := command.Flags()
	f.SortFlags = false
	f.StringVar(&near, "near", "", "the `VECTOR`: numbers between commas or spaces, perhaps in brackets, or - for standard input")
	f.StringVar(&options.Column, "column", "", "the `COLUMN` of vectors (default: the only one)")
	f.VarP(atLeast{&options.K, 1}, "limit", "k", "print the nearest `N` rows")
	f.StringVar(&options.Where, "where", "", "look only among the rows that meet an SQL `CONDITION`")
	f.StringSliceVar(&options.Columns, "columns", nil, "print only these `NAMES`, and _distance")
	f.StringVar(&options.Metric, "metric", "", "the `METRIC`: l2, cosine or dot (default: the index's, or l2)")
	f.Var(atLeast{&options.Probes, 1}, "nprobes", "read the `N` nearest partitions of each index segment")
	f.Var(atLeast{&options.Refine, 1}, "refine", "measure `N` times k rows of each segment by their true vectors")
	f.StringVar(&options.UseIndex, "use-index", "auto", "`WHEN` to use indexes: auto, always, or never for an exact search")
	version.register(f, "read version `V` instead of the newest")
	format.register(f)
	return command
}

func parseVector(text string, stdin io.Reader) (vector []float32, err error) {
	if text == "-" {
		const most = 16 << 20
		data, err := io.ReadAll(io.LimitReader(stdin, most))
		text = string(data)
		if err != nil {
			return nil, err
		} else if len(data) == most {
			return nil, fault.Input("standard input has 16 MiB or more, which is too much for one vector")
		}
	}
	text = strings.TrimSpace(text)
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	for i, word := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		x, err := strconv.ParseFloat(word, 32)
		if err != nil {
			return nil, fault.Input("value %d of --near is %.40q, which is not a 32-bit float", i+1, word)
		}
		vector = append(vector, float32(x))
	}
	if len(vector) == 0 {
		return nil, fault.Input("give the vector to search near, as in --near 0.1,0.7,0.2")
	}
	return vector, nil
}
