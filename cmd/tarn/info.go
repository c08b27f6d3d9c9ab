package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/table"
)

func (a *app) timelineCommand() *cobra.Command {
	after := int64(-1)
	c := a.command("timeline TABLE", "Print a line for each commit", func(ctx context.Context, args []string) error {
		return a.withTable(ctx, args[0], func(t *table.Table) error { return a.sayTimeline(ctx, t, after) })
	})
	a.reportFlag(c.Flags())
	parsedFlag(c.Flags(), &after, parseCount, "from", "only the commits after commit `N`")
	return c
}

func (a *app) sayTimeline(ctx context.Context, t *table.Table, after int64) error {
	for commit, err := range t.Timeline(ctx, after) {
		switch {
		case err != nil:
		case a.asJSON:
			err = a.sayJSON(commit)
		default:
			err = a.say("%6d  %s  %s", commit.Number, commit.Time.UTC().Format(time.RFC3339), describeWork(commit))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func describeWork(commit table.Commit) string {
	text := summarize(commit)
	if took := commit.Duration.Round(time.Millisecond); took > 0 {
		text += fmt.Sprintf(", in %s", took)
	}
	if commit.Writer != "" {
		text += ", by " + commit.Writer
	}
	return text
}

func (a *app) infoCommand() *cobra.Command {
	var at *table.SnapshotOptions
	var count bool
	c := a.command("info TABLE", "Show a table's definition and health", func(ctx context.Context, args []string) error {
		return a.withSnapshot(ctx, args[0], at, func(snapshot *table.Snapshot) (err error) {
			info := snapshot.Info()
			if count {
				if info.Rows, err = snapshot.Count(ctx); err != nil {
					return err
				}
				info.RowsExact = true
			}
			if a.asJSON {
				return a.sayJSON(newReport(snapshot, info))
			}
			return a.sayFacts(slices.Concat(healthFacts(snapshot, info), progressFacts(snapshot), specFacts(snapshot.Spec()), columnFacts(snapshot.Schema())))
		})
	})
	at = asOfFlag(c.Flags())
	c.Flags().BoolVar(&count, "count", false, "count the rows, where they would be estimated")
	a.reportFlag(c.Flags())
	return c
}

// A fact is a labelled line of a report. One with no text is left out.
type fact struct{ label, text string }

func (a *app) sayFacts(facts []fact) error {
	for _, f := range facts {
		if f.text == "" {
			continue
		}
		if err := a.say("%-13s %s", f.label, f.text); err != nil {
			return err
		}
	}
	return nil
}

func healthFacts(snapshot *table.Snapshot, info table.Info) []fact {
	rows := fmt.Sprint(info.Rows)
	if !info.RowsExact {
		rows = "about " + rows
	}
	files := func(n, bytes int64) string { return plural(n, "file") + ", " + formatSize(bytes) }
	return []fact{
		{"commit", fmt.Sprintf("%d at %s", snapshot.Number(), snapshot.Time().UTC().Format(time.RFC3339))},
		{"history", fmt.Sprintf("from commit %d", info.Oldest)},
		{"rows", rows},
		{"tombstones", fmt.Sprint(info.Tombstones)},
		{"layout", plural(info.Groups, "file group") + " in " + plural(info.Partitions, "partition")},
		{"bases", files(int64(info.Bases), info.BaseBytes)},
		{"folds", files(int64(info.Folds), info.FoldBytes)},
		{"logs", files(int64(info.Logs), info.LogBytes) + ", " + plural(info.LogRows, "row")},
		{"debt", fmt.Sprintf("%.0f%% of the stored rows await compaction", 100*info.Debt)},
		{"index size", plural(info.IndexRuns, "run") + ", " + formatSize(info.IndexBytes)},
	}
}

func progressFacts(snapshot *table.Snapshot) (facts []fact) {
	if watermark := snapshot.Watermark(); !watermark.IsZero() {
		facts = append(facts, fact{"watermark", formatTime(watermark)})
	}
	sources, pins := snapshot.Sources(), snapshot.Pins()
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		source, parts := sources[name], []string{name}
		if offset, ok := source.Offset.Get(); ok {
			parts = append(parts, fmt.Sprintf("offset %d", offset))
		}
		if source.Position != "" {
			parts = append(parts, "position "+source.Position)
		}
		if !source.Watermark.IsZero() {
			parts = append(parts, "watermark "+formatTime(source.Watermark))
		}
		if source.Retired {
			parts = append(parts, "retired")
		}
		facts = append(facts, fact{"source", strings.Join(parts, ", ")})
	}
	for _, name := range slices.Sorted(maps.Keys(pins)) {
		text := fmt.Sprintf("%s, commit %d", name, pins[name].Commit)
		if pins[name].Hold {
			text += " and all later ones"
		}
		if expires := pins[name].Expires; !expires.IsZero() {
			text += ", until " + expires.UTC().Format(time.RFC3339)
		}
		facts = append(facts, fact{"pin", text})
	}
	return facts
}

func specFacts(spec table.Spec) []fact {
	index := spec.Index
	if spec.Buckets > 0 {
		index += ", " + plural(spec.Buckets, "bucket")
	}
	for _, rule := range spec.BucketRules {
		index += fmt.Sprintf(", %d for %s", rule.Buckets, rule.Pattern)
	}
	var retained []string
	if spec.Retain.Age > 0 {
		retained = append(retained, spec.Retain.Age.String())
	}
	if spec.Retain.Commits > 0 {
		retained = append(retained, plural(spec.Retain.Commits, "commit"))
	}
	facts := []fact{
		{"type", string(spec.Type)},
		{"index", index},
		{"key", strings.Join(spec.Key, ", ")},
		{"key scope", string(spec.KeyScope)},
		{"order by", spec.OrderBy},
		{"partition by", strings.Join(partitionNames(spec), ", ")},
		{"event time", spec.EventTime},
		{"retain", strings.Join(retained, ", ")},
	}
	for _, group := range spec.ColumnGroups {
		facts = append(facts, fact{"group", strings.Join(group.Columns, ", ") + ", ordered by " + group.OrderBy})
	}
	return facts
}

func partitionNames(spec table.Spec) (names []string) {
	for _, partitioning := range spec.PartitionBy {
		names = append(names, partitioning.String())
	}
	return names
}

func columnFacts(schema *arrow.Schema) (facts []fact) {
	for _, f := range schema.Fields() {
		facts = append(facts, fact{"column", f.Name + " " + table.FormatType(f.Type)})
	}
	return facts
}

// A report is what info prints as JSON.
type report struct {
	Commit int64     `json:"commit"`
	Time   time.Time `json:"time"`
	table.Info
	Watermark   time.Time               `json:"watermark,omitzero"`
	Sources     map[string]table.Source `json:"sources,omitempty"`
	Pins        map[string]table.Pin    `json:"pins,omitempty"`
	Type        table.Type              `json:"type"`
	Index       string                  `json:"index"`
	Key         []string                `json:"key"`
	KeyScope    table.KeyScope          `json:"key_scope"`
	OrderBy     string                  `json:"order_by,omitempty"`
	PartitionBy []string                `json:"partition_by,omitempty"`
	Columns     []reportColumn          `json:"columns"`
}

type reportColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

func newReport(snapshot *table.Snapshot, info table.Info) report {
	spec := snapshot.Spec()
	r := report{
		Commit: snapshot.Number(), Time: snapshot.Time(), Info: info,
		Watermark: snapshot.Watermark(), Sources: snapshot.Sources(), Pins: snapshot.Pins(),
		Type: spec.Type, Index: spec.Index, Key: spec.Key, KeyScope: spec.KeyScope, OrderBy: spec.OrderBy, PartitionBy: partitionNames(spec),
	}
	for _, f := range snapshot.Schema().Fields() {
		r.Columns = append(r.Columns, reportColumn{f.Name, table.FormatType(f.Type)})
	}
	return r
}
