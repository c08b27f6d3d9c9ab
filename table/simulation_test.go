package table_test

import (
	"flag"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/tarn-table/tarn/internal/simulation"
	"github.com/tarn-table/tarn/table"
)

var (
	simFirst    = flag.Uint64("sim.first", 1, "the first seed to simulate")
	simSeeds    = flag.Uint64("sim.seeds", 400, "how many seeds to simulate; with 1, the trace is logged")
	simFailures = flag.Int("sim.failures", 5, "how many failed seeds to stop after")
)

func TestSimulation(t *testing.T) {
	// One goroutine runs at a time, and handing over between cores would double the cost.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	seeds, counts, failures := max(*simSeeds/uint64(stride(5)), 1), map[string]int{}, 0
	for seed := *simFirst; seed < *simFirst+seeds && failures < *simFailures; seed++ {
		report := simulation.Run(t, seed, table.OnStore)
		if *simSeeds == 1 {
			t.Log(strings.Join(report.Trace, "\n"))
		}
		if report.Err != nil {
			failures++
			t.Errorf("-sim.first %d -sim.seeds 1: %v", seed, report.Err)
		}
		for kind, n := range report.Counts {
			counts[kind] += n
		}
		counts["steps"] += len(report.Trace)
	}
	t.Log(counts)
	// A simulation in which these never happen passes for the wrong reason.
	for _, kind := range []string{
		"failure", "lost reply", "late PutIfAbsent", "late Commit", "late Delete", "stall", "crash", "cancellation", "clock jump", "clock set back", "outcome settled",
		"change", "skipped", "clean", "compact", "fold", "merge-logs", "merge-index", "cluster", "hold",
	} {
		if seeds >= 400 && failures == 0 && counts[kind] == 0 {
			t.Errorf("no seed had a %s", kind)
		}
	}
}

func TestSimulationReplaysExactly(t *testing.T) {
	for seed := *simFirst; seed <= *simFirst+*simSeeds/uint64(16*stride(5)); seed++ {
		first, second := simulation.Run(t, seed, table.OnStore).Trace, simulation.Run(t, seed, table.OnStore).Trace
		if !slices.Equal(first, second) {
			at := 0
			for at < min(len(first), len(second))-1 && first[at] == second[at] {
				at++
			}
			t.Errorf("seed %d: after\n%s\none run has\n%s\nand the other\n%s", seed, strings.Join(first[max(at-3, 0):at], "\n"), first[at], second[at])
		}
	}
}
