package iceberg_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	_ "github.com/apache/iceberg-go/io/gocloud/s3"
	icetable "github.com/apache/iceberg-go/table"
	_ "modernc.org/sqlite"

	"github.com/tarn-table/tarn/contrib/iceberg"
	"github.com/tarn-table/tarn/table"
)

var viewName = []string{"lake", "parcels"}

func newSQL(t *testing.T, location string) (*sqlcatalog.Catalog, *sql.DB) {
	db := must(sql.Open("sqlite", filepath.Join(t.TempDir(), "catalog.db")+"?_pragma=synchronous(off)"))(t)
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { check(t, db.Close()) })
	properties := ice.Properties{"s3.endpoint": must(url.Parse(location))(t).Query().Get("endpoint")}
	return must(sqlcatalog.NewCatalog("test", db, sqlcatalog.SQLite, properties))(t), db
}

// newREST serves the part of the REST protocol that a publisher uses, from a SQL catalog.
func newREST(t *testing.T, location string) catalog.Catalog {
	backend, db := newSQL(t, location)
	mux := http.NewServeMux()
	type call struct {
		Name, Namespace json.RawMessage
		Location        string `json:"metadata-location"`
		Requirements    icetable.Requirements
		Updates         icetable.Updates
	}
	route := func(pattern string, status int, do func(r *http.Request, c call) (any, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			var c call
			if r.Method == http.MethodPost {
				if err := json.NewDecoder(r.Body).Decode(&c); err != nil {
					t.Errorf("%s: %v", pattern, err)
				}
			}
			body, err := do(r, c)
			code := status
			if err != nil {
				if code = http.StatusConflict; errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
					code = http.StatusNotFound
				}
				body = map[string]any{"error": map[string]any{"message": err.Error(), "type": "Exception", "code": code}}
			}
			w.WriteHeader(code)
			_ = json.NewEncoder(w).Encode(body)
		})
	}
	load := func(r *http.Request, _ call) (any, error) {
		loaded, err := backend.LoadTable(r.Context(), viewName)
		if err != nil {
			return nil, err
		}
		return map[string]any{"metadata-location": loaded.MetadataLocation(), "metadata": loaded.Metadata()}, nil
	}
	route("GET /v1/config", 200, func(*http.Request, call) (any, error) { return struct{}{}, nil })
	route("GET /v1/namespaces/lake", 200, func(r *http.Request, _ call) (any, error) {
		_, err := backend.LoadNamespaceProperties(r.Context(), viewName[:1])
		return map[string]any{"namespace": viewName[:1]}, err
	})
	route("POST /v1/namespaces", 200, func(r *http.Request, c call) (any, error) {
		return map[string]any{"namespace": c.Namespace}, backend.CreateNamespace(r.Context(), viewName[:1], nil)
	})
	route("POST /v1/namespaces/lake/register", 200, func(r *http.Request, c call) (any, error) {
		const insert = "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location) VALUES ('test', 'lake', 'parcels', ?)"
		if _, err := db.Exec(insert, c.Location); err != nil {
			return nil, err
		}
		return load(r, c)
	})
	route("GET /v1/namespaces/lake/tables/parcels", 200, load)
	route("POST /v1/namespaces/lake/tables/parcels", 200, func(r *http.Request, c call) (any, error) {
		metadata, location, err := backend.CommitTable(r.Context(), viewName, c.Requirements, c.Updates)
		return map[string]any{"metadata-location": location, "metadata": metadata}, err
	})
	route("DELETE /v1/namespaces/lake/tables/parcels", 204, func(r *http.Request, _ call) (any, error) {
		return nil, backend.DropTable(r.Context(), viewName)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return must(rest.NewCatalog(t.Context(), "test", server.URL))(t)
}

func inEachCatalog(t *testing.T, place func(*testing.T) string, test func(f *fixture, opts iceberg.Options)) {
	t.Run("sql", func(t *testing.T) {
		f := newParcels(t, place(t))
		c, _ := newSQL(t, f.location)
		test(f, iceberg.Options{Catalog: c, Identifier: viewName})
	})
	t.Run("rest", func(t *testing.T) {
		f := newParcels(t, place(t))
		test(f, iceberg.Options{Catalog: newREST(t, f.location), Identifier: viewName})
	})
}

func TestACatalogFollowsTheTable(t *testing.T) {
	test := func(f *fixture, opts iceberg.Options) {
		opts.Retain = keepNone
		// The field ids now differ from those that a catalog would give.
		f.alter(table.DropColumn("weight"), table.AddColumn("weight", arrow.PrimitiveTypes.Int32), table.MoveColumn("at", ""))
		first := f.put(0, 50, 1)
		for _, step := range []func(){
			func() {},
			func() { f.put(20, 70, 3) },
			func() { f.alter(table.RenameColumn("city", "town")); opts.FormatVersion = 3 },
			func() { must(f.table.Restore(f.ctx, first.Number))(f.t) },
		} {
			step()
			published := f.publish(f.publisher(opts))
			if loaded := must(opts.Catalog.LoadTable(f.ctx, viewName))(f.t); loaded.MetadataLocation() != published.Metadata {
				f.t.Errorf("the catalog has %s, not %s", loaded.MetadataLocation(), published.Metadata)
			}
			f.verify(published)
			f.checkTidy(published)
			if again := f.publish(f.publisher(opts)); !again.Skipped || again.Metadata != published.Metadata {
				f.t.Errorf("with nothing new, got %+v after %+v", again, published)
			}
		}
	}
	inEachCatalog(t, onDisk, test)
	inEachCatalog(t, onS3, test)
}

func TestPublishersRaceInACatalog(t *testing.T) { inEachCatalog(t, onDisk, (*fixture).race) }

func TestAForeignCommitInACatalogStopsPublishing(t *testing.T) {
	inEachCatalog(t, onDisk, func(f *fixture, opts iceberg.Options) {
		p := f.publisher(opts)
		f.publish(p)
		f.put(0, 5, 2)
		for name := range maps.Keys(foreignChanges(f.metadata(f.publish(p)))) {
			f.put(0, 5, 2)
			_, _, err := opts.Catalog.CommitTable(f.ctx, viewName, nil, foreignChanges(f.metadata(f.publish(p)))[name])
			check(f.t, err)
			f.t.Log(name)
			f.checkForeign(p)
		}
	})
}

func TestAnotherTableOfTheNameIsLeftAlone(t *testing.T) {
	f := newParcels(t, onDisk(t))
	c, _ := newSQL(t, f.location)
	check(t, c.CreateNamespace(f.ctx, viewName[:1], nil))
	schema := ice.NewSchema(0, ice.NestedField{ID: 1, Name: "n", Type: ice.Int32Type{}})
	theirs := must(c.CreateTable(f.ctx, viewName, schema, catalog.WithLocation(t.TempDir())))(t)
	p := f.publisher(iceberg.Options{Catalog: c, Identifier: viewName})
	if _, err := p.Publish(f.ctx); !errors.Is(err, iceberg.ErrForeignCommit) || !strings.Contains(err.Error(), "not published by Tarn") {
		t.Errorf("got %v, want ErrForeignCommit", err)
	}
	check(t, p.Unpublish(f.ctx))
	if now := must(c.LoadTable(f.ctx, viewName))(t); now.MetadataLocation() != theirs.MetadataLocation() {
		t.Errorf("their table is now %s", now.MetadataLocation())
	}
}

func TestViewsOfOneTableKeepApart(t *testing.T) {
	f := newParcels(t, onDisk(t))
	first, _ := newSQL(t, f.location)
	second, _ := newSQL(t, f.location)
	registered := f.publish(f.publisher(iceberg.Options{Catalog: first, Identifier: viewName}))
	if _, err := f.publisher(iceberg.Options{Catalog: second, Identifier: viewName}).Publish(f.ctx); !errors.Is(err, iceberg.ErrMisplaced) {
		t.Errorf("a second catalog got %v, want ErrMisplaced", err)
	}
	for _, opts := range []iceberg.Options{{}, {Catalog: second, Identifier: []string{"lake", "other"}}} {
		f.put(0, 50, 1)
		p := f.publisher(opts)
		f.publish(p)
		check(t, p.Unpublish(f.ctx))
	}
	f.scrape()
	f.checkTidy(registered)
	f.verify(registered)
}
