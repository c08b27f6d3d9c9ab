package mysql

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var seeds = flag.Int("seeds", 2, "how many random migrations to run")

// migration makes random statements that are valid one after another on any shard.
type migration struct {
	random  *rand.Rand
	columns []string
}

func (m *migration) pick(from ...string) string { return from[m.random.IntN(len(from))] }

func (m *migration) next() string {
	// Few names, so that they are dropped, reused and exchanged.
	free := slices.DeleteFunc([]string{"a", "b", "c", "d", "e"}, func(name string) bool { return slices.Contains(m.columns, name) })
	i := m.random.IntN(len(m.columns))
	old, other := m.columns[i], m.columns[(i+1)%len(m.columns)]
	definition := m.pick("TINYINT", "SMALLINT UNSIGNED", "INT", "BIGINT") + m.pick("", "", " NOT NULL", " DEFAULT 7") + m.pick("", " FIRST")
	switch choice := m.random.IntN(6); {
	case choice == 0 && len(free) > 0:
		m.columns = append(m.columns, m.pick(free...))
		return fmt.Sprintf("ALTER TABLE @ ADD %s %s", m.columns[len(m.columns)-1], definition)
	case choice == 1 && len(m.columns) > 2:
		m.columns = slices.Delete(m.columns, i, i+1)
		return "ALTER TABLE @ DROP " + old
	case choice == 2 && len(free) > 0:
		m.columns[i] = m.pick(free...)
		return fmt.Sprintf("ALTER TABLE @ RENAME COLUMN %s TO %s", old, m.columns[i])
	case choice == 3:
		return fmt.Sprintf("ALTER TABLE @ RENAME COLUMN %s TO %s, RENAME COLUMN %[2]s TO %[1]s", old, other)
	case choice == 4:
		return fmt.Sprintf("ALTER TABLE @ DROP %s, ADD %[1]s %s", old, definition)
	}
	return fmt.Sprintf("ALTER TABLE @ MODIFY %s %s", old, definition)
}

func (m *migration) write() string {
	id := m.random.IntN(60)
	return m.pick(
		fmt.Sprintf("UPDATE @ SET %s = id * %d WHERE id %% 4 = %d", m.pick(m.columns...), id, id%4),
		fmt.Sprintf("REPLACE INTO @ (id, %s) VALUES (%d, 300)", m.pick(m.columns...), id),
		fmt.Sprintf("DELETE FROM @ WHERE id = %d", id), "DO 0", "DO 0")
}

// Shards go through one list of statements, each at its own pace, while the mirror snapshots, streams and restarts.
func TestRandomMigrations(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, shards, on := shardedWorld(t)
			m, name := &migration{rand.New(rand.NewPCG(seed, 0)), []string{"a", "b"}}, "orders"
			if seed%2 == 0 {
				shards = shards[:3]
				w.config.Sources[1].Exclude = []string{"*.o1"}
			} else {
				w.config.Merge, w.config.Sources, name = nil, w.config.Sources[:1], w.db+".o0"
				shards = []shardOf{{w.server, "", w.db, "o0"}}
			}
			w.config.SnapshotInterval, w.config.Sources[0].ChunkRows = time.Millisecond, 20
			script := []string{"ALTER TABLE @ DROP c"}
			for range 14 {
				script = append(script, m.next()+";"+m.write())
			}
			for shard := range shards {
				on(shard, script[0])
			}
			w.start()
			for done := slices.Repeat([]int{1}, len(shards)); slices.Min(done) < len(script); {
				if shard := m.random.IntN(len(shards)); done[shard] < len(script) {
					t.Log(shard, script[done[shard]])
					on(shard, script[done[shard]])
					done[shard]++
				}
				switch m.random.IntN(14) {
				case 0:
					w.stop()
				case 1, 2:
					w.sync()
					w.compare(name, shards...)
				case 3, 4, 5:
					time.Sleep(150 * time.Millisecond)
				}
			}
			w.sync()
			w.compare(name, shards...)
		})
	}
}
