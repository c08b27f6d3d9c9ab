package storage

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"gocloud.dev/blob"
)

var drivers = map[string]string{"s3": "s3blob", "gs": "gcsblob", "azblob": "azureblob", "mem": "memblob"}

var urlStart = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]+://`)

// Open returns the store at a path, or at a gocloud URL whose own path is the
// table's folder in the bucket.
func Open(ctx context.Context, location string, opts BucketOptions) (Store, error) {
	if !urlStart.MatchString(location) {
		return NewLocal(location)
	}
	store, err := openURL(ctx, location, opts)
	return store, fileError("open", Redact(location), err)
}

func openURL(ctx context.Context, location string, opts BucketOptions) (Store, error) {
	// The parser's own errors quote their input.
	u, err := url.Parse(location)
	if err != nil {
		return nil, errors.New("not a valid URL")
	}
	query, err := url.ParseQuery(u.RawQuery)
	switch {
	case err != nil || u.Fragment != "":
		return nil, errors.New(`not a valid URL: escape any "#", "%" or ";" in it`)
	case u.User != nil:
		return nil, errors.New("credentials belong in the environment, not in the URL")
	case query.Has("key"):
		return nil, errors.New(`a table is many objects, so its URL cannot have a "key" parameter`)
	case u.Scheme == "file":
		return openFileURL(u, query.Get("prefix"))
	case !blob.DefaultURLMux().ValidBucketScheme(u.Scheme):
		if driver, ok := drivers[u.Scheme]; ok {
			return nil, fmt.Errorf(`the program has no driver for %s:// URLs: add import _ "gocloud.dev/blob/%s"`, u.Scheme, driver)
		}
		return nil, fmt.Errorf("unknown scheme %q: use a path, file, s3, gs or azblob, or import a gocloud.dev/blob driver for it", u.Scheme)
	}
	var prefix string
	for _, folder := range []string{query.Get("prefix"), u.Path} {
		if folder = strings.Trim(folder, "/"); folder == "" {
			continue
		}
		if CheckName(folder) != nil {
			return nil, errors.New(`the folder has an empty, "." or ".." part, a backslash or a control character`)
		}
		prefix += folder + "/"
	}
	query.Del("prefix")
	// Otherwise the AWS SDK prints a line for each range that it reads, since
	// S3 has checksums only of whole objects. Our files carry their own.
	if u.Scheme == "s3" && !query.Has("response_checksum_validation") {
		query.Set("response_checksum_validation", "when_required")
	}
	blobs, err := blob.DefaultURLMux().OpenBucketURL(ctx, &url.URL{Scheme: u.Scheme, Host: u.Host, RawQuery: query.Encode()})
	if err != nil {
		var values []string
		for _, list := range query {
			values = append(values, list...)
		}
		return nil, withoutSecrets(err, values...)
	}
	b, err := newBucket(blobs, opts)
	if err != nil {
		return nil, errors.Join(err, blobs.Close())
	}
	b.prefix, b.owned = prefix, true
	return b, nil
}

// openFileURL follows fileblob, whose other parameters mean nothing here.
func openFileURL(u *url.URL, prefix string) (Store, error) {
	dir := u.Path
	switch {
	case u.Host == ".":
		dir = "." + dir
	case u.Host != "" && u.Host != "localhost":
		return nil, errors.New("a file URL is file:///absolute/path or file://./relative/path")
	case runtime.GOOS == "windows":
		dir = strings.TrimPrefix(dir, "/")
	}
	return NewLocal(filepath.FromSlash(path.Join(dir, prefix)))
}

// Redact returns a location without its secrets.
func Redact(location string) string {
	scheme := urlStart.FindString(location)
	if scheme == "" {
		return location
	}
	rest := location[len(scheme):]
	end := strings.IndexAny(rest+"?", "?#")
	// An unescaped password may hold any character, so go by the last "@".
	at := strings.LastIndex(rest, "@")
	host, _, _ := strings.Cut(rest[:end], "/")
	switch {
	case at < 0 || !strings.ContainsAny(host, ":@"):
		return scheme + rest[:end]
	case at < end:
		return scheme + rest[at+1:end]
	}
	return scheme + "..."
}

var (
	urlUser  = regexp.MustCompile(`://[^\s"/]*@`)
	urlQuery = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]*`)
)

// withoutSecrets hides the credentials and query of each URL in an error, where
// SDKs put signed tokens, and each of the given values.
func withoutSecrets(err error, values ...string) error {
	original := err.Error()
	text := urlQuery.ReplaceAllString(urlUser.ReplaceAllString(original, "://"), "$1")
	for _, value := range values {
		if len(value) > len("false") {
			text = strings.ReplaceAll(text, value, "...")
		}
	}
	if text == original {
		return err
	}
	return &redactedError{text, func(target error) bool { return errors.Is(err, target) }}
}

// redactedError has no Unwrap, which would hand the secret to a logger.
type redactedError struct {
	text string
	is   func(error) bool
}

func (e *redactedError) Error() string        { return e.text }
func (e *redactedError) Is(target error) bool { return e.is(target) }
