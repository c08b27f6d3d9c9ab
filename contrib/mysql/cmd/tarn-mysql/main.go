// Command tarn-mysql mirrors MySQL tables into Tarn tables.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	_ "gocloud.dev/blob/azureblob"
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"

	"github.com/tarn-table/tarn/contrib/mysql"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := newCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "tarn-mysql:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tarn-mysql",
		Short: "Mirror MySQL tables into Tarn tables",
		Long: `Mirror MySQL tables into Tarn tables: a snapshot without locks, then the binlog.

CONFIG is a TOML file:

  lake = "s3://lake/mysql"

  [[source]]
  address = "db.internal:3306"
  user = "tarn"
  password_env = "MYSQL_PASSWORD"
  tables = ["shop.*"]`,
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(runCommand(), checkCommand(), statusCommand(), keygenCommand(), decryptCommand())
	return root
}

// withConfig makes a command whose one argument is a config file.
func withConfig(name, short string, run func(*cobra.Command, *mysql.Config) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " CONFIG", Short: short, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config, err := mysql.LoadConfig(args[0])
			if err != nil {
				return err
			}
			return run(cmd, config)
		},
	}
}

func checkCommand() *cobra.Command {
	return withConfig("check", "Check the sources' settings, privileges and tables", func(cmd *cobra.Command, config *mysql.Config) error {
		findings, err := mysql.Check(cmd.Context(), config)
		if err != nil {
			return err
		}
		problems := 0
		for _, f := range findings {
			fmt.Fprintf(cmd.OutOrStdout(), "%s: %s\n", f.Severity, f)
			if f.Severity != mysql.Warning {
				problems++
			}
		}
		if problems > 0 {
			return fmt.Errorf("%d of these must be put right", problems)
		}
		fmt.Fprintln(cmd.OutOrStdout(), "the sources are ready")
		return nil
	})
}
