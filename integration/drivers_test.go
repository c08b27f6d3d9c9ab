package integration

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	gcs "cloud.google.com/go/storage"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
	"gocloud.dev/blob/gcsblob"
	"gocloud.dev/blob/s3blob"
	"google.golang.org/api/option"

	"github.com/tarn-table/tarn/internal/storage"
	"github.com/tarn-table/tarn/internal/storage/storagetest"
)

// answer is one scripted reply. A body shorter than its length is cut off.
type answer struct {
	status     int
	code, body string
	length     int
	err        error
}

// script stands in for the network under a real driver, for the replies that a
// test server does not give. Its last answer repeats.
type script struct {
	answers  []answer
	requests atomic.Int64
	received atomic.Int64 // bytes
}

func (s *script) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		n, _ := io.Copy(io.Discard, r.Body)
		s.received.Add(n)
		r.Body.Close()
	}
	a := s.answers[min(int(s.requests.Add(1)), len(s.answers))-1]
	if a.err != nil {
		return nil, a.err
	}
	if a.code != "" {
		a.body = "<Error><Code>" + a.code + "</Code></Error>"
	}
	length := cmp.Or(a.length, len(a.body))
	header := http.Header{"Content-Length": {fmt.Sprint(length)}, "X-Ms-Error-Code": {a.code}, "Last-Modified": {"Mon, 02 Jan 2006 15:04:05 GMT"}}
	return &http.Response{Request: r, StatusCode: a.status, Header: header, ContentLength: int64(length),
		Body: io.NopCloser(strings.NewReader(a.body))}, nil
}

