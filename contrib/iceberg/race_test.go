package iceberg_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tarn-table/tarn/contrib/iceberg"
	"github.com/tarn-table/tarn/table"
)

// publisherBehind reaches the fixture's S3 server through a handler.
func (f *fixture) publisherBehind(handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) *iceberg.Publisher {
	endpoint := must(url.Parse(f.location))(f.t).Query().Get("endpoint")
	server := httputil.NewSingleHostReverseProxy(must(url.Parse(endpoint))(f.t))
	server.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, server) }))
	f.t.Cleanup(proxy.Close)
	behind := *f
	behind.location = strings.Replace(f.location, endpoint, proxy.URL, 1)
	return behind.publisher(iceberg.Options{Retain: keepNone})
}

func (f *fixture) hinted() iceberg.Publication {
	return iceberg.Publication{Metadata: fmt.Sprintf("/iceberg/metadata/v%s.metadata.json", f.read("/iceberg/metadata/version-hint.text"))}
}

// A killed publisher is one whose requests stop arriving, with the last unanswered.
func TestAPublisherMayDieAfterAnyWrite(t *testing.T) {
	f := newParcels(t, onS3(t))
	survivor := f.publisher(iceberg.Options{Retain: keepNone})
	published := f.publish(survivor)
	for limit := int64(1); ; limit++ {
		f.put(0, 5, 1)
		ctx, kill := context.WithCancel(f.ctx)
		var writes atomic.Int64
		var serial sync.Mutex
		_, _ = f.publisherBehind(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			serial.Lock()
			defer serial.Unlock()
			switch {
			case writes.Load() >= limit:
				w.WriteHeader(http.StatusForbidden)
			case r.Method != http.MethodGet && r.Method != http.MethodHead && writes.Add(1) == limit:
				server.ServeHTTP(httptest.NewRecorder(), r)
				kill()
			default:
				server.ServeHTTP(w, r)
			}
		}).Publish(ctx)
		kill()
		must(f.table.Clean(f.ctx, &table.CleanOptions{Retain: keepNone}))(t)
		for _, file := range f.liveFiles(f.metadata(f.hinted()).CurrentSnapshot()) {
			must(f.store.Get(f.ctx, strings.TrimPrefix(file.FilePath(), strings.TrimSuffix(f.metadata(f.hinted()).Location(), "iceberg"))))(t)
		}
		published = f.publish(survivor)
		if f.checkTidy(published); !strings.HasSuffix(published.Metadata, f.hinted().Metadata) {
			t.Fatalf("after write %d the hint gives %s for %s", limit, f.hinted().Metadata, published.Metadata)
		}
		if writes.Load() < limit {
			break
		}
	}
	f.verify(published)
}

func TestAStalledPublisherCannotCommitIntoThePast(t *testing.T) {
	f := newParcels(t, onS3(t))
	other := f.publisher(iceberg.Options{Retain: keepNone})
	f.publish(other)
	f.put(0, 5, 1)
	stalled, resume, done := make(chan struct{}), make(chan struct{}), make(chan error)
	var once sync.Once
	slow := f.publisherBehind(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut && path.Base(r.URL.Path) == "v2.metadata.json" {
			once.Do(func() { close(stalled); <-resume })
		}
		server.ServeHTTP(w, r)
	})
	var late, newest iceberg.Publication
	go func() {
		var err error
		late, err = slow.Publish(f.ctx)
		done <- err
	}()
	select {
	case <-stalled:
	case err := <-done:
		t.Fatalf("the publisher did not stall: %v", err)
	}
	for round := range 13 { // Enough for version 2 to be deleted.
		f.change(func(tx *table.Tx) error {
			return tx.Advance(table.Progress{Watermark: firstDay.Add(time.Duration(round))})
		})
		newest = f.publish(other)
	}
	close(resume)
	check(t, <-done)
	if late.Metadata != newest.Metadata || !strings.HasSuffix(newest.Metadata, f.hinted().Metadata) {
		t.Errorf("the stalled publisher gave %+v and the hint %s, want %+v", late, f.hinted().Metadata, newest)
	}
	f.checkTidy(late)
}

// race runs three publishers beside a writer that moves rows, compacts and cleans.
func (f *fixture) race(opts iceberg.Options) {
	t := f.t
	var publishers sync.WaitGroup
	var written atomic.Int64
	var finished atomic.Bool
	var seen sync.Map
	for range 3 {
		p := f.publisher(opts)
		publishers.Go(func() {
			for last := false; !last; {
				last = finished.Load()
				due := written.Load()
				published, err := p.Publish(f.ctx)
				if err != nil || published.Commit < due {
					t.Errorf("after commit %d, got %+v, %v", due, published, err)
					return
				}
				if seen.Store(published.SnapshotID, published); published.Skipped {
					time.Sleep(10 * time.Millisecond)
				}
			}
		})
	}
	for round := range int64(6) {
		written.Store(f.put(round*7, round*7+40, 3*round+3).Number)
		if round%3 == 1 {
			f.scrape()
		}
	}
	finished.Store(true)
	publishers.Wait()
	last := f.publish(f.publisher(opts))
	f.checkTidy(last)
	f.scrape()
	metadata := f.metadata(last)
	for _, value := range seen.Range {
		if p := value.(iceberg.Publication); metadata.SnapshotByID(p.SnapshotID) != nil {
			f.compare(request{Metadata: last.Metadata, Snapshot: p.SnapshotID, Expected: f.rowsAt(p.Commit)})
		} else if opts.Retain != keepNone {
			t.Errorf("%+v was lost", p)
		}
	}
}

func TestPublishersRaceBesideAWriter(t *testing.T) {
	onEachStore(t, func(t *testing.T, location string) { newParcels(t, location).race(iceberg.Options{}) })
	t.Run("expiring", func(t *testing.T) { newParcels(t, onDisk(t)).race(iceberg.Options{Retain: keepNone, FormatVersion: 3}) })
}

func TestFollowYieldsEachChangeAndEndsOnALastingError(t *testing.T) {
	f := newParcels(t, onDisk(t))
	due, steps := f.head().Number(), 0
	var last error
	for published, err := range f.publisher(iceberg.Options{}).Follow(f.ctx, time.Millisecond) {
		if last = err; err != nil {
			continue
		}
		if published.Commit != due {
			t.Fatalf("got commit %d, want %d", published.Commit, due)
		}
		if steps++; steps < 3 {
			due = f.put(0, 5, 1).Number
		} else {
			f.alter(table.AddColumn("huge", must(table.ParseType("uint64"))(t)))
		}
	}
	if steps != 3 || !iceberg.IsLasting(last) {
		t.Errorf("it ended after %d steps with %v", steps, last)
	}
}
