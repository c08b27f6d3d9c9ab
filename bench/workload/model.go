package workload

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// Pick is a way to choose the rows that a batch changes.
type Pick string

const (
	Uniform Pick = "uniform"
	Skewed  Pick = "skewed" // Zipf's law with exponent 1; the hot rows lie anywhere
	Recent  Pick = "recent" // uniform among the newest 2% of rows, or two batches if that is more
)

// Op is what a batch does.
type Op string

const (
	Upsert Op = "upsert" // whole rows: 80% updates and 20% inserts
	Update Op = "update" // whole rows, all of which exist
	Patch  Op = "patch"  // the key, the version and two more columns of rows that exist
	Delete Op = "delete" // the key and the version of rows that were once written
)

// Mix describes a batch. No key appears twice in one, so it changes at most half
// of the table's rows.
type Mix struct {
	Op   Op
	Pick Pick
	Rows int64
}

// deleted stands in for the version of a row that is gone.
const deleted = math.MaxUint16

// Model deals out batches for one table, and follows what the table must hold
// after them. Two models with the same start deal the same batches.
type Model struct {
	Shape   Shape
	loaded  int64
	batches uint64
	// full is the version that last wrote the whole of each row, and newest the
	// one that last wrote any of it.
	full, newest []uint16
}

// NewModel returns the model of a table that was loaded with so many rows.
func NewModel(shape Shape, rows int64) *Model {
	room := rows + rows/8
	return &Model{Shape: shape, loaded: rows, full: make([]uint16, rows, room), newest: make([]uint16, rows, room)}
}

// Known returns how many rows have ever been written.
func (m *Model) Known() int64 { return int64(len(m.full)) }

// Next returns the next batch, and applies it to the model.
func (m *Model) Next(mix Mix) arrow.RecordBatch {
	m.batches++
	// Versions stop rising at the greatest that fits. A later put wins a tie, and has the same cells.
	version := uint16(min(m.batches, deleted-1))
	ids := Choose(mix, m.Known(), m.batches)
	for _, id := range ids {
		for id >= m.Known() {
			m.full, m.newest = append(m.full, 0), append(m.newest, 0)
		}
		m.newest[id] = version
		switch mix.Op {
		case Upsert, Update:
			m.full[id] = version
		case Delete:
			m.full[id] = deleted
		}
	}
	batch, carried := m.Shape.Rows(ids, version), append(m.Shape.Key(), OrderBy, m.Shape.Partition())
	switch mix.Op {
	case Patch:
		return Select(batch, append(carried, patched...)...)
	case Delete:
		return Select(batch, carried...)
	}
	return batch
}

// Choose returns the rows of one batch, in random order, for a table
// of known rows. Those from known on are inserts.
func Choose(mix Mix, known int64, seed uint64) []int64 {
	var inserts int64
	if mix.Op == Upsert {
		inserts = mix.Rows / 5
	}
	updates := min(mix.Rows-inserts, known/2)
	random := rand.New(rand.NewPCG(seed, uint64(known)))
	var ids []int64
	if mix.Pick == Skewed {
		ranking, seen := Shuffle{Size: known}, make(map[int64]bool, updates)
		for int64(len(ids)) < updates {
			if rank := int64(math.Pow(float64(known), random.Float64())) - 1; !seen[rank] {
				seen[rank], ids = true, append(ids, ranking.At(rank))
			}
		}
	} else {
		window := known
		if mix.Pick == Recent {
			window = min(known, max(known/50, 2*mix.Rows))
		}
		ids = Shuffle{Size: window, Seed: seed}.Range(0, updates)
		for i := range ids {
			ids[i] += known - window
		}
	}
	for i := range inserts {
		ids = append(ids, known+i)
	}
	random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids
}

// Current returns those of the numbered rows that the table holds.
func (m *Model) Current(ids []int64) arrow.RecordBatch {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return m.full[id] == deleted })
	full, newest := make([]uint16, len(ids)), make([]uint16, len(ids))
	for i, id := range ids {
		full[i], newest[i] = m.full[id], m.newest[id]
	}
	return m.Shape.batch(cells{ids: ids, versions: full}, cells{ids: ids, versions: newest})
}

// Sample returns up to count of the table's rows, chosen at random.
func (m *Model) Sample(count int64) arrow.RecordBatch {
	return m.Current(Shuffle{Size: m.Known(), Seed: deleted}.Range(0, min(count, m.Known())))
}

// Digest returns the table's digest, given that of its first load.
func (m *Model) Digest(loaded Digest) Digest {
	var changed []int64
	for id, version := range m.newest {
		if version != 0 {
			changed = append(changed, int64(id))
		}
	}
	return loaded.Plus(SumChunks(int64(len(changed)), func(first, end int64) Digest {
		ids := changed[first:end]
		replaced, _ := slices.BinarySearch(ids, m.loaded)
		return DigestOf(m.Current(ids)).Minus(DigestOf(m.Shape.Rows(ids[:replaced], 0)))
	}))
}
