package main

import (
	"bytes"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tarn-table/tarn/bench/workload"
	"github.com/tarn-table/tarn/table"
)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// bench runs a command that must succeed, and returns its output and results.
func bench(t *testing.T, dir, subcommand, args string) (string, *results) {
	t.Helper()
	var out bytes.Buffer
	file := filepath.Join(dir, "results.json")
	if err := run(t.Context(), slices.Concat(strings.Fields(subcommand), []string{"-dir", dir, "-json", file}, strings.Fields(args)), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	return out.String(), openResults(file)
}

func TestTargetsAreJudgedAndResumed(t *testing.T) {
	dir := t.TempDir()
	_, first := bench(t, dir, "", "-rows 2k upsert")
	if f := first.Figures[0]; len(first.Figures) != 1 || f.Ratio != f.Value/f.Baseline || (f.Verdict == "met") != (f.Ratio <= 2.5) {
		t.Errorf("got %+v", first.Figures)
	}
	out, second := bench(t, dir, "", "-rows 2k -resume upsert scan")
	if strings.Contains(out, "upsert") || len(second.Figures) != 3 || second.Figures[0].Value != first.Figures[0].Value {
		t.Errorf("resuming printed\n%s\nand left %+v", out, second.Figures)
	}
}

func TestAWrongTableFailsItsCheck(t *testing.T) {
	s := &suite{session: &session{ctx: t.Context(), scratch: t.TempDir()}, kept: map[string]any{}}
	defer s.cleanUp()
	subject := s.fresh(layout{workload.Reference, 1000, table.RecordIndex, table.MergeOnRead}, nil)
	if err := attempt(subject.verify); err != nil {
		t.Fatal(err)
	}
	subject.model.Next(oneRow) // a write that the table loses
	if err := attempt(subject.verify); err == nil {
		t.Error("a lost write went unseen")
	}
}

func TestTarnsDriverRunsAWorkload(t *testing.T) {
	_, r := bench(t, t.TempDir(), "peers", "-rows 1k -batches 1 -peers tarn -workloads batch-100")
	if run := r.Peers[0]; !strings.HasPrefix(run.Checked, "1020 rows") || run.Costs[opWrite].Bytes == 0 {
		t.Errorf("got %+v", run)
	}
}

func TestALargeRunGoesOnFromAKeptTable(t *testing.T) {
	dir := t.TempDir()
	const args = "-rows 10k -updates 100 -commit-bytes 100k record"
	_, first := bench(t, dir, "scale", "-keep "+args)
	_, second := bench(t, dir, "scale", args)
	if first.Figures[0] != second.Figures[0] {
		t.Errorf("loaded again: %+v, then %+v", first.Figures[0], second.Figures[0])
	}
	if _, err := os.Stat(filepath.Join(dir, "record-10k")); err == nil {
		t.Error("the table was kept")
	}
}

func TestReportComparesWithTheFastestCheckedPeer(t *testing.T) {
	wrote := func(system string, seconds float64, problem string) peerRun {
		return peerRun{System: system, Workload: referenceScenario, Rows: 1e7, Costs: map[string]cost{opWrite: {Seconds: seconds}}, Error: problem}
	}
	r := &results{Machine: "a <b> & c", Peers: []peerRun{
		wrote("delta", 8, ""), wrote("paimon", 4, ""), wrote("lance-plain", 2, "wrong result"), wrote("hudi-bucket", 30, ""), wrote("tarn", 1, ""),
	}}
	var out strings.Builder
	writePeerTargets(&out, r.Peers)
	for _, want := range []string{"paimon | 4 s | 4 | ≥ 5 | missed", "hudi-bucket | 30 s | 30 | ≥ 20 | met"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in\n%s", want, &out)
		}
	}
	chart := drawChart(r)
	if err := xml.Unmarshal(chart, new(struct{})); err != nil || bytes.Count(chart, []byte(`height="14"`)) != 4 {
		t.Errorf("the chart is not valid with 4 bars (%v):\n%s", err, chart)
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for _, args := range [][]string{{"", "upsret"}, {"", "-rows", "5"}, {"peers", "-peers", "hoodie"}, {"scale", "huge"}} {
		full := slices.Concat(strings.Fields(args[0]), []string{"-dir", t.TempDir()}, args[1:])
		if err := run(t.Context(), full, io.Discard); err == nil {
			t.Errorf("%v was accepted", args)
		}
	}
}
