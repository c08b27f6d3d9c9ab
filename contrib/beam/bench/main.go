// Bench measures what it costs to write a table through Beam:
//
//   - an upsert of a tenth of -rows on Prism, against the same in this process;
//   - how evenly 64 tasks share skewed input; and
//   - the coordinator's time and memory for a table of -groups file groups.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/table"
)

const batchRows = 16 << 10

func main() {
	rows := flag.Int64("rows", 10_000_000, "rows in the table")
	groups := flag.Int64("groups", 10_000, "file groups in the coordinator's table")
	runs := flag.Int("runs", 9, "times to run each upsert")
	parent := flag.String("dir", "", "folder for the tables (default: the temporary one)")
	flag.Parse()
	beam.Init()
	if *rows < 1000 || *groups < 1 || *runs < 1 {
		log.Fatal("-rows must be at least 1000, and -groups and -runs at least 1")
	}
	slog.SetDefault(slog.New(slog.DiscardHandler)) // a failed job says why in its error
	if err := run(context.Background(), *parent, *rows, *groups, *runs); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, parent string, rows, groups int64, runs int) error {
	dir, err := os.MkdirTemp(parent, "tarn-beam-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// Beam leaves an empty temporary file for each pipeline.
	if err := os.Setenv("TMPDIR", dir); err != nil {
		return err
	}
	if err := compareUpserts(ctx, filepath.Join(dir, "upsert"), rows, runs); err != nil {
		return err
	}
	if err := measureSkew(ctx, filepath.Join(dir, "skew"), rows/10); err != nil {
		return err
	}
	return measureCoordinator(ctx, filepath.Join(dir, "coordinator"), groups)
}

func manual() *table.Options { return &table.Options{Maintenance: table.Manual} }

func load(ctx context.Context, location string, shape workload.Shape, rows int64) (*table.Table, error) {
	spec := table.Spec{Schema: shape.Schema(), Key: shape.Key(), OrderBy: workload.OrderBy}
	if column := shape.Partition(); column != "" {
		spec.PartitionBy = []table.Partitioning{{Column: column}}
	}
	t, err := table.Create(ctx, location, spec, manual())
	if err == nil {
		_, err = t.Upsert(ctx, shape.Reader(0, rows), nil)
	}
	return t, err
}
