package main

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/table"
)

// The table is on the S3 test server if there is one.
func TestLoad(t *testing.T) {
	beam.Init()
	t.Setenv("TMPDIR", t.TempDir()) // Beam leaves a file there for each pipeline
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const rows = 20_000
	ctx, shape, input, location := t.Context(), workload.Reference, t.TempDir(), t.TempDir()
	if server := os.Getenv("TARN_TEST_S3"); server != "" {
		location = strings.Replace(server, "?", "/"+rand.Text()+"?", 1)
	}
	for name, first := range map[string]int64{"a.parquet": 0, "b.parquet": rows / 4} {
		out, err := os.Create(filepath.Join(input, name))
		must(err)
		w, err := pqarrow.NewFileWriter(shape.Schema(), out, nil, pqarrow.DefaultWriterProps())
		must(err)
		must(w.Write(shape.Range(first, first+rows*3/4)))
		must(w.Close())
	}
	tbl, err := table.Create(ctx, location, table.Spec{Schema: shape.Schema(), Key: shape.Key(), OrderBy: workload.OrderBy}, nil)
	must(err)
	defer tbl.Close(ctx)

	must(load(ctx, "prism", "file://"+filepath.ToSlash(input), location, 4))

	snapshot, err := tbl.Snapshot(ctx, nil)
	must(err)
	stored, err := snapshot.Scan(ctx, nil)
	must(err)
	got, err := workload.DigestAll(stored)
	if must(err); got != shape.Loaded(rows) {
		t.Errorf("the table holds %v, want %v", got, shape.Loaded(rows))
	}
}
