// Command tarn creates, loads, reads and maintains Tarn tables.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
	_ "gocloud.dev/blob/azureblob"
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"

	"github.com/tarn-table/tarn/cmd/tarn/internal/terminal"
	"github.com/tarn-table/tarn/table"
)

// The exit codes besides 0.
const (
	exitFailure     = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// limitHeap is set only in a process of the command's own.
var limitHeap = func(budget int64) {}

// heapLimit aims to keep the process within one and a half budgets. Left alone, the
// collector lets the heap grow to twice what is live.
func heapLimit(budget int64) int64 {
	// 40 MiB or more of the program's own code are resident too, and the limit is soft.
	const besides, least = 64 << 20, 128 << 20
	return max(min(budget+budget/5, budget+budget/2-besides), least)
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	// A closed pipe must come as an error, so that temporary files are removed.
	signal.Ignore(syscall.SIGPIPE)
	if os.Getenv("GOMEMLIMIT") == "" {
		limitHeap = func(budget int64) { debug.SetMemoryLimit(heapLimit(budget)) }
	}
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run is the whole command. It stops cleanly when ctx ends, and returns the exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdout: &pipe{Writer: stdout}, stderr: stderr, onTerminal: terminal.Is(stdout), memory: defaultMemory}
	a.files.Stdin = stdin
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...))
	root.SetOut(a.stdout)
	root.SetErr(stderr)
	command, err := root.ExecuteContextC(ctx)
	_, misused := errors.AsType[usageError](err)
	_, unknown := errors.AsType[*table.UnknownOutcomeError](err)
	switch {
	case err == nil:
		return 0
	case a.stdout.closed:
		return 0
	case misused || !a.started:
		fmt.Fprintf(terminal.Lines{Writer: stderr}, "tarn: %v\nSee '%s --help'.\n", err, command.CommandPath())
		return exitUsage
	case ctx.Err() != nil && !unknown:
		if a.allOrNothing {
			a.warn("interrupted; nothing was committed")
		} else {
			a.warn("interrupted")
		}
		return exitInterrupted
	}
	a.warnAll(err)
	return exitFailure
}

// A usageError is a mistake in the command line that cobra does not see.
type usageError struct{ error }

func misuse(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// pipe notes when the reader of standard output has gone, as head does.
type pipe struct {
	io.Writer
	closed bool
}

func (p *pipe) Write(data []byte) (int, error) {
	n, err := p.Writer.Write(data)
	p.closed = p.closed || errors.Is(err, syscall.EPIPE) || errors.Is(err, io.ErrClosedPipe)
	return n, err
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "tarn",
		Short: "Keyed, upsertable tables of Parquet files",
		Long: `Tarn keeps keyed, upsertable tables of Parquet files on a disk or an object store.

TABLE is a path, or a URL that starts with s3://, gs:// or azblob://.
FILE is Parquet, Arrow IPC or JSON Lines; - is standard input.`,
		Example: `  tarn create orders --like orders.parquet --key id --order-by version
  tarn upsert orders orders.parquet
  tarn scan orders --where 'state=signed'`,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	a.globalFlags(root.PersistentFlags())
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Defining", a.createCommand(), a.alterCommand())
	group("Writing", a.upsertCommand(), a.deleteCommand(), a.updateCommand(), a.overwriteCommand(),
		a.dropPartitionCommand(), a.truncateCommand(), a.purgeCommand())
	group("Reading", a.scanCommand(), a.getCommand(), a.changesCommand(), a.timelineCommand(), a.infoCommand())
	group("Sources", a.advanceCommand(), a.retireSourceCommand(), a.waitCommand())
	group("History", a.pinCommand(), a.unpinCommand(), a.restoreCommand(), a.cleanCommand())
	group("Services", a.maintainCommand(), a.compactCommand(), a.clusterCommand(), a.reindexCommand(),
		a.repartitionCommand(), a.rebucketCommand(), a.verifyCommand())
	return root
}
