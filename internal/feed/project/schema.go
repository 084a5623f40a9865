package project

import (
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/sql/expr"
)

// keyMetadata starts the keys of the field metadata that marks a column of a primary key.
const keyMetadata = "lance-schema:unenforced-primary-key"

// resultSchema describes the result, of which a table may be made. A column that is copied
// keeps its metadata and its NOT NULL. What speaks of several columns stays only if they all do.
func resultSchema(source *arrow.Schema, columns []string, values []expr.Expr) *arrow.Schema {
	fields, copies := make([]arrow.Field, len(columns)), make([]int, source.NumFields())
	for i, value := range values {
		fields[i] = arrow.Field{Name: columns[i], Type: value.Type(), Nullable: true}
		if ref, ok := expr.AsColumn(value); ok {
			fields[i].Metadata = source.Field(ref.Index).Metadata
			fields[i].Nullable = source.Field(ref.Index).Nullable
			copies[ref.Index]++
		}
	}
	for i, f := range source.Fields() {
		if copies[i] != 1 && slices.ContainsFunc(f.Metadata.Keys(), marksKey) {
			dropKey(fields)
			break
		}
	}
	if slices.ContainsFunc(names.Of(source.Fields()), func(name string) bool { return !slices.Contains(columns, name) }) {
		return arrow.NewSchema(fields, nil)
	}
	return arrow.NewSchema(fields, new(source.Metadata()))
}

func marksKey(key string) bool { return strings.HasPrefix(key, keyMetadata) }

// dropKey is for a part of a primary key, which is no key.
func dropKey(fields []arrow.Field) {
	for i := range fields {
		metadata := fields[i].Metadata.ToMap()
		maps.DeleteFunc(metadata, func(key, _ string) bool { return marksKey(key) })
		fields[i].Metadata = arrow.MetadataFrom(metadata)
	}
}
