package main

import (
	"bufio"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/tarn-table/tarn/bench/workload"
)

//go:embed peers/*.py
var pythonDrivers embed.FS

// The operations that are reported.
const (
	opLoad      = "load"
	opWrite     = "write" // an upsert, a partial put or a delete, as the workload says
	opWriteScan = "write+scan"
	opScan      = "scan"
	opChanges   = "changes"
	opGet       = "get"
)

// peerRun is one system's run of one workload.
type peerRun struct {
	System    string          `json:"system"`
	Version   string          `json:"version"`
	Workload  string          `json:"workload"`
	Rows      int64           `json:"rows"`
	BatchRows int64           `json:"batch_rows"`
	Costs     map[string]cost `json:"costs"`
	Checked   string          `json:"checked,omitempty"` // the count and checksum that it gave
	TimedOut  bool            `json:"timed_out,omitempty"`
	Error     string          `json:"error,omitempty"`
}

// comparison runs systems one after another, so that each has the machine to itself.
type comparison struct {
	*session
	batches int
	limit   time.Duration
	inputs  map[string]*inputs
	loaded  map[string]workload.Digest // by the base file
}

func runPeers(s *session, args []string) {
	c := &comparison{session: s, inputs: map[string]*inputs{}, loaded: map[string]workload.Digest{}}
	rows := s.countFlag("rows", 10e6, "the `number` of rows in the table; the wide one has a fifth")
	systemNames := s.flags.String("peers", "all", "the systems to run, as a `list` of names or their first words; -NAME leaves one out")
	scenarioNames := s.flags.String("workloads", referenceScenario+",changes", "the workloads to run, as a `list` like -peers")
	list := s.flags.Bool("list", false, "list the systems and the workloads")
	s.flags.IntVar(&c.batches, "batches", 5, "the `number` of batches to write")
	s.flags.DurationVar(&c.limit, "limit", 10*time.Minute, "the time limit of each operation")
	defer s.start(args)()
	chosen := choose(systems, *systemNames, func(s system) (string, bool) { return s.name, !s.is(optional) })
	work := choose(scenarios(), *scenarioNames, func(s scenario) (string, bool) { return s.name, true })
	if *list {
		for _, sys := range systems {
			fmt.Fprintln(s.out, "system  ", sys.name)
		}
		for _, scenario := range scenarios() {
			fmt.Fprintln(s.out, "workload", scenario.name)
		}
		return
	}
	if *rows < 1000 || c.batches < 1 || s.flags.NArg() > 0 {
		abortf("peers takes only flags, with at least 1000 rows and 1 batch")
	}
	check(os.CopyFS(s.scratch, pythonDrivers))
	for _, sys := range chosen {
		s.try(sys.name, func() { c.runSystem(sys, work, *rows) })
	}
	writePeerTargets(s.out, s.results.Peers)
}

// choose applies a list such as "all,-hudi" in order.
func choose[T any](all []T, list string, describe func(T) (name string, inAll bool)) (chosen []T) {
	wanted := make([]bool, len(all))
	for word := range strings.SplitSeq(list, ",") {
		word, without := strings.CutPrefix(word, "-")
		// A whole name means that one alone, unless it is left out.
		exact := !without && slices.ContainsFunc(all, func(item T) bool { name, _ := describe(item); return name == word })
		matched := false
		for i, item := range all {
			if name, inAll := describe(item); name == word || word == "all" && inAll || !exact && strings.HasPrefix(name, word+"-") {
				wanted[i], matched = !without, true
			}
		}
		if !matched {
			abortf("nothing is named %q; -list shows the names", word)
		}
	}
	for i, item := range all {
		if wanted[i] {
			chosen = append(chosen, item)
		}
	}
	return chosen
}

// contender is a system during its turn.
type contender struct {
	*comparison
	system
	running *process
	bases   map[string]string // the loaded table's folder, by input file and feature
	tables  string
}

func (c *comparison) runSystem(sys system, work []scenario, rows int64) {
	turn := &contender{comparison: c, system: sys, bases: map[string]string{}, tables: must(os.MkdirTemp(c.scratch, "tables-"))}
	defer os.RemoveAll(turn.tables)
	defer turn.stop()
	for _, scenario := range work {
		run := peerRun{System: sys.name, Workload: scenario.name, Rows: scenario.rowsOf(rows), Costs: map[string]cost{}}
		same := func(r peerRun) bool {
			return r.System == run.System && r.Workload == run.Workload && r.Rows == run.Rows
		}
		done := func(r peerRun) bool { return same(r) && (r.Error == "" || r.TimedOut) }
		if slices.Contains(sys.lacks, scenario.feature) || c.resume && slices.ContainsFunc(c.results.Peers, done) {
			continue
		}
		batches := c.batches
		if scenario.feature == changeFeed {
			batches = 1
		}
		in := c.inputsFor(scenario, run.Rows, batches)
		err := attempt(func() { turn.run(in, &run) })
		check(c.ctx.Err())
		if err != nil {
			turn.stop()
			run.Error, run.TimedOut = strings.ReplaceAll(err.Error(), c.scratch, ""), errors.Is(err, errTimeLimit)
			if !run.TimedOut {
				c.failed = append(c.failed, sys.name+" on "+scenario.name)
			}
		}
		c.results.Peers = append(slices.DeleteFunc(c.results.Peers, same), run)
		c.results.save()
		fmt.Fprintln(c.out, run)
	}
}

