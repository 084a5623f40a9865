package s3

import (
	"context"
	"encoding/xml"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakegraft/graft/internal/store"
)

// listing is a response to ListObjectsV2, or several joined.
type listing struct {
	XMLName  xml.Name `xml:"ListBucketResult"`
	Contents []struct {
		Key          string
		Size         int64
		LastModified time.Time
	}
	CommonPrefixes        []struct{ Prefix string }
	EncodingType          string
	IsTruncated           bool
	NextContinuationToken string
}

// list returns the keys under dir, relative to it: all, or if atLeast is above
// zero the pages that hold so many.
func (s *s3) list(ctx context.Context, dir, delimiter string, atLeast int) (listing, error) {
	return s.listPrefix(ctx, s.prefix(dir), delimiter, atLeast)
}

// prefix is how the keys under dir start.
func (s *s3) prefix(dir string) string { return strings.TrimPrefix(s.key(dir)+"/", "/") }

// listPrefix is list for the keys that start with prefix, which is taken literally.
func (s *s3) listPrefix(ctx context.Context, prefix, delimiter string, atLeast int) (all listing, err error) {
	query := url.Values{"list-type": {"2"}, "prefix": {prefix}, "encoding-type": {"url"}}
	if delimiter != "" {
		query.Set("delimiter", delimiter)
	}
	if atLeast > 0 {
		query.Set("max-keys", strconv.Itoa(atLeast))
	}
	for {
		var page listing
		if err := s.do(ctx, &request{method: http.MethodGet, query: query, receive: document(&page)}); err != nil {
			return all, err
		}
		relative := func(key string) string {
			if plain, err := url.QueryUnescape(key); err == nil && page.EncodingType == "url" {
				key = plain
			}
			return strings.TrimPrefix(key, prefix)
		}
		for _, object := range page.Contents {
			object.Key = relative(object.Key)
			all.Contents = append(all.Contents, object)
		}
		for _, folder := range page.CommonPrefixes {
			folder.Prefix = strings.TrimSuffix(relative(folder.Prefix), "/")
			all.CommonPrefixes = append(all.CommonPrefixes, folder)
		}
		all.IsTruncated = page.IsTruncated
		if !page.IsTruncated || atLeast > 0 && len(all.Contents)+len(all.CommonPrefixes) >= atLeast {
			return all, nil
		}
		if page.NextContinuationToken == "" || page.NextContinuationToken == query.Get("continuation-token") {
			return all, fmt.Errorf("the store cut the listing of %s short and gave no way to go on; it must support ListObjectsV2", "s3://"+s.name+"/"+prefix)
		}
		query.Set("continuation-token", page.NextContinuationToken)
	}
}

// isName leaves out the empty objects that stand for folders, and keys with
// parts such as ".." that no path can address.
func isName(key string) bool {
	return key != "." && fs.ValidPath(key) && !strings.HasSuffix(key, store.FolderMarker)
}

func (s *s3) List(ctx context.Context, dir string) ([]store.Entry, error) {
	entries, _, err := s.ListFirst(ctx, dir, 0)
	return entries, err
}

func (s *s3) ListFirst(ctx context.Context, dir string, n int) (entries []store.Entry, more bool, err error) {
	found, err := s.list(ctx, dir, "/", n)
	if err != nil {
		return nil, false, err
	}
	return found.entries(), found.IsTruncated, nil
}

func (s *s3) ListAll(ctx context.Context, dir string) (entries []store.Entry, unaddressable []string, err error) {
	found, err := s.list(ctx, dir, "/", 0)
	if err != nil {
		return nil, nil, err
	}
	for _, folder := range found.CommonPrefixes {
		if folder.Prefix != "" && folder.Prefix != "." && folder.Prefix != ".." {
			continue
		}
		below, err := s.listPrefix(ctx, s.prefix(dir)+folder.Prefix+"/", "", 0)
		if err != nil {
			return nil, nil, err
		}
		for _, object := range below.Contents {
			key := folder.Prefix + "/" + object.Key
			if !strings.HasSuffix(key, "/") && !strings.HasSuffix(key, store.FolderMarker) {
				unaddressable = append(unaddressable, key)
			}
		}
	}
	return found.entries(), unaddressable, nil
}

// entries returns the names in a listing that was made with a delimiter.
func (l listing) entries() (entries []store.Entry) {
	for _, object := range l.Contents {
		entries = append(entries, store.Entry{Name: object.Key})
	}
	for _, folder := range l.CommonPrefixes {
		entries = append(entries, store.Entry{Name: folder.Prefix, Dir: true})
	}
	slices.SortStableFunc(entries, func(a, b store.Entry) int { return strings.Compare(a.Name, b.Name) })
	return slices.DeleteFunc(entries, func(e store.Entry) bool { return !isName(e.Name) })
}

func (s *s3) Walk(ctx context.Context, dir string) (objects []store.Object, err error) {
	found, err := s.list(ctx, dir, "", 0)
	if err != nil {
		return nil, err
	}
	for _, object := range found.Contents {
		if isName(object.Key) {
			objects = append(objects, store.Object{Name: path.Join(dir, object.Key), Size: object.Size, Modified: object.LastModified})
		}
	}
	return objects, nil
}
