package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/cmd/tarn/internal/output"
	"github.com/tarn-table/tarn/table"
)

const noLimit = math.MaxInt64

// resolving makes a subcommand check its output flags before it starts.
func resolving(target *output.Target) func(*cobra.Command, []string) error {
	return func(*cobra.Command, []string) error { return target.Resolve() }
}

// writeRows writes at most limit rows. If they go to a file, it draws their
// progress towards expected, which is 0 if unknown.
func (a *app) writeRows(target *output.Target, rows *table.Rows, limit, expected int64) error {
	defer rows.Release()
	var written atomic.Int64
	if target.Path != "" {
		defer a.showProgress("reading", func() (done, total int64) { return written.Load(), min(expected, limit) })()
	}
	return target.Write(rows.Schema(), func(emit func(arrow.RecordBatch) error) error {
		for written.Load() < limit && rows.Next() {
			batch := rows.RecordBatch()
			if left := limit - written.Load(); batch.NumRows() > left {
				batch = batch.NewSlice(0, left)
			}
			if err := emit(batch); err != nil {
				return err
			}
			written.Add(batch.NumRows())
		}
		return rows.Err()
	})
}

func (a *app) scanCommand() *cobra.Command {
	var (
		options      table.ScanOptions
		where        conditions
		at           *table.SnapshotOptions
		target       *output.Target
		limit        int64 = noLimit
		count, stats bool
	)
	c := a.command("scan TABLE", "Print rows", func(ctx context.Context, args []string) error {
		return a.withSnapshot(ctx, args[0], at, func(snapshot *table.Snapshot) error {
			options.Where = where.filter()
			expected := snapshot.Info().Rows
			if count {
				options.Columns = snapshot.KeyColumns()[:1]
			}
			rows, err := snapshot.Scan(ctx, &options)
			switch {
			case err != nil:
			case count:
				err = a.sayCount(rows)
			default:
				err = a.writeRows(target, rows, limit, expected)
			}
			if err == nil && stats {
				err = json.NewEncoder(a.stderr).Encode(rows.Stats())
			}
			return err
		})
	})
	c.Long = c.Short + `, in no particular order.

A CONDITION is COL=VALUE (also !=, <, <=, >, >=), COL^=PREFIX, COL in (A,B),
COL not in (A,B), COL is null, or COL is not null.`
	c.Example = `  tarn scan orders --columns id,fee --where 'fee>=100' --where 'state in (lost,late)'
  tarn scan orders --as-of 17 -o before.parquet`
	flags := c.Flags()
	columnsFlag(c, &options.Columns)
	where.declare(flags, "rows")
	at, target = asOfFlag(flags), a.outputFlags(flags)
	parsedFlag(flags, &limit, parseCount, "limit", "stop after `N` rows")
	flags.BoolVar(&count, "count", false, "print only the number of rows")
	flags.BoolVar(&options.ReadOptimized, "read-optimized", false, "read only the base files, which may be stale")
	flags.BoolVar(&stats, "stats", false, "report on standard error what was pruned and read")
	for _, other := range []string{"columns", "limit", "output", "format"} {
		c.MarkFlagsMutuallyExclusive("count", other)
	}
	c.PreRunE = resolving(target)
	return c
}

func columnsFlag(c *cobra.Command, columns *[]string) {
	c.Flags().StringSliceVar(columns, "columns", nil, "only these `COLUMNS`, with commas")
}

func (a *app) sayCount(rows *table.Rows) error {
	defer rows.Release()
	var n int64
	for rows.Next() {
		n += rows.RecordBatch().NumRows()
	}
	if err := rows.Err(); err != nil {
		return err
	}
	return a.say("%d", n)
}

func (a *app) getCommand() *cobra.Command {
	var options table.GetOptions
	var at *table.SnapshotOptions
	var target *output.Target
	c := a.command("get TABLE KEYPART...", "Print the row with a key; fail if there is none", func(ctx context.Context, args []string) error {
		return a.withSnapshot(ctx, args[0], at, func(snapshot *table.Snapshot) error {
			var parts []any
			for _, part := range args[1:] {
				parts = append(parts, table.Text(part))
			}
			key, err := snapshot.Key(parts...)
			if err != nil {
				return err
			}
			row, found, err := snapshot.Get(ctx, key, &options)
			if err != nil {
				return err
			}
			if !found[0] {
				return errors.New("no row has this key")
			}
			return target.Write(row.Schema(), func(emit func(arrow.RecordBatch) error) error { return emit(row) })
		})
	})
	c.Example = `  tarn get routes SFO JFK
  tarn get balances --format jsonl -- -17`
	columnsFlag(c, &options.Columns)
	at, target = asOfFlag(c.Flags()), a.outputFlags(c.Flags())
	c.PreRunE = resolving(target)
	c.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w (put -- before a key that starts with a dash)", err)
	})
	return c
}
