package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

var operations = []string{opLoad, opWrite, opWriteScan, opScan, opChanges, opGet}

func runReport(s *session, args []string) {
	chart := s.flags.String("svg", "", "draw the reference workload's chart into this `file`")
	details := s.flags.Bool("details", false, "give CPU, memory, bytes and requests for every workload, not only the reference")
	check(s.flags.Parse(args))
	if s.flags.NArg() != 1 {
		abortf("report takes one JSON file, after its flags")
	}
	must(os.Stat(s.flags.Arg(0)))
	r := openResults(s.flags.Arg(0))
	fmt.Fprintf(s.out, "Machine: %s\n", r.Machine)
	writeFigures(s.out, "Targets", r.Figures)
	writePeerTargets(s.out, r.Peers)
	writeMatrices(s.out, r.Peers)
	for _, field := range fieldsOf(r.Peers) {
		if *details || field[0].Workload == referenceScenario || field[0].Workload == changeFeed {
			writeDetails(s.out, field)
		}
	}
	writeVersions(s.out, r.Peers)
	if *chart != "" {
		check(os.WriteFile(*chart, drawChart(r), 0o644))
	}
}

func writeTable(out io.Writer, title string, header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(out, "\n### %s\n\n| %s |\n%s|\n", title, strings.Join(header, " | "), strings.Repeat("|---", len(header)))
	for _, row := range rows {
		fmt.Fprintf(out, "| %s |\n", strings.Join(row, " | "))
	}
}

func writeFigures(out io.Writer, title string, figures []figure) {
	var rows [][]string
	for _, f := range figures {
		rows = append(rows, slices.Insert(f.cells(), 1, count(f.Rows).String()))
	}
	writeTable(out, title, slices.Insert(slices.Clone(figureHeader), 1, "rows"), rows)
}

// field is the runs of one workload at one size, in the order of the systems.
type field []peerRun

// fieldsOf groups runs by workload, and those by size, the largest first.
func fieldsOf(runs []peerRun) (fields []field) {
	all := scenarios()
	order := func(r peerRun) (workload, sys int) {
		return slices.IndexFunc(all, func(s scenario) bool { return s.name == r.Workload }),
			slices.IndexFunc(systems, func(s system) bool { return s.name == r.System })
	}
	for _, run := range slices.SortedFunc(slices.Values(runs), func(a, b peerRun) int {
		workloadA, systemA := order(a)
		workloadB, systemB := order(b)
		return cmp.Or(workloadA-workloadB, cmp.Compare(b.Rows, a.Rows), systemA-systemB)
	}) {
		if last := len(fields) - 1; last >= 0 && fields[last][0].Workload == run.Workload && fields[last][0].Rows == run.Rows {
			fields[last] = append(fields[last], run)
		} else {
			fields = append(fields, field{run})
		}
	}
	return fields
}

func (f field) of(system string) (peerRun, bool) {
	i := slices.IndexFunc(f, func(r peerRun) bool { return r.System == system })
	if i < 0 {
		return peerRun{}, false
	}
	return f[i], true
}

// timeOf returns an operation's cost. A run that failed has none, as it went
// unchecked; one that was stopped keeps what it had finished.
func (r peerRun) timeOf(op string) (cost, bool) {
	c, ok := r.Costs[op]
	return c, ok && (r.Error == "" || r.TimedOut)
}

// shown leaves out the run whose only use is its count of requests.
func (r peerRun) shown() bool { return systemNamed(r.System).variant != countedVariant }

// fastest returns the peer with the least time among those that qualify.
func (f field) fastest(op string, qualifies func(system) bool) (name string, seconds float64) {
	for _, run := range f {
		sys := systemNamed(run.System)
		if c, ok := run.timeOf(op); ok && !sys.is(isTarn) && !sys.is(aside) && qualifies(sys) && (name == "" || c.Seconds < seconds) {
			name, seconds = run.System, c.Seconds
		}
	}
	return name, seconds
}

// peerTarget asks Tarn to be so many times as fast as the fastest peer of a kind.
type peerTarget struct {
	op, kind  string
	qualifies func(system) bool
	times     float64 // 0 if the ratio is only reported
}

