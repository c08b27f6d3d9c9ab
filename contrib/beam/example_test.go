package tarnbeam_test

import (
	"context"
	"log"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/apache/beam/sdks/v2/go/pkg/beam/core/graph/window"

	"github.com/tarn-table/tarn/compaction"
	tarnbeam "github.com/tarn-table/tarn/contrib/beam"
	"github.com/tarn-table/tarn/table"
)

func workerOptions() *table.Options {
	return &table.Options{Budget: table.NewBudget(4 << 30), SpillDir: "/scratch"}
}

func init() { beam.RegisterFunction(workerOptions) }

func ExampleUpsert() {
	ctx := context.Background()
	_, s := beam.NewPipelineWithRoot()
	var batches beam.PCollection // of tarnbeam.Batch, from an unbounded source
	t, err := tarnbeam.Open(ctx, "s3://lake/waybills", workerOptions)
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close(ctx)

	minutes := beam.WindowInto(s, window.NewFixedWindows(time.Minute), batches)
	written, err := tarnbeam.Upsert(ctx, s, t, minutes, &tarnbeam.WriteOptions{Tasks: 32, Watermark: true})
	if err != nil {
		log.Fatal(err)
	}
	hours := beam.WindowInto(s, window.NewFixedWindows(time.Hour), written.Commits)
	folds, err := tarnbeam.Compact(ctx, s, t, &tarnbeam.CompactOptions{Action: compaction.Fold, After: hours})
	if err != nil {
		log.Fatal(err)
	}
	if err := tarnbeam.Maintain(ctx, s, t, folds); err != nil {
		log.Fatal(err)
	}
}
