// Package index answers the one question that an upsert must ask: which file
// group holds this key? It has three answers, [Record], [Bloom] and [Bucket],
// and an interface for others, which package indextest checks.
//
// A table chooses a built-in index by name, in table.Spec.Index, so only the
// author of another imports this package. Such an [Index] is given sorted keys
// and a [View] of one snapshot. It stores what it must remember as runs of facts,
// through View.Tables, and the table commits those with the data. Pass it as
// table.Options.Index whenever the table is opened.
package index

import (
	"context"
	"iter"

	"github.com/tarn-table/tarn/internal/keys"
	"github.com/tarn-table/tarn/metadata"
	"github.com/tarn-table/tarn/timeline"
)

// Keys is a column of encoded record keys. Here they are always sorted and
// unique. Len, At, Slice and Search read it, and Append builds one.
type Keys = keys.List

// Index maps keys to the file groups that hold them.
//
// An index has no state of its own, apart from caches. What it must remember it
// writes as immutable runs, which the table commits together with the data and
// hands back in [timeline.State.Index]. So it is right for every snapshot, and
// has no part in conflicts, restores or cleaning. The table may discard a run,
// and may join the files of runs that one commit wrote, as [metadata.Join] does.
//
// All methods may be called concurrently, with different views. They must not
// change or keep their arguments.
type Index interface {
	// Name is stored in the table, which then opens with no other index.
	Name() string

	// Locate sets groups[i] to the group that holds key i, as a row, a log
	// operation or a tombstone. The groups start zeroed, and stay 0 for absent
	// keys. An entry that names a group which v.State lacks means absent.
	Locate(ctx context.Context, v *View, keys Keys, groups []timeline.GroupID) error

	// Record notes that key i now lies in groups[i], or that its last trace is
	// gone if that is 0. The groups may not be in v.State yet. It returns a run
	// to commit with the data, or nil if there is nothing to store. One commit
	// may make several calls, with disjoint keys, from one to millions of them.
	Record(ctx context.Context, v *View, keys Keys, groups []timeline.GroupID) (*timeline.Run, error)

	// Merge returns a run to replace runs, which are a suffix of v.State.Index,
	// or nil if nothing needs to be kept.
	Merge(ctx context.Context, v *View, runs []*timeline.Run) (*timeline.Run, error)
}

// View is one snapshot of a table, and the means to read and write an index.
type View struct {
	State  *timeline.State
	Tables *metadata.Tables
	Slices Slices
	// NewPath names a new file. It is safe for concurrent use.
	NewPath func() string
	// Workers is the number of goroutines that a call may keep busy.
	Workers int
	// Rewrite says that Merge must reuse no file, so that the bytes of erased
	// keys leave the storage.
	Rewrite bool
}

// Slices reads the keys of a snapshot's file groups. It is safe for concurrent
// use.
type Slices interface {
	// Holds reports for each key whether the group holds it. At most one group
	// holds a key. It reads only the key pages that can have them.
	Holds(ctx context.Context, group timeline.GroupID, keys Keys) ([]bool, error)
	// Keys yields every key that the group holds, ascending, in batches. A batch
	// is valid until the next.
	Keys(ctx context.Context, group timeline.GroupID) iter.Seq2[Keys, error]
}

func (v *View) live(group timeline.GroupID) bool { return v.State.Group(group) != nil }

// covers reports whether a suffix of the index is all of it.
func (v *View) covers(runs []*timeline.Run) bool { return len(runs) == len(v.State.Index) }
