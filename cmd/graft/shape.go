package main

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/base/fault"
)

// shapeFlags shape the source of a merge.
type shapeFlags struct{ list, where string }

func (s *shapeFlags) register(f *pflag.FlagSet) {
	f.Func("select", "make the source's columns from a `LIST` of \"EXPR [AS NAME]\", * and struct.*", setOnce(&s.list))
	f.Func("source-where", "use only the source rows that meet an SQL `CONDITION`", setOnce(&s.where))
}

// setOnce refuses what would silently let other rows or columns through.
func setOnce(value *string) func(string) error {
	return func(text string) error {
		switch {
		case *value != "":
			return errors.New("the flag is given twice; join the two")
		case strings.TrimSpace(text) == "": // most likely an unset variable
			return errors.New("it is empty; leave the flag out")
		}
		*value = text
		return nil
	}
}

func (s *shapeFlags) apply(spec *graft.Spec) error {
	if spec.Select == "" {
		spec.Select, spec.SourceWhere = s.list, s.where
	} else if s.list+s.where != "" {
		return fault.Input("the statement has a SELECT of its own; put what --select and --source-where say into it")
	}
	return nil
}
