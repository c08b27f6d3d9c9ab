package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
)

// results is the JSON file that runs add to. A new measurement replaces an older
// one of the same thing at the same size.
type results struct {
	Machine string    `json:"machine"`
	Figures []figure  `json:"figures,omitempty"`
	Peers   []peerRun `json:"peers,omitempty"`

	path string
}

func openResults(path string) *results {
	r := &results{path: path}
	if text, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		check(err)
		if err := json.Unmarshal(text, r); err != nil {
			abortf("%s: %w", path, err)
		}
	}
	return r
}

func (r *results) save() {
	r.Machine = fmt.Sprintf("%d cores, %s, %s, %s", runtime.GOMAXPROCS(0), hardware(), runtime.GOOS, runtime.Version())
	if r.path != "" {
		saveJSON(r.path, r)
	}
}

// saveJSON replaces a file in one step, so that an interrupted run leaves it whole.
func saveJSON(path string, value any) {
	check(os.WriteFile(path+".new", append(must(json.MarshalIndent(value, "", " ")), '\n'), 0o644))
	check(os.Rename(path+".new", path))
}

// figure is one measured value. Its target bounds the ratio to the baseline, or
// the value itself if there is no baseline.
type figure struct {
	Benchmark string  `json:"benchmark"`
	Rows      int64   `json:"rows"`
	Name      string  `json:"name"`
	Value     float64 `json:"value"`
	Unit      string  `json:"unit"`

	Against  string  `json:"against,omitempty"`
	Baseline float64 `json:"baseline,omitempty"`
	Ratio    float64 `json:"ratio,omitempty"`

	AtMost  *float64 `json:"at_most,omitempty"`
	AtLeast *float64 `json:"at_least,omitempty"`
	Verdict string   `json:"verdict,omitempty"` // "met" or "missed"
}

func measured(name string, value float64, unit string) figure {
	return figure{Name: name, Value: value, Unit: unit}
}

func seconds(name string, value float64) figure { return measured(name, value, "s") }

func mebibytes(name string, bytes int64) figure { return measured(name, float64(bytes)/(1<<20), "MiB") }

func (f figure) against(name string, baseline float64) figure {
	f.Against, f.Baseline = name, baseline
	if baseline > 0 {
		f.Ratio = f.Value / baseline
	}
	return f
}

func (f figure) atMost(limit float64) figure {
	f.AtMost = &limit
	return f.judge(f.bounded() <= limit)
}

func (f figure) atLeast(limit float64) figure {
	f.AtLeast = &limit
	return f.judge(f.bounded() >= limit)
}

func (f figure) bounded() float64 {
	if f.Against != "" {
		return f.Ratio
	}
	return f.Value
}

func (f figure) judge(met bool) figure {
	switch {
	case f.Value == 0 && f.Unit == "MiB": // This system does not tell memory use.
	case met:
		f.Verdict = "met"
	default:
		f.Verdict = "missed"
	}
	return f
}

var figureHeader = []string{"benchmark", "figure", "measured", "baseline", "ratio", "target", "verdict"}

func (f figure) cells() []string {
	var baseline, ratio, target string
	if f.Against != "" {
		baseline, ratio = quantity(f.Baseline, f.Unit)+" "+f.Against, number(f.Ratio)
	}
	if f.AtMost != nil {
		target = "≤ " + number(*f.AtMost)
	} else if f.AtLeast != nil {
		target = "≥ " + number(*f.AtLeast)
	}
	return []string{f.Benchmark, f.Name, quantity(f.Value, f.Unit), baseline, ratio, target, f.Verdict}
}

// number keeps three significant digits, and all of a large number's.
func number(value float64) string {
	if value < 100 {
		value, _ = strconv.ParseFloat(fmt.Sprintf("%.3g", value), 64)
	} else {
		value = math.Round(value)
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}

func quantity(value float64, unit string) string {
	if unit == "s" && value < 1 {
		value, unit = value*1000, "ms"
	}
	return number(value) + " " + unit
}

func (s *session) printRow(cells []string) {
	fmt.Fprintf(s.out, "%-14s %-42s %14s  %-42s %8s %10s  %s\n", cells[0], cells[1], cells[2], cells[3], cells[4], cells[5], cells[6])
}

// measure runs a benchmark, unless the run resumes after it, and prints and
// stores its figures.
func (s *session) measure(name string, rows int64, benchmark func() []figure) {
	same := func(f figure) bool { return f.Benchmark == name && f.Rows == rows }
	if s.resume && slices.ContainsFunc(s.results.Figures, same) {
		return
	}
	s.try(name, func() {
		figures := benchmark()
		s.results.Figures = slices.DeleteFunc(s.results.Figures, same)
		for _, f := range figures {
			f.Benchmark, f.Rows = name, rows
			s.printRow(f.cells())
			s.results.Figures = append(s.results.Figures, f)
		}
		s.results.save()
	})
}
