package table_test

import (
	"testing"

	"github.com/tarn-table/tarn/internal/behaviour"
	"github.com/tarn-table/tarn/table"
)

func TestBehaviour(t *testing.T) {
	t.Parallel()
	behaviour.Run(t, behaviour.InMemory)
}

func TestBehaviourWhenStorageMisbehaves(t *testing.T) {
	t.Parallel()
	behaviour.RunOnStore(t, table.OnStore)
}

func TestBehaviourOfMemory(t *testing.T) { behaviour.RunAlone(t, behaviour.InMemory) }
