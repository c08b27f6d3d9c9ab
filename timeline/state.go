package timeline

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/tarn-table/tarn/internal/storage"
)

// State is a table as one commit left it. A State that a Timeline returned is
// shared and must not be changed; change a Draft, and there replace groups,
// logs and runs by new values instead of writing through their pointers.
type State struct {
	Number int64     `json:"number"`
	Time   time.Time `json:"time"`
	Config *Config   `json:"config"`
	// Epoch grows when plans made before cannot be checked by their files
	// alone: at a restore, and when the index or the partitioning changes.
	Epoch int64 `json:"epoch,omitempty"`
	// Groups is sorted by id. Logs, Index and Statistics are oldest first.
	Groups     []*Group          `json:"groups,omitempty"`
	Logs       []*Log            `json:"logs,omitempty"`
	Index      []*Run            `json:"index,omitempty"`
	Statistics []*Run            `json:"statistics,omitempty"`
	Sources    map[string]Source `json:"sources,omitempty"`
	Pins       map[string]Pin    `json:"pins,omitempty"`
	// Fence is the oldest snapshot that is readable without a pin, and the
	// oldest that a transaction can have begun from and still commit.
	Fence int64 `json:"fence,omitempty"`
	// Used holds every group id that the table ever had.
	Used IDSet `json:"used,omitzero"`

	// since is how this state was reached from the newest checkpoint.
	since history
}

// Source is the progress of one named input stream.
type Source struct {
	Offset    int64     `json:"offset,omitempty"`
	HasOffset bool      `json:"has_offset,omitempty"`
	Position  string    `json:"position,omitempty"`
	Watermark time.Time `json:"watermark,omitzero"`
	Retired   bool      `json:"retired,omitempty"`
}

// Pin keeps a snapshot from being cleaned.
type Pin struct {
	Commit int64 `json:"commit"`
	// Hold keeps every later snapshot too, by stopping the fence at Commit.
	Hold bool `json:"hold,omitempty"`
	// Expires, if set, lets a later clean drop the pin.
	Expires time.Time `json:"expires,omitzero"`
	// An export's pin also keeps the snapshot Folded, which holds the folds
	// that describe Commit, and the Extra folds that lost a race to get there.
	Folded int64    `json:"folded,omitempty"`
	Extra  []string `json:"extra,omitempty"`
}

// Draft returns a copy that can be changed.
func (s *State) Draft() *State {
	d := *s
	d.Groups, d.Logs = slices.Clone(s.Groups), slices.Clone(s.Logs)
	d.Index, d.Statistics = slices.Clone(s.Index), slices.Clone(s.Statistics)
	d.Sources, d.Pins = map[string]Source{}, map[string]Pin{}
	maps.Copy(d.Sources, s.Sources)
	maps.Copy(d.Pins, s.Pins)
	return &d
}

// Group returns a group, or nil.
func (s *State) Group(id GroupID) *Group {
	if i, ok := s.find(id); ok {
		return s.Groups[i]
	}
	return nil
}

func (s *State) find(id GroupID) (int, bool) {
	return slices.BinarySearchFunc(s.Groups, id, func(g *Group, id GroupID) int { return cmp.Compare(g.ID, id) })
}

// PutGroup adds a group to a draft, or replaces the one with its id.
func (s *State) PutGroup(g *Group) {
	if i, ok := s.find(g.ID); ok {
		s.Groups[i] = g
	} else {
		s.Groups = slices.Insert(s.Groups, i, g)
	}
}

// DropGroups removes groups from a draft, with their parts of the logs.
func (s *State) DropGroups(drop func(*Group) bool) {
	s.Groups = slices.DeleteFunc(s.Groups, drop)
	s.DropSpans(func(_ *Log, group GroupID) bool { return s.Group(group) == nil })
}

// DropSpans removes parts of logs from a draft, and logs that have none left.
func (s *State) DropSpans(drop func(*Log, GroupID) bool) {
	kept := s.Logs[:0]
	for _, log := range s.Logs {
		dropped := func(span Span) bool { return drop(log, span.Group) }
		if !slices.ContainsFunc(log.Spans, dropped) {
			kept = append(kept, log)
		} else if spans := slices.DeleteFunc(slices.Clone(log.Spans), dropped); len(spans) > 0 {
			kept = append(kept, &Log{File: log.File, Spans: spans})
		}
	}
	s.Logs = kept
}

// Retains reports whether snapshot n is safe from cleaning in this state.
func (s *State) Retains(n int64) bool {
	for _, pin := range s.Pins {
		if pin.Commit == n || pin.Folded == n && n > 0 {
			return true
		}
	}
	return n >= s.Fence
}

// DataFiles yields the Parquet files of the state.
func (s *State) DataFiles() iter.Seq[*File] {
	return func(yield func(*File) bool) {
		for _, g := range s.Groups {
			for _, f := range [...]*File{g.Base, g.Fold, g.Tombstones} {
				if f != nil && !yield(f) {
					return
				}
			}
		}
		for _, log := range s.Logs {
			if !yield(log.File) {
				return
			}
		}
	}
}

// Paths returns every file that is needed to load and read the state, apart
// from the commits themselves.
func (s *State) Paths() []string {
	paths := slices.Clone(s.since.manifests)
	if s.since.checkpoint != nil {
		paths = append(paths, s.since.checkpoint.Path)
	}
	for f := range s.DataFiles() {
		paths = append(paths, f.Path)
	}
	for _, run := range slices.Concat(s.Index, s.Statistics) {
		for _, t := range run.Tables {
			paths = append(paths, t.Path)
		}
	}
	return paths
}

// MaxOrder returns a value that no stored main ordering value exceeds.
func (s *State) MaxOrder() (order []byte) {
	for f := range s.DataFiles() {
		if bytes.Compare(f.MaxOrder, order) > 0 {
			order = f.MaxOrder
		}
	}
	return order
}

// validate guards the code above this package against a state that passed its
// checksum but that no writer of this format could have made.
func (s *State) validate() error {
	if err := s.Config.validate(); err != nil {
		return err
	}
	if slices.Contains(s.Groups, nil) || slices.Contains(s.Index, nil) || slices.Contains(s.Statistics, nil) ||
		slices.ContainsFunc(s.Logs, func(l *Log) bool { return l == nil || l.File == nil }) {
		return errors.New("an entry is null")
	}
	var last GroupID
	for _, g := range s.Groups {
		if g.ID <= last || g.Bucket < 0 || g.Bucket >= max(g.Buckets, 1) {
			return fmt.Errorf("group %d is out of order or has a bad bucket", g.ID)
		}
		last = g.ID
	}
	return checkPaths(s.Paths()...)
}

func checkPaths(paths ...string) error {
	for _, path := range paths {
		if storage.CheckName(path) != nil {
			return fmt.Errorf("path %q leads outside the table", path)
		}
	}
	return nil
}
