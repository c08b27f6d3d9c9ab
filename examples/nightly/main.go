// Nightly lands two streams in one table, each owning part of a row, while a
// downstream job waits for each day to be complete and then copies what changed.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarn-table/tarn/table"
)

// Scan is an event of the depots' stream, and Payment one of billing's.
type (
	Scan struct {
		ID        string
		ScannedAt time.Time
		State     string
	}
	Payment struct {
		ID       string
		PaidAt   time.Time
		FeeCents int64
	}
)

// Waybill is a whole row.
type Waybill struct {
	ID        string
	ScannedAt *time.Time
	State     *string
	PaidAt    *time.Time
	FeeCents  *int64
}

const days = 2

var firstDay = time.Date(2026, 5, 1, 0, 0, 0, 0, time.UTC)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "nightly")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	schema, err := table.SchemaOf[Waybill]()
	if err != nil {
		return err
	}
	live, err := table.Create(ctx, filepath.Join(dir, "live"), table.Spec{
		Schema: schema, Key: []string{"id"}, OrderBy: "scanned_at",
		ColumnGroups: []table.ColumnGroup{{OrderBy: "paid_at", Columns: []string{"fee_cents"}}},
		Sources:      []string{"depots", "billing"},
	}, nil)
	if err != nil {
		return err
	}
	defer live.Close(ctx)
	report, err := table.Create(ctx, filepath.Join(dir, "report"), table.Spec{Schema: schema, Key: []string{"id"}}, nil)
	if err != nil {
		return err
	}
	defer report.Close(ctx)

	jobs, ctx := errgroup.WithContext(ctx)
	jobs.Go(func() error {
		return feed(ctx, live, "depots", func(id string, at time.Time) Scan { return Scan{id, at, "signed"} })
	})
	jobs.Go(func() error {
		return feed(ctx, live, "billing", func(id string, at time.Time) Payment { return Payment{id, at, 1200} })
	})
	jobs.Go(func() error {
		for day := range days {
			if err := copyDay(ctx, live, report, firstDay.AddDate(0, 0, day), out); err != nil {
				return err
			}
		}
		return nil
	})
	return jobs.Wait()
}

// feed writes an event for each hour, with its offset and the time reached.
func feed[Event any](ctx context.Context, t *table.Table, source string, event func(id string, at time.Time) Event) error {
	stream := t.NewStream(ctx, &table.StreamOptions{MaxRows: 6})
	for hour := range int64(24 * days) {
		at := firstDay.Add(time.Duration(hour) * time.Hour)
		progress := table.Progress{Source: source, Offset: table.Set(hour), Watermark: at.Add(time.Hour)}
		rows := table.Structs([]Event{event(fmt.Sprintf("SF%d", hour), at)})
		if _, err := stream.Write(ctx, rows, &table.WriteOptions{Progress: []table.Progress{progress}}); err != nil {
			return err
		}
	}
	return stream.Close(ctx)
}

// copyDay is safe to run twice: the report stores how far it has come, in the
// same commit as the rows.
func copyDay(ctx context.Context, live, report *table.Table, day time.Time, out io.Writer) error {
	complete, err := live.Wait(ctx, day.AddDate(0, 0, 1))
	if err != nil {
		return err
	}
	if _, err := report.Pull(ctx, complete, nil); err != nil {
		return err
	}
	return summarise(ctx, report, day, out)
}

func summarise(ctx context.Context, report *table.Table, day time.Time, out io.Writer) error {
	snap, err := report.Snapshot(ctx, nil)
	if err != nil {
		return err
	}
	var waybills, fees int64
	thatDay := table.And(table.Ge("scanned_at", day), table.Lt("scanned_at", day.AddDate(0, 0, 1)), table.NotNull("fee_cents"))
	for w, err := range table.Scan[Waybill](ctx, snap, &table.ScanOptions{Where: thatDay}) {
		if err != nil {
			return err
		}
		waybills, fees = waybills+1, fees+*w.FeeCents
	}
	_, err = fmt.Fprintf(out, "%s: %d waybills, %d cents\n", day.Format(time.DateOnly), waybills, fees)
	return err
}
