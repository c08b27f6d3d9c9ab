package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/contrib/mysql"
)

func statusCommand() *cobra.Command {
	var format string
	command := withConfig("status", "Show each table's committed progress and lag", func(cmd *cobra.Command, config *mysql.Config) error {
		if format != "table" && format != "jsonl" {
			return errors.New("--format is table or jsonl")
		}
		all, err := mysql.ReadStatus(cmd.Context(), config, nil)
		if err != nil {
			return err
		}
		if format == "jsonl" {
			for _, s := range all {
				err = errors.Join(err, json.NewEncoder(cmd.OutOrStdout()).Encode(s))
			}
			return err
		}
		out := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		fmt.Fprintln(out, "TABLE\tSOURCE\tPHASE\tLAG\tPROGRESS")
		for _, s := range all {
			fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\n", s.Table, s.Source, s.Phase, lag(s), progress(s))
		}
		return out.Flush()
	})
	command.Flags().StringVar(&format, "format", "table", "table or jsonl")
	return command
}

func lag(s mysql.Status) string {
	if s.Watermark.IsZero() {
		return "-"
	}
	return s.Lag.Round(100 * time.Millisecond).String()
}

func progress(s mysql.Status) string {
	if s.Phase == mysql.Streaming {
		return "complete up to " + s.Watermark.Format(time.RFC3339)
	}
	text := fmt.Sprintf("%d rows", s.RowsRead)
	if s.RowsExpected > s.RowsRead {
		text = fmt.Sprintf("%d of about %d rows", s.RowsRead, s.RowsExpected)
	}
	if s.Shards > 1 {
		text += fmt.Sprintf(", %d of %d shards done", s.ShardsDone, s.Shards)
	}
	return text
}
