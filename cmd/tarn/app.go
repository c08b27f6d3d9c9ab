package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tarn-table/tarn/cmd/tarn/internal/input"
	"github.com/tarn-table/tarn/cmd/tarn/internal/terminal"
	"github.com/tarn-table/tarn/table"
)

const defaultMemory = 1 << 30

// An app is one run of the command: its streams, and the flags that several
// subcommands share. A subcommand is a method that declares its own flags and
// returns a cobra.Command, whose action calls package table and prints.
type app struct {
	files      input.Files
	stdout     *pipe
	stderr     io.Writer
	onTerminal bool

	memory         int64
	options        table.Options
	verbose, quiet bool
	asJSON         bool
	noMaintenance  bool

	// started is set once cobra has accepted the command line.
	started bool
	// allOrNothing is set while the work is one commit that has not been made.
	allOrNothing bool
}

func (a *app) globalFlags(flags *pflag.FlagSet) {
	parsedFlag(flags, &a.memory, parseSize, "memory", "memory budget, a `SIZE` such as 512MiB (default 1GiB)")
	flags.IntVar(&a.options.Workers, "workers", 0, "tasks that run at once (default: one for each core)")
	flags.StringVar(&a.files.SpillDir, "spill-dir", "", "`FOLDER` for temporary files")
	flags.StringVar(&a.options.CacheDir, "cache-dir", "", "`FOLDER` that caches an object store's index files")
	flags.StringVar(&a.options.Writer, "writer", "", "`LABEL` to record in commits")
	flags.BoolVarP(&a.verbose, "verbose", "v", false, "log to standard error")
	flags.BoolVarP(&a.quiet, "quiet", "q", false, "show no progress bar")
}

// An action gets the arguments of its subcommand, TABLE included.
type action func(ctx context.Context, args []string) error

// command makes a subcommand whose arguments are as use spells them: a word in
// brackets is optional, and one that ends in dots repeats.
func (a *app) command(use, short string, do action) *cobra.Command {
	words := strings.Fields(use)[1:]
	return &cobra.Command{
		Use: use, Short: short,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < len(words) && !strings.HasPrefix(words[len(args)], "[") {
				return fmt.Errorf("missing %s", strings.TrimSuffix(words[len(args)], "..."))
			}
			if len(args) > len(words) && !strings.Contains(use, "...") {
				return fmt.Errorf("unexpected argument %q", args[len(words)])
			}
			return nil
		},
		RunE: func(c *cobra.Command, args []string) error {
			a.started = true
			return do(c.Context(), args)
		},
	}
}

// tableOptions returns options whose budget all tables of this run share.
func (a *app) tableOptions(maintenance table.Maintenance) *table.Options {
	if a.options.Budget == nil {
		limitHeap(a.memory)
		a.files.Memory = a.memory
		a.options.Budget, a.options.SpillDir = table.NewBudget(a.memory), a.files.SpillDir
		if a.verbose {
			a.options.Logger = slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
		}
	}
	options := a.options
	options.Maintenance = maintenance
	return &options
}

// withTable opens a table for work that starts no maintenance.
func (a *app) withTable(ctx context.Context, location string, work func(*table.Table) error) error {
	t, err := table.Open(ctx, location, a.tableOptions(table.Manual))
	if err != nil {
		return err
	}
	return errors.Join(work(t), t.Close(ctx))
}

func (a *app) withSnapshot(ctx context.Context, location string, at *table.SnapshotOptions, work func(*table.Snapshot) error) error {
	return a.withTable(ctx, location, func(t *table.Table) error {
		snapshot, err := t.Snapshot(ctx, at)
		if err != nil {
			return err
		}
		return work(snapshot)
	})
}

// showProgress draws a bar, if someone is watching, until stop is called. With
// a nil measure it draws a spinner.
func (a *app) showProgress(label string, measure func() (done, total int64)) (stop func()) {
	if a.quiet || a.verbose || !terminal.Is(a.stderr) {
		return func() {}
	}
	if measure == nil {
		measure = func() (done, total int64) { return 0, 0 }
	}
	return terminal.Progress(a.stderr, label, measure)
}

// say prints one line of a result.
func (a *app) say(format string, args ...any) error {
	_, err := fmt.Fprintln(a.stdout, terminal.Escape(fmt.Sprintf(format, args...)))
	return err
}

func (a *app) sayJSON(value any) error {
	line, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return a.say("%s", line)
}

func (a *app) warn(format string, args ...any) {
	fmt.Fprintln(a.stderr, "tarn:", terminal.Escape(fmt.Sprintf(format, args...)))
}

// warnAll prints each line of an error, since joined errors have one each.
func (a *app) warnAll(err error) {
	for line := range strings.SplitSeq(err.Error(), "\n") {
		a.warn("%s", line)
	}
}

// sayCommit prints the outcome of a command that commits.
func (a *app) sayCommit(commit table.Commit) error {
	switch {
	case a.asJSON:
		return a.sayJSON(commit)
	case commit.Skipped:
		return a.say("nothing to commit: already applied, or nothing to do; the newest commit is %d", commit.Number)
	}
	return a.say("commit %d: %s", commit.Number, summarize(commit))
}

func summarize(commit table.Commit) string {
	parts := []string{commit.Operation}
	for _, count := range []struct {
		n    int64
		noun string
	}{{commit.Puts, "put"}, {commit.Deletes, "delete"}, {commit.Late, "late row"}} {
		if count.n > 0 {
			parts = append(parts, plural(count.n, count.noun))
		}
	}
	if commit.Bytes > 0 {
		parts = append(parts, formatSize(commit.Bytes))
	}
	return strings.Join(parts, ", ")
}
