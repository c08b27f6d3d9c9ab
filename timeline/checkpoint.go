package timeline

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/tarn-table/tarn/internal/failure"
	"github.com/tarn-table/tarn/internal/storage"
)

// A checkpoint is due when any of these is reached, which bounds the requests
// and the bytes that it takes to load a state.
const (
	maxReplay          = 32
	maxReplayManifests = 6
	maxReplayBytes     = 256 << 10
)

// history is the way from a checkpoint to a state.
type history struct {
	checkpoint *checkpoint
	commits    [][]byte
	manifests  []string
	bytes      int
}

func (h history) then(r *record) history {
	if r.Checkpoint != nil && r.Checkpoint.Number == r.Number-1 {
		h = history{}
	}
	h.checkpoint = r.Checkpoint
	h.commits, h.bytes = append(slices.Clip(h.commits), r.framed), h.bytes+len(r.framed)
	if r.Manifest != "" {
		h.manifests = append(slices.Clip(h.manifests), r.Manifest)
	}
	return h
}

func (h history) checkpointDue() bool {
	return len(h.commits) >= maxReplay || len(h.manifests) >= maxReplayManifests || h.bytes >= maxReplayBytes
}

func (t *Timeline) readCheckpoint(ctx context.Context, c *checkpoint) (*State, error) {
	state := &State{Number: -1}
	if c == nil {
		return state, nil
	}
	if err := t.readFramed(ctx, c.Path, state); err != nil {
		return nil, err
	}
	if state.Number != c.Number {
		return nil, failure.Corruptf(c.Path, "it holds the state of commit %d, not %d", state.Number, c.Number)
	}
	if err := state.validate(); err != nil {
		return nil, &failure.Corrupt{File: c.Path, Err: err}
	}
	return state, nil
}

// writeHint stores copies of the commits since the checkpoint, so that one
// request finds the head and all that is needed to replay to it. Hints race
// and are not synced, which is harmless: an old one only costs requests.
func (t *Timeline) writeHint(ctx context.Context, state *State) {
	_ = t.store.Replace(ctx, hintPath, bytes.Join(state.since.commits, nil))
}

// readHint returns the number of a commit that exists, or -1.
func (t *Timeline) readHint(ctx context.Context) (int64, error) {
	data, err := t.store.Get(ctx, hintPath)
	if errors.Is(err, storage.ErrNotFound) {
		return -1, nil
	} else if err != nil {
		return 0, err
	}
	var copies []*record
	for lines := bytes.SplitAfter(data, []byte("\n")); len(lines) >= 2; lines = lines[2:] {
		r, err := parseRecord(hintPath, slices.Concat(lines[0], lines[1]))
		if err != nil {
			break
		}
		copies = append(copies, r)
	}
	if len(copies) == 0 {
		return -1, nil
	}
	// The hint may be left from another table at this location, so it counts
	// only if its last commit is the real one.
	last := copies[len(copies)-1]
	actual, err := t.record(ctx, last.Number)
	if errors.Is(err, storage.ErrNotFound) {
		return -1, t.checkLost(ctx, last)
	} else if err != nil {
		return 0, err
	}
	if actual.ID == last.ID {
		for _, r := range copies {
			t.records.Add(r.Number, r)
		}
	}
	return last.Number, nil
}

// checkLost reports damage if a commit that the hint holds, and that does not
// exist, belonged to this table.
func (t *Timeline) checkLost(ctx context.Context, lost *record) error {
	first, err := t.record(ctx, 0)
	if errors.Is(err, storage.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if first.Table != lost.Table {
		return nil
	}
	return &failure.Corrupt{File: commitPath(lost.Number), Err: storage.ErrNotFound}
}
