package storage_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

// opener serves one bucket, and like the real drivers quotes what it refuses.
type opener struct{ last *storagetest.Bucket }

func (o *opener) OpenBucketURL(_ context.Context, u *url.URL) (*blob.Bucket, error) {
	if u.RawQuery != "" {
		return nil, fmt.Errorf("open bucket %v: invalid value %q", u, u.Query().Get("token"))
	}
	o.last = storagetest.NewBucket()
	return o.last.Bucket, nil
}

var testOpener = new(opener)

func init() { blob.DefaultURLMux().RegisterBucket("test", testOpener) }

func TestLocalLocations(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for location, folder := range map[string]string{
		"plain?#%":                               "plain?#%",
		"odd/s3://x":                             "odd/s3:/x",
		"file://" + dir + "/a%20b?create_dir=1":  "a b",
		"FILE://localhost" + dir + "?prefix=sub": "sub",
		"file://./relative":                      "relative",
	} {
		store := must(storage.Open(t.Context(), location, storage.BucketOptions{}))
		expect(t, store.PutIfAbsent(t.Context(), "file", nil), nil)
		if _, err := os.Stat(filepath.Join(dir, folder, "file")); err != nil || store.Remote() {
			t.Errorf("%s: %v", location, err)
		}
	}
}

func TestAURLsPathIsTheTablesFolder(t *testing.T) {
	for location, key := range map[string]string{
		"test://lake": "file", "test://lake/": "file", "test://lake/a/b%20c/": "a/b c/file",
		"test://lake?prefix=p/": "p/file", "test://lake/a?prefix=p": "p/a/file",
	} {
		store := must(storage.Open(t.Context(), location, storage.BucketOptions{}))
		expect(t, store.PutIfAbsent(t.Context(), "file", nil), nil)
		if names := testOpener.last.Objects.Names(); !slices.Equal(names, []string{key}) {
			t.Errorf("%s wrote %v", location, names)
		}
		expect(t, store.Close(), nil)
		if testOpener.last.Close() == nil {
			t.Error("the store left its own bucket open")
		}
	}
}

func TestRefusedLocationsSayWhyAndKeepSecrets(t *testing.T) {
	for location, reason := range map[string]string{
		"":                                   "empty",
		"s3://lake/t?token=SECRET":           `import _ "gocloud.dev/blob/s3blob"`,
		"gs://lake/t":                        "gcsblob",
		"azblob://lake/t":                    "azureblob",
		"ftp://lake/t?SECRET":                "unknown scheme",
		"test://me:SECRET@lake/t":            "environment",
		"test://me:SECRET/x@lake/t":          "not a valid URL",
		"test://me:SECRET?x@lake/t":          "not a valid URL",
		"test://lake/t?token=SECRET%zz":      "not a valid URL",
		"test://lake/t?token=x#SECRET":       "not a valid URL",
		"test://lake/t?token=SECRET%2Fvalue": "invalid value",
		"test://lake/a/../b":                 `".."`,
		"test://lake?key=SECRET":             `"key"`,
		"file://relative/path":               "file://./",
	} {
		_, err := storage.Open(t.Context(), location, storage.BucketOptions{})
		if err == nil || !strings.Contains(err.Error(), reason) || strings.Contains(fmt.Sprintf("%+v", err), "SECRET") {
			t.Errorf("%q: got %v, want %q", location, err, reason)
		}
	}
}

func TestRedact(t *testing.T) {
	for location, want := range map[string]string{
		"/a/b?c": "/a/b?c", "s3://lake/t?sig=x": "s3://lake/t", "s3://me:x@lake/t": "s3://lake/t", "s3://lake/me@home": "s3://lake/me@home",
	} {
		if got := storage.Redact(location); got != want {
			t.Errorf("%s: got %s, want %s", location, got, want)
		}
	}
}

func TestAFileblobBucketIsRefused(t *testing.T) {
	for _, prefix := range []string{"", "table/"} {
		bucket := blob.PrefixedBucket(must(fileblob.OpenBucket(t.TempDir(), nil)), prefix)
		_, err := storage.NewBucket(bucket, storage.BucketOptions{})
		expect(t, err, storage.ErrUnsafeStore)
	}
}
