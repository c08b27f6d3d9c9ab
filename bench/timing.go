package main

import (
	"context"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

// timed returns the seconds that do takes.
func timed(do func()) float64 {
	start := time.Now()
	do()
	return time.Since(start).Seconds()
}

// timedTarn is timed for a call into Tarn, which it tags in CPU profiles.
func timedTarn(do func()) (seconds float64) {
	pprof.Do(context.Background(), pprof.Labels("timed", "tarn"), func(context.Context) { seconds = timed(do) })
	return seconds
}

// timedOnOneCore is timed for a baseline, whose garbage collection must not
// borrow a second core.
func timedOnOneCore(do func()) float64 {
	runtime.GC()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	return timed(do)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// repeated returns the median of up to five measurements: as many as begin
// within three seconds.
func repeated(measure func() float64) float64 {
	var times []float64
	for len(times) < 5 && sum(times) < 3 {
		times = append(times, measure())
	}
	return median(times)
}

// alternated returns the medians of two measurements that take turns, so that
// both meet the same state of the machine.
func alternated(turns int, first, second func() float64) (float64, float64) {
	var firsts, seconds []float64
	for range turns {
		firsts, seconds = append(firsts, first()), append(seconds, second())
	}
	return median(firsts), median(seconds)
}
