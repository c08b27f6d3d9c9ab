package table

import "github.com/tarn-table/tarn/filegroup"

// Info is a snapshot's health at a glance. Sizes are bytes in storage.
type Info struct {
	// Rows is exact only if RowsExact is set; see Snapshot.Count.
	Rows       int64 `json:"rows"`
	RowsExact  bool  `json:"rows_exact"`
	Partitions int   `json:"partitions"`
	Groups     int   `json:"groups"`

	Bases     int   `json:"bases"`
	Folds     int   `json:"folds"`
	Logs      int   `json:"logs"`
	BaseBytes int64 `json:"base_bytes"`
	FoldBytes int64 `json:"fold_bytes"`
	LogBytes  int64 `json:"log_bytes"`
	LogRows   int64 `json:"log_rows"`
	// Tombstones counts those that compaction has settled.
	Tombstones int64 `json:"tombstones"`

	IndexRuns  int   `json:"index_runs"`
	IndexBytes int64 `json:"index_bytes"`
	// Debt is the share of stored rows that are in logs and folds, from 0 to 1.
	Debt float64 `json:"debt"`
	// Oldest is the oldest snapshot that was then kept without a pin.
	Oldest int64 `json:"oldest"`
}

// Info describes the snapshot, and reads no file.
func (s *Snapshot) Info() Info {
	state := s.state
	info := Info{RowsExact: len(state.Logs) == 0, Groups: len(state.Groups), Logs: len(state.Logs), IndexRuns: len(state.Index), Oldest: state.Fence}
	partitions := map[string]bool{}
	var baseRows, foldRows int64
	for _, slice := range filegroup.Slices(state) {
		g := slice.Group
		info.Rows, partitions[string(g.Partition)] = info.Rows+slice.Rows(), true
		if g.Base != nil {
			info.Bases, info.BaseBytes, baseRows = info.Bases+1, info.BaseBytes+g.Base.Size, baseRows+g.Base.Rows
		}
		if g.Fold != nil {
			info.Folds, info.FoldBytes, foldRows = info.Folds+1, info.FoldBytes+g.Fold.Size, foldRows+g.Fold.Rows
		}
		if g.Tombstones != nil {
			info.Tombstones += g.Tombstones.Rows
		}
		for _, log := range slice.Logs {
			info.LogRows += log.Span.Rows
		}
	}
	for _, log := range state.Logs {
		info.LogBytes += log.File.Size
	}
	for _, run := range state.Index {
		info.IndexBytes += run.Size()
	}
	info.Partitions = len(partitions)
	info.Debt = float64(info.LogRows+foldRows) / float64(max(info.LogRows+foldRows+baseRows, 1))
	return info
}
