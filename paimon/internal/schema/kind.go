package schema

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Kind is how a table keeps its rows.
type Kind uint8

// The kinds of table.
const (
	// DataEvolution has rows that keep their places, and files of some of their columns.
	DataEvolution Kind = iota
	// Append has files of whole rows.
	Append
	// PrimaryKey has sorted files of whole records, of which several may have one key.
	PrimaryKey
)

func (k Kind) String() string { return [...]string{"data evolution", "append", "primary key"}[k] }

// The values of the option bucket that are no count.
const (
	// NoBuckets means dynamic buckets in a primary-key table.
	NoBuckets        = -1
	PostponedBuckets = -2
)

// Kind follows from the primary key and the options.
func (s *Schema) Kind() Kind {
	switch {
	case len(s.PrimaryKeys) > 0:
		return PrimaryKey
	case s.Enabled("data-evolution.enabled"):
		return DataEvolution
	}
	return Append
}

// parseKeys sets Key, BucketKey and Buckets.
func (s *Schema) parseKeys() error {
	for _, name := range s.PrimaryKeys {
		c := s.Named(name)
		if c < 0 {
			return errors.New("a primary key is no field")
		}
		if !slices.Contains(s.Partition, c) {
			s.Key = append(s.Key, c)
		}
	}
	if len(s.PrimaryKeys) > 0 && len(s.Key) == 0 {
		return errors.New("the primary key has only partition keys")
	}
	s.BucketKey = s.Key
	if listed := s.Options["bucket-key"]; strings.TrimSpace(listed) != "" {
		s.BucketKey = nil
		for name := range strings.SplitSeq(strings.TrimRight(listed, ","), ",") {
			s.BucketKey = append(s.BucketKey, s.Named(name))
		}
	}
	if slices.Contains(s.BucketKey, -1) {
		return errors.New("the option bucket-key names something that is no field")
	}
	// Before version 2 the default was one bucket.
	otherwise := map[bool]string{true: "1", false: "-1"}[s.Version < 2]
	buckets, err := strconv.ParseInt(strings.TrimSpace(s.Option("bucket", otherwise)), 10, 32)
	if err != nil || buckets == 0 || buckets < PostponedBuckets {
		return errors.New("the option bucket is no number of buckets")
	}
	s.Buckets = int32(buckets)
	return nil
}

// Types returns the types of some columns.
func (s *Schema) Types(columns []int) (types []*Type) {
	for _, c := range columns {
		types = append(types, s.Fields[c].Type)
	}
	return types
}
