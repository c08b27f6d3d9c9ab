// Command tarn-iceberg publishes a Tarn table as an Apache Iceberg table.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	_ "gocloud.dev/blob/azureblob"
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"

	"github.com/tarn-table/tarn/contrib/iceberg"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	status := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use: "tarn-iceberg", Short: "Publish a Tarn table as a read-only Apache Iceberg table, over the same files",
		SilenceUsage: true, SilenceErrors: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(publishCommand(), unpublishCommand())
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, "tarn-iceberg:", err)
		return 1
	}
	return 0
}

func publishCommand() *cobra.Command {
	var opts iceberg.Options
	var every time.Duration
	cmd := viewCommand(&opts, func(cmd *cobra.Command, p *iceberg.Publisher) error {
		if cmd.Flags().Changed("every") {
			return follow(cmd, p, every)
		}
		published, err := p.Publish(cmd.Context())
		if err == nil {
			_, err = fmt.Fprintln(cmd.OutOrStdout(), published.Metadata)
		}
		return err
	})
	cmd.Use, cmd.Short = "publish TABLE", "Publish the newest snapshot, and print the location of the metadata file"
	flags := cmd.Flags()
	flags.IntVar(&opts.FormatVersion, "format-version", 0, "Iceberg format: 2, or 3 for deletion vectors (default: the view's, at first 2)")
	flags.DurationVar(&every, "every", 0, "keep publishing at this interval, with a line for each new metadata file")
	flags.DurationVar(&opts.Retain.Age, "retain", iceberg.DefaultRetention, "keep an Iceberg snapshot so long after it is replaced")
	flags.Int64Var(&opts.Retain.Commits, "keep", 1, "keep at least so many Iceberg snapshots")
	// The current snapshot always stays, and to the library a zero Retention is the default.
	cmd.PreRun = func(*cobra.Command, []string) { opts.Retain.Commits = cmp.Or(opts.Retain.Commits, 1) }
	flags.StringSliceVar(&opts.Omit, "omit", nil, "columns to leave out")
	return cmd
}

// follow ends well on a signal, and with the last error if that will not pass.
func follow(cmd *cobra.Command, p *iceberg.Publisher, every time.Duration) (last error) {
	for published, err := range p.Follow(cmd.Context(), every) {
		if last = err; err != nil {
			if !iceberg.IsLasting(err) {
				fmt.Fprintln(cmd.ErrOrStderr(), "tarn-iceberg: will try again:", err)
				last = nil
			}
		} else if _, err := fmt.Fprintln(cmd.OutOrStdout(), published.Metadata); err != nil {
			return err
		}
	}
	return last
}

func unpublishCommand() *cobra.Command {
	cmd := viewCommand(&iceberg.Options{}, func(cmd *cobra.Command, p *iceberg.Publisher) error { return p.Unpublish(cmd.Context()) })
	cmd.Use, cmd.Short = "unpublish TABLE", "Remove the Iceberg table and release its pins; the Tarn table stays"
	return cmd
}

// viewCommand has the flags that say which view is meant, and opens it for do.
func viewCommand(opts *iceberg.Options, do func(*cobra.Command, *iceberg.Publisher) error) *cobra.Command {
	var choice catalogChoice
	cmd := &cobra.Command{Args: cobra.ExactArgs(1), RunE: func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		if err := choice.open(ctx, args[0], opts); err != nil {
			return err
		}
		if closer, ok := opts.Catalog.(io.Closer); ok {
			defer closer.Close()
		}
		opts.Table.Writer = "tarn-iceberg"
		p, err := iceberg.Open(ctx, args[0], opts)
		if err != nil {
			return err
		}
		return errors.Join(do(cmd, p), p.Close(context.WithoutCancel(ctx)))
	}}
	flags := cmd.Flags()
	flags.StringVar(&opts.Location, "location", "", "the table's folder as engines spell it, if they differ")
	flags.StringVar(&choice.kind, "catalog", "", "register in a catalog: rest, sql, glue or hive")
	flags.StringVar(&choice.identifier, "name", "", "the table's `NAMESPACE.NAME` in the catalog")
	flags.StringVar(&choice.name, "catalog-name", "default", "the catalog's own name, which a SQL catalog stores with each table")
	flags.StringArrayVar(&choice.properties, "property", nil, "a `KEY=VALUE` of the catalog, or KEY=env:VARIABLE for a secret")
	return cmd
}
