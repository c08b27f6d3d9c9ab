// Command bench measures publishing on the reference workload, against the fold
// alone, and DuckDB on the published table, against plain Parquet.
//
// Run it from the module's folder: go run ./bench -rows 10000000
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/compaction"
	"github.com/tarn-table/tarn/contrib/iceberg"
	"github.com/tarn-table/tarn/table"
)

var (
	rows    = flag.Int64("rows", 10_000_000, "rows in the table; a batch has a hundredth")
	rounds  = flag.Int("rounds", 5, "batches, each followed by a publication")
	version = flag.Int("format-version", 2, "Iceberg format version")
	parent  = flag.String("dir", "", "where to make the tables (default: the temporary folder)")
	duckdb  = flag.Bool("duckdb", true, "also time DuckDB, installing it if needed")
)

func main() {
	flag.Parse()
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if *rows < 1000 || *rounds < 1 {
		return errors.New("-rows must be at least 1000, and -rounds at least 1")
	}
	dir, err := os.MkdirTemp(*parent, "tarn-iceberg-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	folded, published := filepath.Join(dir, "folded"), filepath.Join(dir, "published")
	if err := errors.Join(load(ctx, folded), os.CopyFS(published, os.DirFS(folded))); err != nil {
		return err
	}
	metadata, err := measure(ctx, folded, published)
	if err != nil || !*duckdb {
		return err
	}
	python, err := exec.CommandContext(ctx, "readers/install").Output()
	if err != nil {
		return fmt.Errorf("install DuckDB: %w", err)
	}
	queries := exec.CommandContext(ctx, strings.TrimSpace(string(python)), "-B", "readers/time_queries.py", metadata, filepath.Join(dir, "plain.parquet"))
	queries.Stdout, queries.Stderr = os.Stdout, os.Stderr
	return queries.Run()
}

var manual = &table.Options{Maintenance: table.Manual}

func load(ctx context.Context, location string) error {
	shape := workload.Reference
	t, err := table.Create(ctx, location, table.Spec{Schema: shape.Schema(), Key: shape.Key(), OrderBy: workload.OrderBy}, manual)
	if err != nil {
		return err
	}
	if _, err = t.Upsert(ctx, shape.Reader(0, *rows), nil); err == nil {
		_, err = t.Compact(ctx, nil)
	}
	return errors.Join(err, t.Close(ctx))
}

// measure gives two equal tables the same batches, folds one and publishes the other.
func measure(ctx context.Context, folded, published string) (metadata string, err error) {
	// The fold has a handle apart from its writer's, as the publisher has.
	var tables [3]*table.Table
	for i, location := range []string{folded, published, folded} {
		if tables[i], err = table.Open(ctx, location, manual); err != nil {
			return "", err
		}
		defer tables[i].Close(ctx)
	}
	// With no retention each publication also expires one, as in the steady state.
	p, err := iceberg.Open(ctx, published, &iceberg.Options{FormatVersion: *version, Retain: table.Retention{Commits: 1}})
	if err != nil {
		return "", err
	}
	defer p.Close(ctx)
	publish := func() error {
		publication, err := p.Publish(ctx)
		metadata = publication.Metadata
		return err
	}
	fold := func() error {
		_, err := tables[2].Compact(ctx, &table.CompactOptions{Strategy: compaction.All(compaction.Fold)})
		return err
	}
	first, err := timed(publish)
	if err != nil {
		return "", err
	}
	fmt.Printf("%d rows, format version %d, %d cores\nfirst publication: %.1f ms\n", *rows, *version, runtime.GOMAXPROCS(0), first)
	model := workload.NewModel(workload.Reference, *rows)
	var ratios []float64
	for round := range *rounds {
		batch := model.Next(workload.Mix{Op: workload.Upsert, Pick: workload.Uniform, Rows: *rows / 100})
		var took [2]float64
		for _, i := range []int{round % 2, 1 - round%2} {
			if _, err := tables[i].Upsert(ctx, table.Batches(batch), nil); err != nil {
				return "", err
			}
			if took[i], err = timed([]func() error{fold, publish}[i]); err != nil {
				return "", err
			}
		}
		ratios = append(ratios, took[1]/took[0])
		fmt.Printf("batch %d: fold %.1f ms, publish %.1f ms, ratio %.2f\n", round+1, took[0], took[1], took[1]/took[0])
	}
	slices.Sort(ratios)
	fmt.Printf("publish / fold: median %.2f (target: at most 1.3)\n", ratios[len(ratios)/2])
	return metadata, measureIdle(published, publish)
}

func measureIdle(location string, publish func() error) error {
	before, beforeErr := modified(location)
	took, err := timed(publish)
	after, afterErr := modified(location)
	if err := errors.Join(beforeErr, err, afterErr); err != nil {
		return err
	}
	if !maps.Equal(before, after) {
		return errors.New("publishing with nothing new wrote files")
	}
	fmt.Printf("publish with nothing new: %.1f ms, no file written\n", took)
	return nil
}

// timed returns milliseconds.
func timed(do func() error) (float64, error) {
	runtime.GC()
	start := time.Now()
	err := do()
	return time.Since(start).Seconds() * 1000, err
}

// modified returns when each file and folder was last changed.
func modified(dir string) (map[string]int64, error) {
	times := map[string]int64{}
	return times, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			times[path] = info.ModTime().UnixNano()
		}
		return err
	})
}
