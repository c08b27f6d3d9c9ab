package integration

import (
	"crypto/rand"
	"net/url"
	"os"
	"testing"

	_ "gocloud.dev/blob/azureblob"
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"

	"github.com/tarn-table/tarn/internal/storage"
)

// server is a kind of object store, named as in its variable TARN_TEST_<name>.
type server string

const (
	s3Server    server = "S3"
	gcsServer   server = "GCS"
	azureServer server = "AZURE"
)

// onEachServer runs a subtest for each kind of server.
func onEachServer(t *testing.T, test func(*testing.T, server)) {
	for _, s := range []server{s3Server, gcsServer, azureServer} {
		t.Run(string(s), func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

// newURL returns the URL of a folder that nobody has used.
func (s server) newURL(t testing.TB) *url.URL {
	t.Helper()
	variable := "TARN_TEST_" + string(s)
	u, err := url.Parse(os.Getenv(variable))
	if err != nil || u.Host == "" {
		t.Fatalf(`%s must be a bucket's URL: run eval "$(.ci/servers start)" first`, variable)
	}
	return u.JoinPath(rand.Text())
}

// newLocation returns a place for a new table.
func (s server) newLocation(t testing.TB) string { return s.newURL(t).String() }

func openStore(t testing.TB, location string) storage.Store {
	t.Helper()
	store, err := storage.Open(t.Context(), location, storage.BucketOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}