// scripted returns a store whose SDK, where it can, makes no retries of its own.
func scripted(t *testing.T, s server, answers ...answer) (storage.Store, *script) {
	network := &script{answers: answers}
	client := &http.Client{Transport: network}
	var bucket *blob.Bucket
	var err error
	switch s {
	case s3Server:
		bucket, err = s3blob.OpenBucket(t.Context(), s3.New(s3.Options{Region: "test", BaseEndpoint: aws.String("https://127.0.0.1"),
			Credentials: aws.AnonymousCredentials{}, HTTPClient: client, Retryer: aws.NopRetryer{}}), "lake", nil)
	case gcsServer:
		var google *gcs.Client
		if google, err = gcs.NewClient(t.Context(), option.WithHTTPClient(client), option.WithEndpoint("https://127.0.0.1/storage/v1/")); err == nil {
			bucket, err = gcsblob.OpenBucket(t.Context(), nil, "lake", &gcsblob.Options{Client: google})
		}
	case azureServer:
		opts := &container.ClientOptions{ClientOptions: policy.ClientOptions{Transport: client, Retry: policy.RetryOptions{MaxRetries: -1}}}
		var azure *container.Client
		if azure, err = container.NewClientWithNoCredential("https://127.0.0.1/account/lake?sig=SECRET", opts); err == nil {
			bucket, err = azureblob.OpenBucket(t.Context(), azure, nil)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	store, err := storage.NewBucket(bucket, storage.BucketOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return store, network
}

func TestOnlyAMissingObjectIsNotFound(t *testing.T) {
	noHost := &url.Error{Op: "Get", URL: "https://127.0.0.1/?sig=SECRET", Err: &net.DNSError{Err: "no such host", IsNotFound: true}}
	for _, c := range []struct {
		server   server
		answer   answer
		absent   bool
		requests int64
	}{
		{s3Server, answer{status: 404, code: "NoSuchKey"}, true, 1},
		{s3Server, answer{status: 404, code: "NoSuchBucket"}, false, 1},
		{s3Server, answer{status: 404}, false, 1},
		{s3Server, answer{status: 301, code: "PermanentRedirect"}, false, 1},
		{s3Server, answer{status: 403, code: "AccessDenied"}, false, 1},
		{s3Server, answer{status: 403, code: "ObjectNotInActiveTierError"}, false, 1},
		{s3Server, answer{status: 503, code: "SlowDown"}, false, 5},
		{gcsServer, answer{status: 403, code: "AccessDenied"}, false, 1},
		{gcsServer, answer{status: 404, code: "NoSuchBucket"}, false, 2},
		{azureServer, answer{status: 404, code: "BlobNotFound"}, true, 1},
		{azureServer, answer{status: 404, code: "ContainerNotFound"}, false, 1},
		{azureServer, answer{status: 404, code: "ResourceNotFound"}, false, 1},
		{azureServer, answer{status: 403, code: "AuthorizationFailure"}, false, 1},
		{azureServer, answer{err: noHost}, false, 5},
	} {
		t.Run(fmt.Sprint(c.server, c.answer.status, c.answer.code), func(t *testing.T) {
			t.Parallel()
			store, network := scripted(t, c.server, c.answer)
			_, err := store.Get(t.Context(), "file")
			if err == nil || errors.Is(err, storage.ErrNotFound) != c.absent || network.requests.Load() != c.requests ||
				strings.Contains(fmt.Sprintf("%+v", err), "SECRET") {
				t.Errorf("after %d requests: %v", network.requests.Load(), err)
			}
		})
	}
}

func TestAConditionalPutIsRetriedUntilItIsDecided(t *testing.T) {
	conflict, taken := answer{status: 409, code: "ConditionalRequestConflict"}, answer{status: 412, code: "PreconditionFailed"}
	for _, c := range []struct {
		server  server
		answers []answer
		want    error
	}{
		{s3Server, []answer{conflict, {status: 200}}, nil},
		{s3Server, []answer{conflict, {err: io.EOF}, taken}, storage.ErrExists},
		{gcsServer, []answer{taken}, storage.ErrExists},
		{azureServer, []answer{{status: 500}, {status: 409, code: "BlobAlreadyExists"}}, storage.ErrExists},
	} {
		store, network := scripted(t, c.server, c.answers...)
		if err := store.PutIfAbsent(t.Context(), "file", []byte("data")); !errors.Is(err, c.want) || network.requests.Load() != int64(len(c.answers)) {
			t.Errorf("%s %v: after %d requests: %v", c.server, c.answers, network.requests.Load(), err)
		}
	}
}

func TestACutBodyIsFetchedAgain(t *testing.T) {
	for _, s := range []server{s3Server, azureServer} {
		cut, whole := answer{status: 200, body: "da", length: 4}, answer{status: 200, body: "data"}
		store, _ := scripted(t, s, cut, whole, cut, whole)
		got, getErr := store.Get(t.Context(), "file")
		read, readErr := storagetest.ReadRange(t.Context(), store, "file", 4, 0, 4)
		if string(got) != "data" || string(read) != "data" || getErr != nil || readErr != nil {
			t.Errorf("%s: got %q (%v) and %q (%v)", s, got, getErr, read, readErr)
		}
	}
}

func TestEachDriverSendsASmallObjectInOneRequest(t *testing.T) {
	for s, done := range map[server]answer{s3Server: {status: 200}, gcsServer: {status: 200, body: "{}"}, azureServer: {status: 201}} {
		for _, size := range []int{0, 1000, 8 << 20} {
			store, network := scripted(t, s, done)
			if err := storagetest.Write(t.Context(), store, "file", make([]byte, size)); err != nil || network.requests.Load() != 1 {
				t.Errorf("%s, %d bytes: %d requests, %v", s, size, network.requests.Load(), err)
			}
		}
	}
}

func TestALargeObjectStreams(t *testing.T) {
	begun := answer{status: 200, body: "<Result><UploadId>1</UploadId></Result>"}
	for s, done := range map[server]answer{s3Server: begun, azureServer: {status: 201}} {
		store, network := scripted(t, s, done)
		w, err := store.Create(t.Context(), "file")
		if err != nil {
			t.Fatal(err)
		}
		piece := make([]byte, 1<<20)
		for written := int64(1 << 20); written <= 128<<20; written += 1 << 20 {
			_, err := w.Write(piece)
			if held := written - network.received.Load(); err != nil || held > 64<<20 {
				t.Fatalf("%s: %d bytes are held back (%v)", s, held, err)
			}
		}
		if err := w.Commit(); err != nil || network.received.Load() < 128<<20 {
			t.Errorf("%s: sent %d bytes (%v)", s, network.received.Load(), err)
		}
	}
}
