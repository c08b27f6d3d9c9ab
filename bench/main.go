// Command bench measures Tarn against its speed targets, against other table
// formats, and at ten billion rows. README.md describes the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"strconv"
	"strings"
	"syscall"
)

const usageText = `Usage:
  bench [flags] [NAME...]        speed targets: "core" (the default), "all", or names from -list
  bench peers [flags]            Tarn and other formats on the same files
  bench report [flags] FILE      Markdown tables, and a chart, from a JSON file of results
  bench scale [flags] RUN...     the large runs: record, uuid, capture

Flags:
`

// childVariable marks a process that the benchmark started to drive Tarn in.
const childVariable = "TARN_BENCH_CHILD"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	if os.Getenv(childVariable) != "" {
		return attempt(func() { serveTarn(ctx, args[0], os.Stdin, out) })
	}
	command := runTargets
	subcommands := map[string]func(*session, []string){"peers": runPeers, "report": runReport, "scale": runScale}
	if len(args) > 0 && subcommands[args[0]] != nil {
		command, args = subcommands[args[0]], args[1:]
	}
	s := &session{ctx: ctx, out: out, flags: flag.NewFlagSet("bench", flag.ExitOnError)}
	s.flags.Usage = func() {
		fmt.Fprint(os.Stderr, usageText)
		s.flags.PrintDefaults()
	}
	if err := attempt(func() { command(s, args) }); err != nil {
		return err
	}
	if len(s.failed) > 0 {
		return fmt.Errorf("failed: %s", strings.Join(s.failed, ", "))
	}
	return nil
}

// session is what all subcommands share: flags, a work folder and the results.
type session struct {
	ctx   context.Context
	out   io.Writer
	flags *flag.FlagSet

	dir     string // outlives the run
	scratch string // inside dir, and removed at the end
	resume  bool
	results *results
	failed  []string
}

// start parses the flags, among them those that every measuring subcommand has,
// and returns what to call at the end.
func (s *session) start(args []string) (finish func()) {
	// The temporary folder may be in memory, where a sync costs nothing.
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = os.TempDir()
	}
	s.flags.StringVar(&s.dir, "dir", filepath.Join(cache, "tarn-bench"), "work in this `folder`, on the disk to measure")
	s.flags.BoolVar(&s.resume, "resume", false, "skip what the -json file already has at this size")
	file := s.flags.String("json", "", "add the results to this `file`")
	profile := s.flags.String("cpuprofile", "", "write a CPU profile to this `file`; timed Tarn calls have the tag timed=tarn")
	check(s.flags.Parse(args))

	s.results = openResults(*file)
	s.dir = must(filepath.Abs(s.dir))
	check(os.MkdirAll(s.dir, 0o755))
	var samples *os.File
	if *profile != "" {
		samples = must(os.Create(*profile))
		check(pprof.StartCPUProfile(samples))
	}
	s.scratch = must(os.MkdirTemp(s.dir, "run-"))
	return func() {
		os.RemoveAll(s.scratch)
		if samples != nil {
			pprof.StopCPUProfile()
			check(samples.Close())
		}
	}
}

// try runs one benchmark, and notes its failure so that the others can go on.
func (s *session) try(name string, benchmark func()) {
	err := attempt(benchmark)
	check(s.ctx.Err())
	if err != nil {
		fmt.Fprintf(s.out, "%s FAILED: %v\n", name, err)
		s.failed = append(s.failed, name)
	}
}

// count is a flag's number, which may end in k, M or B.
type count int64

func (s *session) countFlag(name string, value int64, usage string) *int64 {
	s.flags.Var((*count)(&value), name, usage)
	return &value
}

var multiples = []struct {
	suffix string
	factor count
}{{"B", 1e9}, {"M", 1e6}, {"k", 1e3}, {"", 1}}

func (c count) String() string {
	for _, m := range multiples {
		if c != 0 && c%m.factor == 0 {
			return fmt.Sprintf("%d%s", c/m.factor, m.suffix)
		}
	}
	return "0"
}

func (c *count) Set(text string) error {
	for _, m := range multiples {
		digits, ok := strings.CutSuffix(text, m.suffix)
		if n, err := strconv.ParseInt(digits, 10, 64); ok && err == nil && n > 0 && count(n) <= 1e12/m.factor {
			*c = count(n) * m.factor
			return nil
		}
	}
	return fmt.Errorf("want a positive number such as 5000, 200k, 10M or 10B")
}
