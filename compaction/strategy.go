// Package compaction decides which file groups to tidy, and tidies them.
//
// A merge-on-read table takes writes as logs, and each reader pays to merge
// them. Three actions pay that debt, at rising cost: [MergeLogs], [Fold] and
// [Full]. None changes a row or touches the index, and each consumes only the
// logs that it saw, so writers never wait for one.
//
// A [Strategy] chooses an action for each slice. Most programs need only the
// strategies here, which compose:
//
//	compaction.WithBudget(10<<30, compaction.RecentPartitions(2, compaction.Default()))
//
// Pass one as table.Options.Strategy, or write your own with [Each]. [Plan],
// [Executor] and [Apply] are how package table carries the choices out. They are
// part of the engine, and may change in any release.
package compaction

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/tarn-table/tarn/timeline"
)

// Action is a way to tidy a slice. A greater one does all that a lesser does.
type Action int

const (
	// MergeLogs repacks a slice's newer logs into one, and reads no base.
	MergeLogs Action = iota + 1
	// Fold stores what the merge finds, as deletions from the untouched base and
	// a file of merged rows. It reads only the base's keys and ordering values,
	// unless a put is partial.
	Fold
	// Full writes a new base.
	Full
)

// Slice is what a Strategy knows of one file group. Sizes are bytes in storage.
type Slice struct {
	Group timeline.GroupID
	// Partition is the partition's folder name, such as "at_day=2024-05-01".
	// PartitionKey sorts as the partitions' values do.
	Partition    string
	PartitionKey []byte

	BaseRows, BaseSize int64
	FoldRows, FoldSize int64
	// Fold and Full both rewrite the tombstones.
	TombstoneRows, TombstoneSize int64
	// Deleted counts the base's rows that the fold supersedes.
	Deleted          int64
	Logs             int
	LogRows, LogSize int64
	// LogAge is how long ago the oldest log was written.
	LogAge time.Duration
}

// Cost estimates the bytes that an action reads and writes.
func (s Slice) Cost(a Action) int64 {
	switch a {
	case MergeLogs:
		return 2 * s.LogSize
	case Fold:
		return 2*(s.LogSize+s.FoldSize+s.TombstoneSize) + s.BaseSize/3
	}
	return 2*(s.BaseSize+s.TombstoneSize) + s.FoldSize + s.LogSize
}

// Choice is an action for a slice.
type Choice struct {
	Slice  Slice
	Action Action
}

// Strategy chooses what to do, most urgent first. It sees only slices that have
// logs or a fold. It is asked after every commit, so it should be quick.
type Strategy interface {
	Choose(slices []Slice) []Choice
}

// Each is a Strategy that judges each slice alone. Action 0 leaves it as it is.
type Each func(Slice) Action

// Choose implements Strategy. The slices with the most logs come first.
func (e Each) Choose(all []Slice) (choices []Choice) {
	for _, s := range all {
		if action := e(s); action != 0 {
			choices = append(choices, Choice{s, action})
		}
	}
	slices.SortStableFunc(choices, func(a, b Choice) int { return cmp.Compare(b.Slice.Logs, a.Slice.Logs) })
	return choices
}

func when(a Action, test func(Slice) bool) Strategy {
	return Each(func(s Slice) Action {
		if test(s) {
			return a
		}
		return 0
	})
}

// All takes an action on every slice.
func All(a Action) Strategy { return when(a, func(Slice) bool { return true }) }

// ByLogSize takes an action on slices with at least so many bytes of logs.
func ByLogSize(size int64, a Action) Strategy {
	return when(a, func(s Slice) bool { return s.LogSize >= size })
}

// ByLogCount takes an action on slices with at least so many logs.
func ByLogCount(logs int, a Action) Strategy {
	return when(a, func(s Slice) bool { return s.Logs >= logs })
}

// ByAge takes an action on slices with a log at least so old.
func ByAge(age time.Duration, a Action) Strategy {
	return when(a, func(s Slice) bool { return s.Logs > 0 && s.LogAge >= age })
}

