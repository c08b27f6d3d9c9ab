package behaviour

import (
	"flag"
	"testing"

	"github.com/tarn-table/tarn/table"
)

var (
	keyCount = flag.Int("behaviour.keys", 12_000, "how many random keys to load and look up")
	fullSize = flag.Bool("behaviour.full", false, "make a thousand commits and a million rows where a case has many")
)

// size chooses between a case's usual size and its full one.
func size(usual, full int) int {
	if *fullSize {
		return full
	}
	return usual
}

// scope says on which variants a test runs.
type scope int

const (
	defaults scope = iota
	// everywhere is both table types and all indexes, with and without compaction.
	everywhere
	// moving leaves out the bucket index, under which no row changes its partition.
	moving
	// uncompacted is for tests that see to compaction themselves. They are the
	// larger ones, so with -short only the defaults run.
	uncompacted
)

func (s scope) variants() (all []variant) {
	if s == defaults || s == uncompacted && testing.Short() {
		return []variant{{kind: table.MergeOnRead, index: table.RecordIndex}}
	}
	for _, kind := range []table.Type{table.MergeOnRead, table.CopyOnWrite} {
		for _, index := range []string{table.RecordIndex, table.BloomIndex, table.BucketIndex} {
			if s == moving && index == table.BucketIndex {
				continue
			}
			if all = append(all, variant{kind, index, false}); s != uncompacted {
				all = append(all, variant{kind, index, true})
			}
		}
	}
	return all
}

type test struct {
	name  string
	scope scope
	run   func(*fixture)
}

func runTests(t *testing.T, newSite func(testing.TB) site, parallel bool, lists ...[]test) {
	for _, list := range lists {
		for _, test := range list {
			for _, v := range test.scope.variants() {
				t.Run(test.name+"/"+v.String(), func(t *testing.T) {
					if parallel {
						t.Parallel()
					}
					test.run(&fixture{T: t, site: newSite(t), variant: v, ctx: t.Context()})
				})
			}
		}
	}
}

// Run checks a table's promises in a place, case by case, as parallel subtests.
func Run(t *testing.T, place Place) {
	runTests(t, place.site, true, ruleTests, raceTests, volumeTests, inputTests, typeTests, progressTests, readTests, streamTests, upkeepTests)
}

// RunOnStore runs the cases that must stall or fail a store's calls, in memory.
func RunOnStore(t *testing.T, onStore OnStore) { runTests(t, onStore.site, true, mishapTests) }

// RunAlone runs the cases that measure the process's memory. Nothing else may run
// meanwhile.
func RunAlone(t *testing.T, place Place) {
	runTests(t, place.site, false, []test{{"memory does not follow the table", uncompacted, memoryIsFlat}})
}
