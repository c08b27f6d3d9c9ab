package main

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tarn-table/tarn/cmd/tarn/internal/jsonl"
	"github.com/tarn-table/tarn/cmd/tarn/internal/output"
	"github.com/tarn-table/tarn/table"
)

// parsedFlag declares a flag whose text parse turns into its value.
func parsedFlag[V any](flags *pflag.FlagSet, value *V, parse func(string) (V, error), name, usage string) {
	flags.Func(name, usage, func(text string) (err error) {
		*value, err = parse(text)
		return err
	})
}

// listFlag declares a flag that adds to a list each time that it is given.
func listFlag[V any](flags *pflag.FlagSet, list *[]V, parse func(string) (V, error), name, usage string) {
	flags.Func(name, usage+" (repeatable)", func(text string) error {
		value, err := parse(text)
		*list = append(*list, value)
		return err
	})
}

func require(c *cobra.Command, names ...string) {
	for _, name := range names {
		c.MarkFlagRequired(name) //nolint:errcheck // fails only for an undeclared name
	}
}

// conditions are the values of --where, which must all hold.
type conditions []table.Filter

func (w *conditions) declare(flags *pflag.FlagSet, what string) {
	listFlag(flags, (*[]table.Filter)(w), table.ParseFilter, "where", "only "+what+" that meet a `CONDITION` such as 'fee>=100'")
}

func (w conditions) filter() table.Filter {
	if len(w) == 0 {
		return table.Filter{}
	}
	return table.And(w...)
}

func (a *app) outputFlags(flags *pflag.FlagSet) *output.Target {
	target := &output.Target{Stdout: a.stdout, IsTerminal: a.onTerminal, Memory: &a.memory}
	flags.StringVar(&target.Format, "format", "", "`FORMAT`: table, jsonl, parquet or arrow (default: by the file's extension; table on a terminal; else jsonl)")
	flags.StringVarP(&target.Path, "output", "o", "", "write to `FILE`, which appears only when it is complete")
	return target
}

// reportFlag lets a result that is not rows be printed as JSON.
func (a *app) reportFlag(flags *pflag.FlagSet) {
	parsedFlag(flags, &a.asJSON, func(text string) (bool, error) {
		if text != output.Table && text != output.JSONL {
			return false, errors.New("choose table or jsonl")
		}
		return text == output.JSONL, nil
	}, "format", "`FORMAT`: table (the default) or jsonl")
}

func asOfFlag(flags *pflag.FlagSet) *table.SnapshotOptions {
	at := &table.SnapshotOptions{}
	parsedFlag(flags, at, parseSnapshot, "as-of", "read the table as of a commit's number, a time or a pin: `N|TIME|PIN`")
	return at
}

func retentionFlags(flags *pflag.FlagSet, retention *table.Retention) {
	parsedFlag(flags, &retention.Age, func(text string) (time.Duration, error) {
		age, err := parseDuration(text)
		return max(age, time.Nanosecond), err // to the library, zero means the default
	}, "retain", "keep the history of this `DURATION`, such as 36h or 7d")
	parsedFlag(flags, &retention.Commits, parsePositive, "retain-commits", "keep the history of the last `N` commits")
}

func parseSnapshot(text string) (table.SnapshotOptions, error) {
	if text == "" {
		return table.SnapshotOptions{}, errors.New("expected a commit's number, a time or a pin")
	}
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		number, err := parseCount(text)
		return table.SnapshotOptions{Commit: table.Set(number)}, err
	}
	if at, err := parseTime(text); err == nil {
		return table.SnapshotOptions{Time: at}, nil
	}
	return table.SnapshotOptions{Pin: text}, nil
}

func optional[V any](parse func(string) (V, error)) func(string) (table.Opt[V], error) {
	return func(text string) (table.Opt[V], error) {
		value, err := parse(text)
		return table.Set(value), err
	}
}

func parseCount(text string) (int64, error) { return parseAtLeast(text, 0) }

func parsePositive(text string) (int64, error) { return parseAtLeast(text, 1) }

func parseAtLeast(text string, least int64) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least {
		return 0, fmt.Errorf("expected a whole number, %d or more", least)
	}
	return n, nil
}

func parseBuckets(text string) (int, error) {
	n, err := parsePositive(text)
	return int(min(n, math.MaxInt32)), err
}

func parseTime(text string) (time.Time, error) {
	at, ok := jsonl.ParseTime(text)
	if !ok {
		return at, errors.New("expected a time such as 2024-01-31 or 2024-01-31T08:30:00Z")
	}
	return at, nil
}

// parseDuration reads what package time does, or a number of days such as 7d.
func parseDuration(text string) (time.Duration, error) {
	times := time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok && strings.Trim(days, "0123456789.") == "" {
		text, times = days+"h", 24
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > math.MaxInt64/times {
		return 0, errors.New("expected a duration such as 90s, 36h or 7d")
	}
	return d * times, nil
}

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?(?:([KMGT])(I?B?)|B?)$`)

// parseSize takes kB, MB and so on for powers of 1000, and other units for
// powers of 1024.
func parseSize(text string) (int64, error) {
	if parts := sizePattern.FindStringSubmatch(strings.ToUpper(text)); parts != nil {
		size, _ := strconv.ParseFloat(parts[1], 64)
		base := 1024.0
		if parts[3] == "B" {
			base = 1000
		}
		if parts[2] != "" {
			size *= math.Pow(base, float64(strings.Index(" KMGT", parts[2])))
		}
		if size >= 1 && size < 1<<60 {
			return int64(size), nil
		}
	}
	return 0, errors.New("expected a size such as 512MiB or 2GB")
}

func formatSize(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, unit := float64(bytes)/1024, 0
	for ; size >= 1024; size /= 1024 {
		unit++
	}
	return fmt.Sprintf("%.1f %ciB", size, "KMGTPE"[unit])
}

func formatTime(at time.Time) string { return at.UTC().Format(time.RFC3339Nano) }

func plural[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// cutPair splits text, which must have the given form, at its first equals sign.
func cutPair(text, form string) (left, right string, err error) {
	left, right, ok := strings.Cut(text, "=")
	if !ok || left == "" {
		err = fmt.Errorf("expected %s", form)
	}
	return left, right, err
}

func parseColumn(text string) (arrow.Field, error) {
	name, typeText, err := cutPair(text, "COL=TYPE")
	if err != nil {
		return arrow.Field{}, err
	}
	t, err := table.ParseType(typeText)
	return arrow.Field{Name: name, Type: t, Nullable: true}, err
}

func partitionFlag(flags *pflag.FlagSet, by *[]table.Partitioning) {
	flags.Func("partition-by", "partition by `COL`, or by year(COL), month(COL), day(COL) or hour(COL); several with commas", func(text string) error {
		for part := range strings.SplitSeq(text, ",") {
			partitioning, err := table.ParsePartitioning(part)
			if err != nil {
				return err
			}
			*by = append(*by, partitioning)
		}
		return nil
	})
}
