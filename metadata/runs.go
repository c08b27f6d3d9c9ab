package metadata

import (
	"bytes"
	"slices"

	"github.com/tarn-table/tarn/timeline"
)

// Join deals the files of runs whose order does not matter, such as the parts
// of one write, into as few runs as their ranges allow. It skips nil runs and
// reads nothing.
func Join(runs []*timeline.Run) []*timeline.Run {
	var files []timeline.SSTable
	for _, run := range runs {
		if run != nil {
			files = append(files, run.Tables...)
		}
	}
	slices.SortStableFunc(files, func(a, b timeline.SSTable) int { return bytes.Compare(a.First, b.First) })
	var joined []*timeline.Run
	for _, file := range files {
		i := slices.IndexFunc(joined, func(run *timeline.Run) bool {
			return bytes.Compare(run.Tables[len(run.Tables)-1].Last, file.First) < 0
		})
		if i < 0 {
			i, joined = len(joined), append(joined, &timeline.Run{})
		}
		joined[i].Tables = append(joined[i].Tables, file)
	}
	return joined
}

const (
	// mergeRuns is the fewest runs that are worth a merge.
	mergeRuns = 8
	// mergeGrowth is how many times its size a merge must add to its oldest run.
	mergeGrowth = 3
	// tinyRun is the size below which a run costs a request, whatever it holds.
	tinyRun = 16 << 10
)

// Due returns n such that runs[n:], which are oldest first, should be merged
// now, or len(runs) if no merge is due.
//
// A run is merged with all newer ones once there are seven of them and they
// weigh three times as much. Each merge thus quadruples the run that a byte is
// in, so it is rewritten a logarithmic number of times, and the runs that wait
// grow geometrically with age, so there are logarithmically many.
func Due(runs []*timeline.Run) int {
	due, newer := len(runs), int64(0)
	for i, run := range slices.Backward(runs) {
		weight := max(run.Size(), tinyRun)
		if len(runs)-i >= mergeRuns && newer >= mergeGrowth*weight {
			due = i
		}
		newer += weight
	}
	return due
}