func peerTargets(workload string) []peerTarget {
	with := func(t trait) func(system) bool { return func(s system) bool { return s.is(t) } }
	afterWrite := peerTarget{opWriteScan, "peer", with(0), 0}
	switch workload {
	case referenceScenario:
		return []peerTarget{
			{opLoad, "peer with a key index", with(indexes), 2},
			{opWrite, "Hudi on Spark", with(onSpark), 20},
			{opWrite, "other peer", func(s system) bool { return !s.is(onSpark) }, 5},
			afterWrite,
			{opScan, "Parquet-based peer", with(parquets), 1.5},
			{opGet, "lake format", with(isLake), 5},
		}
	case changeFeed:
		return []peerTarget{{opChanges, "lake format", with(isLake), 5}}
	}
	return []peerTarget{{opWrite, "peer", with(0), 2}, afterWrite}
}

func writePeerTargets(out io.Writer, runs []peerRun) {
	var rows [][]string
	for _, f := range fieldsOf(runs) {
		tarn, _ := f.of("tarn")
		for _, target := range peerTargets(f[0].Workload) {
			ours, ok := tarn.timeOf(target.op)
			peer, theirs := f.fastest(target.op, target.qualifies)
			if !ok || peer == "" {
				continue
			}
			speed := measured("", theirs/ours.Seconds, "")
			if target.times > 0 {
				speed = speed.atLeast(target.times)
			}
			rows = append(rows, slices.Concat([]string{
				tarn.Workload, count(tarn.Rows).String(), target.op, quantity(ours.Seconds, "s"),
				target.kind + ": " + peer, quantity(theirs, "s"), number(speed.Value),
			}, speed.cells()[5:]))
		}
	}
	writeTable(out, "Against the fastest peer", []string{"workload", "rows", "operation", "Tarn", "fastest", "its time", "times as fast", "target", "verdict"}, rows)
}

// writeMatrices gives a table of times for each operation: workloads by systems.
func writeMatrices(out io.Writer, runs []peerRun) {
	var names []string
	for _, sys := range systems {
		if slices.ContainsFunc(runs, func(r peerRun) bool { return r.System == sys.name && r.shown() }) {
			names = append(names, sys.name)
		}
	}
	for _, op := range operations {
		var rows [][]string
		for _, f := range fieldsOf(runs) {
			row, timed := []string{f[0].Workload, count(f[0].Rows).String(), count(f[0].BatchRows).String()}, false
			for _, name := range names {
				run, _ := f.of(name)
				c, ok := run.timeOf(op)
				switch timed = timed || ok; {
				case ok:
					row = append(row, quantity(c.Seconds, "s"))
				case run.TimedOut:
					row = append(row, "over the limit")
				case run.Error != "":
					row = append(row, "failed")
				default:
					row = append(row, "")
				}
			}
			if timed {
				rows = append(rows, row)
			}
		}
		writeTable(out, "Time: "+op, append([]string{"workload", "rows", "batch"}, names...), rows)
	}
}

func writeDetails(out io.Writer, f field) {
	counted, _ := f.of("tarn-counted")
	var rows [][]string
	for _, op := range operations {
		for _, run := range f {
			if c, ok := run.timeOf(op); ok && run.shown() {
				requests := ""
				if made, ok := counted.timeOf(op); ok && run.System == "tarn" {
					requests = fmt.Sprint(made.Requests)
				}
				size := func(bytes int64) string { return quantity(float64(bytes)/(1<<20), "MiB") }
				rows = append(rows, []string{
					op, run.System, quantity(c.Seconds, "s"), quantity(c.CPU, "s"), size(c.PeakBytes), size(c.Bytes), fmt.Sprint(c.Files), requests,
				})
			}
		}
	}
	header := []string{"operation", "system", "time", "CPU", "peak memory", "bytes written", "files written", "requests"}
	writeTable(out, fmt.Sprintf("Costs: %s, %v rows", f[0].Workload, count(f[0].Rows)), header, rows)
}

func writeVersions(out io.Writer, runs []peerRun) {
	var versions, problems [][]string
	for _, run := range runs {
		row := []string{run.System, run.Version}
		if run.Version != "" && run.shown() && !slices.ContainsFunc(versions, func(other []string) bool { return slices.Equal(row, other) }) {
			versions = append(versions, row)
		}
		if run.Error != "" {
			problems = append(problems, []string{run.System, run.Workload, count(run.Rows).String(), strings.Join(strings.Fields(run.Error), " ")})
		}
	}
	writeTable(out, "Versions", []string{"system", "version"}, versions)
	writeTable(out, "Unfinished runs", []string{"system", "workload", "rows", "reason"}, problems)
}
