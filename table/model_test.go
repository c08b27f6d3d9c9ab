package table_test

import (
	"flag"
	"testing"

	"github.com/tarn-table/tarn/internal/behaviour"
	"github.com/tarn-table/tarn/table"
)

var (
	firstSeed = flag.Int("model.seed", 0, "the model test's first seed")
	seedCount = flag.Int("model.seeds", 0, "how many seeds the model test runs, if not its default")
)

func TestModel(t *testing.T) {
	t.Parallel()
	count := *seedCount
	if count == 0 {
		if count = 60; testing.Short() {
			count = 12
		}
	}
	behaviour.RunModelOnStore(t, table.OnStore, *firstSeed, count)
}

func TestModelOnDisk(t *testing.T) {
	t.Parallel()
	behaviour.RunModel(t, behaviour.OnDisk, 1000, 2)
}
