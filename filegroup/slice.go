// Package filegroup reads and writes the Parquet files of a table, and holds
// the one merge that gives their rows. It is part of the engine: its signatures
// name internal types, and may change in any release. Programs use package table.
//
// A file group owns a set of keys. Its rows are a base file; less the rows that
// its fold marks as deleted; plus the rows of the fold; with the operations in
// its spans of the logs replayed on top, over its tombstones. Every file is
// sorted by key and lists the first key of each page in its footer, so the
// merge walks them side by side in windows of bounded size, and a lookup reads
// only the pages that can hold its keys.
package filegroup

import (
	"slices"

	"github.com/tarn-table/tarn/timeline"
)

// Slice is one file group as a snapshot has it.
type Slice struct {
	Group *timeline.Group `json:"group"`
	// Logs is oldest first.
	Logs []LogSpan `json:"logs,omitempty"`
}

// LogSpan is a group's part of a log.
type LogSpan struct {
	File *timeline.File `json:"file"`
	Span timeline.Span  `json:"span"`
}

// Bytes estimates the size of the span's rows in memory.
func (l LogSpan) Bytes() int64 { return l.File.Bytes / max(l.File.Rows, 1) * l.Span.Rows }

// Size estimates the span's share of the file.
func (l LogSpan) Size() int64 {
	return int64(float64(l.File.Size) / float64(max(l.File.Rows, 1)) * float64(l.Span.Rows))
}

// Slices returns every slice of a state, in the order of its groups.
func Slices(state *timeline.State) []Slice {
	all := make([]Slice, len(state.Groups))
	at := make(map[timeline.GroupID]int, len(all))
	for i, g := range state.Groups {
		all[i].Group, at[g.ID] = g, i
	}
	for _, log := range state.Logs {
		for _, span := range log.Spans {
			if i, ok := at[span.Group]; ok {
				all[i].Logs = append(all[i].Logs, LogSpan{log.File, span})
			}
		}
	}
	return all
}

// SliceOf returns the slice of one of a state's groups.
func SliceOf(state *timeline.State, group *timeline.Group) Slice {
	s := Slice{Group: group}
	for _, log := range state.Logs {
		if span, ok := log.Spans.Find(group.ID); ok {
			s.Logs = append(s.Logs, LogSpan{log.File, span})
		}
	}
	return s
}

// Rows estimates the live rows. It is exact if there are no logs.
func (s Slice) Rows() int64 {
	rows := -s.Group.Deleted
	for _, f := range [...]*timeline.File{s.Group.Base, s.Group.Fold} {
		if f != nil {
			rows += f.Rows
		}
	}
	for _, log := range s.Logs {
		rows += log.Span.Added
	}
	return rows
}

// Bytes estimates the size that the rows and tombstones would have in memory.
func (s Slice) Bytes() (size int64) {
	for _, f := range s.Group.Files() {
		size += f.Bytes
	}
	if base := s.Group.Base; base != nil {
		size -= base.Bytes / max(base.Rows, 1) * s.Group.Deleted
	}
	for _, log := range s.Logs {
		size += log.File.Bytes / max(log.File.Rows, 1) * log.Span.Added
	}
	return size
}

// Size returns the bytes that the slice takes in storage.
func (s Slice) Size() (size int64) {
	for _, f := range s.Group.Files() {
		size += f.Size
	}
	for _, log := range s.Logs {
		size += log.Size()
	}
	return size
}

// MayHoldTombstones reports whether any key of the slice can be a tombstone.
func (s Slice) MayHoldTombstones() bool {
	return s.Group.Tombstones != nil || slices.ContainsFunc(s.Logs, func(l LogSpan) bool { return l.File.Deletes > 0 })
}

// Extends reports whether s is earlier with nothing but logs added.
func (s Slice) Extends(earlier Slice) bool {
	return slices.EqualFunc(s.Group.Files(), earlier.Group.Files(), func(a, b *timeline.File) bool { return a.Path == b.Path }) &&
		len(s.Logs) >= len(earlier.Logs) && SameLogs(s.Logs[:len(earlier.Logs)], earlier.Logs)
}

// SameLogs reports whether two lists name the same files.
func SameLogs(a, b []LogSpan) bool {
	return slices.EqualFunc(a, b, func(a, b LogSpan) bool { return a.File.Path == b.File.Path })
}
