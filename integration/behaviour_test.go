package integration

import (
	"flag"
	"testing"

	"github.com/tarn-table/tarn/internal/behaviour"
	"github.com/tarn-table/tarn/table"
)

var modelSeeds = flag.Int("seeds", 2, "how many random histories to compare with the model on each server")

func (s server) place(t testing.TB) (string, table.Options) { return s.newLocation(t), table.Options{} }

func TestBehaviour(t *testing.T) {
	onEachServer(t, func(t *testing.T, s server) { behaviour.Run(t, s.place) })
}

func TestModel(t *testing.T) {
	onEachServer(t, func(t *testing.T, s server) { behaviour.RunModel(t, s.place, 1, *modelSeeds) })
}