// Default weighs what readers pay for debt against the cost of paying it off.
//
// A scan pays for the debt of all slices together, so once a twelfth of the
// rows have changed, it rewrites the slices with the most changes, just enough
// of them. Slices that began in step thus drift apart, until each is rewritten
// when a sixth of it has changed, and compaction is a trickle and not a storm.
// That bounds both the extra work of a scan and the bytes written for each row,
// whatever the table's size. No slice waits beyond a third. Before that it keeps
// the logs few, and folds those that have lain for a day or more.
func Default() Strategy {
	return strategyFunc(func(all []Slice) []Choice {
		heavy := heaviest(all)
		return Each(func(s Slice) Action {
			switch {
			case heavy[s.Group]:
				return Full
			case s.stale():
				return Fold
			// Merging is wasted if a rewrite comes before the logs have doubled.
			case s.Logs >= 2*manyLogs, s.Logs >= manyLogs && (s.trivial() || s.changedShare() < rewriteShare/2):
				return MergeLogs
			}
			return 0
		}).Choose(all)
	})
}

const (
	manyLogs     = 24
	rewriteShare = 1.0 / 6
	mostShare    = 1.0 / 3
)

// stale waits longer if folding would rewrite a large fold for a small gain.
func (s Slice) stale() bool {
	const day = 24 * time.Hour
	return s.Logs > 0 && (s.LogAge >= 7*day || s.LogAge >= day && 2*s.LogRows >= s.FoldRows)
}

func (s Slice) stored() float64  { return float64(s.BaseRows + s.TombstoneRows) }
func (s Slice) changed() float64 { return float64(s.LogRows + max(s.FoldRows, s.Deleted)) }

func (s Slice) changedShare() float64 { return s.changed() / max(s.stored(), 1) }

// trivial reports whether the debt costs readers less than a commit costs to make.
func (s Slice) trivial() bool {
	const size = 256 << 10
	return s.LogSize+s.FoldSize < size && !s.stale() && (s.Logs < manyLogs || s.BaseSize+s.LogSize < size/8)
}

// heaviest returns the groups that Default rewrites.
func heaviest(all []Slice) map[timeline.GroupID]bool {
	// Slices whose shares are spread evenly up to rewriteShare have no excess.
	var excess, largest float64
	var candidates []*Slice
	for i := range all {
		if s := &all[i]; !s.trivial() {
			excess, candidates = excess+s.changed(), append(candidates, s)
		}
		excess, largest = excess-all[i].stored()*rewriteShare/2, max(largest, all[i].stored())
	}
	excess -= largest * rewriteShare / 2
	slices.SortStableFunc(candidates, func(a, b *Slice) int { return cmp.Compare(b.changedShare(), a.changedShare()) })
	heavy := map[timeline.GroupID]bool{}
	for _, s := range candidates {
		if excess < 0 && s.changedShare() < mostShare {
			break
		}
		heavy[s.Group], excess = true, excess-s.changed()
	}
	return heavy
}

type strategyFunc func([]Slice) []Choice

func (f strategyFunc) Choose(all []Slice) []Choice { return f(all) }

// RecentPartitions shows a strategy only the n partitions with the greatest
// values, among those with any debt.
func RecentPartitions(n int, s Strategy) Strategy {
	return strategyFunc(func(all []Slice) []Choice {
		all = slices.Clone(all)
		slices.SortStableFunc(all, func(a, b Slice) int { return bytes.Compare(b.PartitionKey, a.PartitionKey) })
		seen := 0
		for i := range all {
			if i == 0 || !bytes.Equal(all[i].PartitionKey, all[i-1].PartitionKey) {
				if seen++; seen > n {
					return s.Choose(all[:i])
				}
			}
		}
		return s.Choose(all)
	})
}

// WithBudget keeps a strategy's choices until their Cost exceeds so many bytes.
// It always keeps the first, so that a large slice is not put off forever.
func WithBudget(size int64, s Strategy) Strategy {
	return strategyFunc(func(all []Slice) []Choice {
		choices, spent := s.Choose(all), int64(0)
		for i, c := range choices {
			if spent += c.Slice.Cost(c.Action); spent > size && i > 0 {
				return choices[:i]
			}
		}
		return choices
	})
}

// Any takes, for each slice, the greatest action that any strategy chooses.
func Any(strategies ...Strategy) Strategy {
	return strategyFunc(func(all []Slice) (choices []Choice) {
		at := map[timeline.GroupID]int{}
		for _, s := range strategies {
			for _, c := range s.Choose(slices.Clone(all)) {
				if i, ok := at[c.Slice.Group]; ok {
					choices[i].Action = max(choices[i].Action, c.Action)
				} else {
					at[c.Slice.Group], choices = len(choices), append(choices, c)
				}
			}
		}
		return choices
	})
}