func (r peerRun) String() string {
	text := fmt.Sprintf("%-13s %-12s %5v rows", r.System, r.Workload, count(r.Rows))
	for _, op := range operations {
		if c, ok := r.Costs[op]; ok {
			text += fmt.Sprintf("  %s %s", op, quantity(c.Seconds, "s"))
		}
	}
	return text + "  " + cmp.Or(r.Error, "checked")
}

func (c *contender) stop() {
	if c.running != nil {
		c.running.stop()
		c.running = nil
	}
}

// restart gives the next step a new process, so that its peak memory is its own,
// and warms that process up on a small table. Spark keeps its first process.
func (c *contender) restart(in *inputs) *process {
	if c.running != nil && c.is(onSpark) {
		return c.running
	}
	c.stop()
	if c.is(isTarn) {
		c.running = c.startTarn(c.variant, c.limit)
	} else {
		script := filepath.Join(c.scratch, "peers", c.driver+"_driver.py")
		c.running = c.startProcess(c.name, c.limit, pythonFor(c.driver), script, c.variant)
	}
	small, rows, batches := in.scenario, int64(2_000), 1
	if c.is(onSpark) { // The JIT compiler needs more.
		rows, batches = 100_000, 2
	}
	rows = min(rows, in.rows)
	small.name, small.mix.Rows = "warm-up-"+small.name, rows/4
	warmUp, ignored := c.inputsFor(small, rows, batches), &peerRun{Costs: map[string]cost{}}
	dir := c.newTable()
	defer os.RemoveAll(dir)
	c.load(warmUp, dir)
	c.exercise(warmUp, dir, ignored, false)
	return c.running
}

func pythonFor(driver string) string {
	tools, environment := os.Getenv("TARN_TOOLS"), "main"
	if tools == "" {
		tools = filepath.Join(must(os.UserHomeDir()), ".cache", "tarn-tools")
	}
	if driver == "paimon" {
		environment = driver
	}
	python := must(filepath.Abs(filepath.Join(tools, "peers", environment, "bin", "python")))
	if _, err := os.Stat(python); err != nil {
		abortf("the peers are not installed: run bench/peers/install")
	}
	return python
}

// newTable returns a path that no process can have cached anything about.
func (c *contender) newTable() string {
	return filepath.Join(must(os.MkdirTemp(c.tables, "t")), "table")
}

func (c *contender) layoutFor(in *inputs, dir string) *tableLayout {
	layout := layoutOf(dir, in.shape, in.rows)
	if slices.Contains(c.needs, in.feature) {
		layout.Feature = in.feature
	}
	return layout
}

func (c *contender) load(in *inputs, dir string) cost {
	c.running.ask(request{Op: "stage", File: in.base})
	settle(c.tables)
	loading := c.running.cost(request{Op: "load", Table: c.layoutFor(in, dir)})
	c.running.ask(request{Op: "close"})
	return loading
}

func (c *contender) run(in *inputs, run *peerRun) {
	run.BatchRows = in.batchRows
	key := in.base + c.layoutFor(in, "").Feature
	if c.bases[key] == "" {
		c.restart(in)
		dir := c.newTable()
		loading := c.load(in, dir)
		c.bases[key] = dir
		if in.name == referenceScenario || in.shape != workload.Reference {
			run.Costs[opLoad] = loading
		}
	}
	run.Version = c.restart(in).ask(request{Op: "version"}).Version
	dir := c.newTable()
	defer os.RemoveAll(dir)
	check(os.CopyFS(dir, os.DirFS(c.bases[key])))
	c.exercise(in, dir, run, true)
}

// exercise writes the batches and runs the queries. In earnest, it repeats the
// cheap ones and checks the answers.
func (c *contender) exercise(in *inputs, dir string, run *peerRun, earnest bool) {
	p, out := c.running, filepath.Join(c.tables, "answer.arrows")
	defer os.Remove(out)
	query := func(op string, want workload.Digest) (first cost) {
		costs := []cost{p.cost(request{Op: op})}
		for earnest && len(costs) < 3 && costs[0].Seconds < 1.5 {
			costs = append(costs, p.cost(request{Op: op}))
		}
		if earnest {
			p.ask(request{Op: op, File: in.base, Out: out})
			expect(op, digestOfStream(out), want)
		}
		run.Costs[op], run.Checked = typical(costs), want.String()
		return costs[0]
	}

	p.ask(request{Op: "open", Table: c.layoutFor(in, dir)})
	var writes []cost
	for _, batch := range in.batches {
		p.ask(request{Op: "stage", File: batch})
		settle(c.tables)
		writes = append(writes, p.cost(request{Op: string(in.mix.Op)}))
	}
	if in.feature == changeFeed {
		query(opChanges, in.changed)
	} else {
		run.Costs[opWrite] = typical(writes)
		run.Costs[opWriteScan] = typical(writes).then(query(opScan, in.table))
	}
	if in.name == referenceScenario {
		p.ask(request{Op: "prepare_gets"})
		getting, answer := p.measure(request{Op: opGet, File: in.sample, Out: out})
		expect(opGet, digestOfStream(out), workload.DigestOf(in.sampled.NewSlice(0, answer.Gets)))
		run.Costs[opGet] = getting
	}
	p.ask(request{Op: "close"})
}

func digestOfStream(path string) workload.Digest {
	file := must(os.Open(path))
	defer os.Remove(path) // before it is written back
	defer file.Close()
	return must(workload.DigestAll(must(ipc.NewReader(bufio.NewReader(file)))))
}
