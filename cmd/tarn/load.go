package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/cmd/tarn/internal/input"
	"github.com/tarn-table/tarn/cmd/tarn/internal/jsonl"
	"github.com/tarn-table/tarn/table"
)

// A load is a write of the rows of files.
type load struct {
	options table.WriteOptions
	source  sourceFlags
	rejects rejects
	bytes   int64
	// accepted counts the rows of the files that were not rejected.
	accepted atomic.Int64
}

// loadCommand makes a subcommand that writes its FILEs as one commit.
func (a *app) loadCommand(use, short string, l *load, work step) *cobra.Command {
	c := a.command(use, short, func(ctx context.Context, args []string) (err error) {
		if l.bytes, err = input.Size(args[1:]); err != nil {
			return err
		}
		if err := l.rejects.open(args[1:]); err != nil {
			return err
		}
		defer l.rejects.discard()
		return a.transact(ctx, args, l, func(ctx context.Context, tx *table.Tx, files []string) error {
			if err := l.source.advance(tx); err != nil {
				return err
			}
			if err := work(ctx, tx, files); err != nil {
				return err
			}
			// Before the commit, so that no crash loses a row that it leaves out.
			return l.rejects.publish()
		})
	})
	a.writeFlags(c)
	l.source.declare(c)
	c.Flags().StringVar(&l.rejects.path, "reject-file", "", "write bad rows to `FILE` and commit the others")
	return c
}

type rowWriter func(context.Context, array.RecordReader, *table.WriteOptions) error

// feedEach makes a call for each file, so that any error can name its file, and
// a file sees the columns that the ones before it added.
func (a *app) feedEach(ctx context.Context, tx *table.Tx, l *load, files []string, write rowWriter) error {
	for i := range files {
		if err := a.feed(ctx, tx, l, files[i:i+1], write); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) feed(ctx context.Context, tx *table.Tx, l *load, files []string, write rowWriter) error {
	reading, options := input.Options{Table: tx.Schema(), Evolve: l.options.Evolve}, l.options
	if l.rejects.file != nil {
		reading.Reject = l.rejects.addLine
	}
	rows := a.files.Read(ctx, files, reading)
	defer rows.Close()
	if l.rejects.file != nil {
		options.Reject = func(bad table.Rejected) error {
			l.accepted.Add(-1)
			return l.rejects.addRow(rows.Locate(bad.Err.Row), bad)
		}
	}
	err := write(ctx, rows, &options)
	l.accepted.Add(rows.Rows())
	if bad, ok := errors.AsType[*table.InputError](err); ok {
		return fmt.Errorf("%s: %w", rows.Locate(bad.Row), &table.InputError{Column: bad.Column, Reason: bad.Reason})
	}
	if bad, ok := errors.AsType[*jsonl.Error](err); ok && bad.Reason == jsonl.UnknownColumn {
		return fmt.Errorf("%w; upsert --evolve adds new columns", rows.Err())
	}
	if err != nil && rows.Err() != nil {
		return rows.Err()
	}
	return err
}

func (a *app) upsertCommand() *cobra.Command {
	var l load
	c := a.loadCommand("upsert TABLE FILE...", "Insert or update rows, as one commit", &l, func(ctx context.Context, tx *table.Tx, files []string) error {
		return a.feedEach(ctx, tx, &l, files, tx.Upsert)
	})
	c.Long = c.Short + `.

A column that a row lacks keeps its stored value, and a null clears it.
A row whose _op column is "delete" deletes its key.`
	c.Example = `  tarn upsert orders monday.parquet tuesday.jsonl
  tarn changes orders --from 17 | tarn upsert replica - --replace`
	evolveFlag(c, &l)
	c.Flags().BoolVar(&l.options.Replace, "replace", false, "replace stored rows whole, whatever their ordering values")
	return c
}

func evolveFlag(c *cobra.Command, l *load) {
	c.Flags().BoolVar(&l.options.Evolve, "evolve", false, "add the columns that the table lacks")
}

func (a *app) deleteCommand() *cobra.Command {
	var l load
	var where conditions
	c := a.loadCommand("delete TABLE [FILE...]", "Delete the keys in files, or the rows that meet a condition", &l, func(ctx context.Context, tx *table.Tx, files []string) error {
		if len(where) > 0 {
			return tx.DeleteWhere(ctx, where.filter())
		}
		return a.feedEach(ctx, tx, &l, files, tx.Delete)
	})
	c.Long = c.Short + `.

A FILE holds the key columns. A row that also has an ordering value leaves a
tombstone, which stops older puts. Any other delete erases the key outright.`
	where.declare(c.Flags(), "rows")
	c.PreRunE = func(_ *cobra.Command, args []string) error {
		if (len(args) > 1) == (len(where) > 0) {
			return errors.New("give either FILEs of keys or --where")
		}
		return nil
	}
	return c
}

func (a *app) overwriteCommand() *cobra.Command {
	var l load
	var where conditions
	c := a.loadCommand("overwrite TABLE FILE...", "Replace all rows, or those of some partitions", &l, func(ctx context.Context, tx *table.Tx, files []string) error {
		// One call, since a second overwrite would remove the rows of the first.
		err := a.feed(ctx, tx, &l, files, func(ctx context.Context, rows array.RecordReader, options *table.WriteOptions) error {
			return tx.Overwrite(ctx, where.filter(), rows, options)
		})
		if err == nil && l.accepted.Load() == 0 { // as a failed export leaves it
			return errors.New("the input has no rows to write; to remove rows, use truncate or drop-partition")
		}
		return err
	})
	evolveFlag(c, &l)
	where.declare(c.Flags(), "partitions")
	return c
}
