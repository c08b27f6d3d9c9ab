package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/cmd/tarn/internal/jsonl"
	"github.com/tarn-table/tarn/table"
)

func (a *app) createCommand() *cobra.Command {
	var spec table.Spec
	var like string
	var columns []arrow.Field
	c := a.command("create TABLE", "Create an empty table", func(ctx context.Context, args []string) (err error) {
		if like != "" {
			if columns, err = a.columnsLike(ctx, like, columns); err != nil {
				return err
			}
		}
		spec.Schema = arrow.NewSchema(columns, nil)
		t, err := table.Create(ctx, args[0], spec, a.tableOptions(table.Manual))
		if bad, ok := errors.AsType[*table.InputError](err); ok && like != "" {
			if found, ok := spec.Schema.FieldsByName(bad.Column); ok && arrow.IsFloating(found[0].Type.ID()) {
				return fmt.Errorf("%w; --column sets another type", err)
			}
		}
		if err != nil {
			return err
		}
		snapshot, err := t.Snapshot(ctx, nil)
		if err == nil {
			err = a.sayFacts(append([]fact{{"created", t.Location()}}, columnFacts(snapshot.Schema())...))
		}
		return errors.Join(err, t.Close(ctx))
	})
	c.Example = `  tarn create orders --like orders.parquet --key id --order-by version --partition-by 'day(placed_at)'
  tarn create fees --column id=int64 --column 'fee=decimal(12,2)' --key id`
	flags := c.Flags()
	flags.StringVar(&like, "like", "", "take the columns of `FILE`, but not its rows")
	listFlag(flags, &columns, parseColumn, "column", "add a column, or set the type of one of --like: `COL=TYPE`")
	flags.StringSliceVar(&spec.Key, "key", nil, "the key's `COLUMNS`, with commas")
	flags.StringVar(&spec.OrderBy, "order-by", "", "the highest value of `COL` wins (default: the later row wins)")
	listFlag(flags, &spec.ColumnGroups, parseGroup, "group", "columns with an ordering column of their own: `ORDERCOL=A,B`")
	partitionFlag(flags, &spec.PartitionBy)
	flags.StringVar((*string)(&spec.KeyScope), "key-scope", string(table.TableScope), "`SCOPE` in which a key is unique: table or partition")
	flags.StringVar(&spec.Index, "index", table.RecordIndex, "`INDEX`: record, bloom or bucket")
	parsedFlag(flags, &spec.Buckets, parseBuckets, "buckets", "`N` buckets in each partition (default: by the size of its first write)")
	listFlag(flags, &spec.BucketRules, parseBucketRule, "bucket-rule", "buckets for the partitions that match: `PATTERN=N`, as in city=Oslo=16")
	flags.StringVar((*string)(&spec.Type), "type", string(table.MergeOnRead), "`TYPE`: mor (merge on read) or cow (copy on write)")
	flags.StringVar(&spec.EventTime, "event-time", "", "the `COL` that watermarks speak of, to count late rows")
	flags.StringSliceVar(&spec.Sources, "source", nil, "`NAMES` of sources that hold the watermark from the start")
	parsedFlag(flags, &spec.GroupBytes, parseSize, "group-size", "target `SIZE` of a file group in memory (default 128MiB)")
	retentionFlags(flags, &spec.Retain)
	require(c, "key")
	c.MarkFlagsOneRequired("like", "column")
	return c
}

func (a *app) columnsLike(ctx context.Context, name string, given []arrow.Field) ([]arrow.Field, error) {
	stop := a.showProgress("reading", nil)
	columns, err := a.files.Columns(ctx, name, given)
	stop()
	if bad, ok := errors.AsType[*jsonl.Error](err); ok && strings.Contains(bad.Reason, jsonl.MixedTypes) {
		return nil, fmt.Errorf("%w; name its type with --column", err)
	}
	if err == nil && len(columns) == 0 {
		return nil, fmt.Errorf("%s has no columns to take", name)
	}
	for i, column := range columns {
		if column.Type.ID() == arrow.NULL {
			a.warn("column %q is always null, so it is made a string; --column sets another type", column.Name)
			columns[i].Type = arrow.BinaryTypes.String
		}
	}
	return columns, err
}

func parseGroup(text string) (table.ColumnGroup, error) {
	orderBy, columns, err := cutPair(text, "ORDERCOL=A,B")
	return table.ColumnGroup{OrderBy: orderBy, Columns: strings.Split(columns, ",")}, err
}

func parseBucketRule(text string) (table.BucketRule, error) {
	at := strings.LastIndexByte(text, '=')
	if at < 1 {
		return table.BucketRule{}, errors.New("expected PATTERN=N")
	}
	buckets, err := parseBuckets(text[at+1:])
	return table.BucketRule{Pattern: text[:at], Buckets: buckets}, err
}

func (a *app) alterCommand() *cobra.Command {
	var changes []table.SchemaChange
	var retention table.Retention
	c := a.writeCommand("alter TABLE", "Change the columns or the retention, without rewriting data", func(ctx context.Context, tx *table.Tx, _ []string) error {
		if retention != (table.Retention{}) {
			if err := tx.SetRetention(ctx, retention); err != nil || len(changes) == 0 {
				return err
			}
		}
		return tx.Alter(ctx, changes...)
	})
	c.Aliases = []string{"evolve"}
	c.Long = c.Short + ".\n\nThe changes apply in the order given, as one commit. A field of a struct is named a.b."
	c.Example = `  tarn alter orders --add 'tip=decimal(8,2)' --rename note=remark --widen pieces=int64`
	typed := func(change func(string, arrow.DataType) table.SchemaChange) func(string) (table.SchemaChange, error) {
		return func(text string) (table.SchemaChange, error) {
			column, err := parseColumn(text)
			return change(column.Name, column.Type), err
		}
	}
	paired := func(change func(string, string) table.SchemaChange, form string) func(string) (table.SchemaChange, error) {
		return func(text string) (table.SchemaChange, error) {
			left, right, err := cutPair(text, form)
			return change(left, right), err
		}
	}
	flags := c.Flags()
	listFlag(flags, &changes, typed(table.AddColumn), "add", "add a column: `COL=TYPE`")
	listFlag(flags, &changes, typed(table.WidenColumn), "widen", "widen a column's type: `COL=TYPE`")
	listFlag(flags, &changes, paired(table.RenameColumn, "OLD=NEW"), "rename", "rename a column: `OLD=NEW`")
	listFlag(flags, &changes, paired(table.MoveColumn, "COL=AFTER"), "move", "put a column after another, or first if none is named: `COL=AFTER`")
	listFlag(flags, &changes, func(text string) (table.SchemaChange, error) { return table.DropColumn(text), nil }, "drop", "drop `COL`")
	retentionFlags(flags, &retention)
	c.MarkFlagsOneRequired("add", "widen", "rename", "move", "drop", "retain", "retain-commits")
	return c
}
