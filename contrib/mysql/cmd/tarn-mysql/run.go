package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tarn-table/tarn/contrib/mysql"
)

func runCommand() *cobra.Command {
	var options mysql.Options
	var once bool
	var profile string
	var every time.Duration
	command := withConfig("run", "Take the snapshots, then follow the binlogs", func(cmd *cobra.Command, config *mysql.Config) error {
		if os.Getenv("GOMEMLIMIT") == "" {
			const program = 56 << 20 // its own code, and what the collector overshoots
			debug.SetMemoryLimit(int64(max(config.Memory*15/16-program, config.Memory/2)))
		}
		if profile != "" {
			file, err := os.Create(profile)
			if err != nil {
				return err
			}
			defer file.Close()
			if err := pprof.StartCPUProfile(file); err != nil {
				return err
			}
			defer pprof.StopCPUProfile()
		}
		ctx := cmd.Context()
		options.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		mirror, err := mysql.Start(ctx, config, &options)
		if err != nil {
			return err
		}
		reporting, stop := context.WithCancel(ctx)
		var reporter sync.WaitGroup
		reporter.Go(func() { reportProgress(reporting, mirror, options.Logger, every) })
		if !once {
			err = mirror.Wait()
		} else if err = mirror.Sync(ctx); ctx.Err() != nil {
			err = errors.New("interrupted before catching up")
		} else if err == nil {
			options.Logger.Info("caught up")
		}
		stop()
		reporter.Wait()
		if closing := mirror.Close(ctx); !errors.Is(closing, context.Canceled) {
			err = errors.Join(err, closing)
		}
		return err
	})
	command.Flags().BoolVar(&once, "once", false, "exit once the tables have caught up")
	command.Flags().StringArrayVar(&options.Resync, "resync", nil, "forget the progress of `TABLE` and take a new snapshot (may be repeated)")
	command.Flags().DurationVar(&every, "progress", 10*time.Second, "how often to log progress and lag (0: never)")
	command.Flags().StringVar(&profile, "cpu-profile", "", "write a CPU profile to `FILE`")
	return command
}

// reportProgress logs a line for each table that needs watching, and one for the rest.
func reportProgress(ctx context.Context, mirror *mysql.Mirror, log *slog.Logger, every time.Duration) {
	for ticks := time.Tick(every); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		var slowest mysql.Status
		streaming := 0
		for _, s := range mirror.Status() {
			switch {
			case s.Problem != "":
				log.Warn(string(s.Phase), "table", s.Table, "source", s.Source, "lag", lag(s), "problem", s.Problem)
			case s.Phase != mysql.Streaming:
				log.Info(string(s.Phase), "table", s.Table, "source", s.Source, "progress", progress(s))
			default:
				if streaming++; s.Lag >= slowest.Lag {
					slowest = s
				}
			}
		}
		if streaming > 0 {
			log.Info("streaming", "feeds", streaming, "most_lag", lag(slowest), "table", slowest.Table, "source", slowest.Source)
		}
	}
}
